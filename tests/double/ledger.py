"""The record of what the provider was sent, and of which model issued each call."""

import re
from dataclasses import dataclass, field

from tests.double.exchange import Author, Call, Refusal, Usage
from tests.double.keys import keys_in
from tests.double.wire import dump

TOKEN = re.compile(rb"tok[0-9a-f]{16}")


@dataclass
class Entry:
    dialect: str
    host: str
    url: str
    headers: dict  # Names in lower case.
    is_count: bool
    over_websocket: bool
    model: str | None = None
    raw: bytes | None = None  # As received, so still compressed.
    body: dict | None = None
    status: int = 200
    refusal: Refusal | None = None
    outage: str | None = None  # The kind that failed this request.
    usage: Usage = field(default_factory=Usage)
    calls: list[Call] = field(default_factory=list)  # History that the server holds included.
    foreign_calls: list[Call] = field(default_factory=list)

    @classmethod
    def of(cls, route, url, headers, raw, over_websocket):
        headers = {name.lower(): value for name, value in headers.items()}
        return cls(route.dialect, route.host, url, headers, route.action == "count", over_websocket, raw=raw)

    @property
    def author(self):
        return Author(self.dialect, self.host, self.model)

    @property
    def keys(self):
        return keys_in(self.url, self.headers)


class Issuers:
    """Knows a call by the token in its arguments. A call without one has no known author."""

    def __init__(self):
        self._authors = {}

    def note(self, args, author):
        for token in TOKEN.findall(dump(args)):
            self._authors.setdefault(token, author)

    def is_foreign(self, call, target):
        token = TOKEN.search(dump(call.args))
        return bool(token) and self._authors.get(token[0], target) != target
