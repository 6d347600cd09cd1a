"""The half of a provider that reads a request and decides whether to take it. Deciding changes nothing."""

import json
import threading

from mitmproxy.net import encoding

from tests.double import rules, wire
from tests.double.dialects import DIALECTS
from tests.double.exchange import TRAITS, Exchange, Memory, Refusal, Refused
from tests.double.keys import key_refusal
from tests.double.ledger import Entry, Issuers
from tests.double.mint import Mint
from tests.double.routes import find_route, unwrap
from tests.double.rules.extra import ExtraRule
from tests.double.sigv4 import AWS_ACCESS_KEY, AWS_SECRET_KEY, signature_refusal


class Admission:
    def __init__(self, seed):
        self.account = "first-account"
        self.strict_template_hosts = set()
        self.waived_rules = set()  # Ids of rules not to enforce.
        self.extra_rules: list[ExtraRule] = []
        self.keys = {}  # The key that a host demands. A host that isn't here takes any.
        self.aws_secrets = {AWS_ACCESS_KEY: AWS_SECRET_KEY}
        self._mint = Mint(seed)
        self._memory = Memory()
        self._issuers = Issuers()
        self._traits = {}
        self._latest_socket = {}
        self._lock = threading.RLock()

    def add_rule(self, *args, **options):
        """Enforce an ExtraRule, given by its arguments, until it is taken out of `extra_rules`."""
        self.extra_rules.append(ExtraRule(*args, **options))
        return self.extra_rules[-1]

    def treat(self, host, *traits):
        """From now on `host` has these TRAITS, and no others."""
        assert TRAITS.issuperset(traits), traits
        self._traits[host] = frozenset(traits)

    def would_refuse(self, url, headers, body, *, over_websocket=False):
        """The Refusal that the rules give this request, or None. Nothing changes. A frame is for the latest socket."""
        route = find_route(url)
        entry = Entry.of(route, url, headers, wire.dump(body) if isinstance(body, dict) else body, over_websocket)
        with self._lock:
            try:
                self._admit(route, entry, self._latest_socket if over_websocket else None)
            except Refused as refused:
                return refused.refusal
        return None

    def _admit(self, route, entry, socket_histories):
        """Read the request into an Exchange, or raise Refused."""
        try:
            entry.body = json.loads(encoding.decode(entry.raw, entry.headers.get("content-encoding", "identity")))
            route, entry.model, body = unwrap(route, entry.body)
            entry.dialect = route.dialect
            self._enforce(
                [
                    key_refusal(entry, self.keys),
                    signature_refusal(entry.url, entry.headers, entry.raw, self.aws_secrets),
                ]
            )
            strict = route.host in self.strict_template_hosts
            exchange = Exchange(
                route,
                entry.model,
                entry.headers,
                body,
                self._mint,
                self._memory,
                self.account,
                strict,
                socket_histories,
                self._traits.get(route.host, frozenset()),
            )
            dialect = DIALECTS[route.dialect]
            exchange.body = dialect.whole_request(exchange)
            exchange.blocks = self._read(dialect, exchange.body)
            entry.calls = [block.value for block in exchange.blocks if block.kind == "call"]
            entry.foreign_calls = [call for call in entry.calls if self._issuers.is_foreign(call, exchange.author)]
            self._enforce(rules.refusals(exchange))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise Refused(Refusal("malformed", f"The request body is not valid: {error!r}"[:300])) from error
        self._enforce(rule.refusal(exchange) for rule in self.extra_rules)
        return exchange

    def _read(self, dialect, body):
        return list(dialect.read(body))

    def _enforce(self, refusals):
        for refusal in refusals:
            if refusal and refusal.rule not in self.waived_rules:
                raise Refused(refusal)
