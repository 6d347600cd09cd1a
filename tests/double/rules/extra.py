"""A rule that a test makes up, as a provider that nobody has met might."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tests.double.exchange import Refusal


@dataclass
class ExtraRule:
    refuses: Callable  # From an Exchange to whether it is refused.
    message: str | Callable  # Or a callable from the Exchange, for an error that echoes the request.
    status: int = 400
    code: str | None = None
    model: str = "*"  # A glob, as is `host`.
    host: str = "*"
    name: str = "extra"  # The Refusal's rule id.

    def refusal(self, exchange):
        addressed = fnmatchcase(exchange.model, self.model) and fnmatchcase(exchange.route.host, self.host)
        if not addressed or not self.refuses(exchange):
            return None
        message = self.message(exchange) if callable(self.message) else self.message
        return Refusal(self.name, message, self.status, self.code)
