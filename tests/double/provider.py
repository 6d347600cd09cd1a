"""The double's core, free of sockets: route, read, check, charge, reply."""

import json
import threading
from collections import deque
from functools import partial
from typing import NamedTuple

from mitmproxy.net import encoding

from tests.double import wire
from tests.double.cache import PrefixCache, tokens
from tests.double.dialects import DIALECTS
from tests.double.envelopes import envelope
from tests.double.exchange import Answer, Exchange, Memory, Refusal, Refused
from tests.double.ledger import Entry, Issuers
from tests.double.mint import Mint
from tests.double.routes import find_route, framing_of, unwrap
from tests.double.rules import RULES
from tests.double.script import Say, see, work_then_answer
from tests.double.sigv4 import AWS_ACCESS_KEY, AWS_SECRET_KEY, signature_refusal

JSON = {"content-type": "application/json"}


class Failure(NamedTuple):
    status: int
    body: bytes | dict | str
    headers: dict


class Provider:
    def __init__(self, script=None, *, seed=None, keep_bodies=True):
        self.script = script or work_then_answer()
        self.keep_bodies = keep_bodies
        self.account = "first-account"
        self.compress = None  # Or gzip, deflate, br, zstd: used whatever the request accepts.
        self.strict_template_hosts = set()
        self.waived_rules = set()  # Ids of rules not to enforce.
        self.websocket_status = 101  # 426 moves Codex to HTTP (R17).
        self.aws_secrets = {AWS_ACCESS_KEY: AWS_SECRET_KEY}
        self.ledger: list[Entry] = []
        self.unrouted = []  # (method, url) of each 404, kept out of the ledger because agents call home.
        self.cache = PrefixCache()
        self._mint = Mint(seed)
        self._memory = Memory()
        self._issuers = Issuers()
        self._queue = deque()
        self._lock = threading.RLock()

    def say(self, *args, **options):
        """Queue a Say, or the arguments of one, for the next valid request that wants a reply."""
        self._queue.append(args[0] if args and isinstance(args[0], Say) else Say(*args, **options))

    def fail(self, status, body="Scripted failure", headers=None):
        """Queue an error. A string goes in the provider's envelope; bytes or a dict are the whole body."""
        self._queue.append(Failure(status, body, headers or {}))

    @property
    def refusals(self):
        return [entry.refusal for entry in self.ledger if entry.refusal]

    def handle(self, method, url, headers, body):
        route = find_route(url)
        if method != "POST" or route is None:
            self.unrouted.append((method, url))
            return Answer(404, dict(JSON), [wire.dump({"error": {"type": "not_found_error", "message": "Not found"}})])
        return self._answer(route, url, headers, body, None)

    def send(self, method, url, headers, body):
        """`handle`, in the shape a simulated agent takes."""
        answer = self.handle(method, url, headers, body)
        return answer.status, answer.headers, answer.body

    def open_socket(self, url, headers):
        """A Responses WebSocket: a callable from a client's frame to an Answer whose chunks are frames."""
        return partial(self._answer, find_route(url), url, headers, socket_histories={})

    def _answer(self, route, url, headers, raw, socket_histories):
        headers = {name.lower(): value for name, value in headers.items()}
        entry = Entry(
            route.dialect, route.host, url, headers, route.action == "count", socket_histories is not None, raw=raw
        )
        with self._lock:
            try:
                answer = self._reply(self._admit(route, entry, socket_histories), entry)
            except Refused as refused:
                entry.refusal = refused.refusal
                answer = self._error(entry, refused.refusal.status, *envelope(route, refused.refusal, self._mint))
            entry.status = answer.status
            if not self.keep_bodies:
                entry.raw = entry.body = None
            self.ledger.append(entry)
        return answer

    def _admit(self, route, entry, socket_histories):
        """Read the request into an Exchange, or raise Refused."""
        try:
            entry.body = json.loads(encoding.decode(entry.raw, entry.headers.get("content-encoding", "identity")))
            route, entry.model, body = unwrap(route, entry.body)
            entry.dialect = route.dialect
            self._enforce([signature_refusal(entry.url, entry.headers, entry.raw, self.aws_secrets)])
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
            )
            dialect = DIALECTS[route.dialect]
            exchange.body = dialect.whole_request(exchange)
            exchange.blocks = list(dialect.read(exchange.body))
            entry.calls = [block.value for block in exchange.blocks if block.kind == "call"]
            entry.foreign_calls = [call for call in entry.calls if self._issuers.is_foreign(call, exchange.author)]
            self._enforce(RULES[route.dialect](exchange))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise Refused(Refusal("malformed", f"The request body is not valid: {error!r}"[:300])) from error
        return exchange

    def _enforce(self, refusals):
        for refusal in refusals:
            if refusal and refusal.rule not in self.waived_rules:
                raise Refused(refusal)

    def _reply(self, exchange, entry):
        route, dialect = exchange.route, DIALECTS[exchange.route.dialect]
        if exchange.counting:
            entry.usage = self.cache.charge(exchange)
            return self._deliver(JSON, [wire.dump(dialect.count(exchange, entry.usage.prompt))], Say())
        say = self._next_say(exchange, entry)
        if isinstance(say, Failure):
            headers, body = {}, say.body
            if isinstance(body, str):
                headers, body = envelope(route, Refusal("scripted", body, say.status), self._mint)
            return self._error(entry, say.status, headers | say.headers, body)
        for _, args in say.calls:
            self._issuers.note(args, exchange.author)
        output = tokens(wire.dump([say.text, say.thinking, list(say.calls)]))
        entry.usage = self.cache.charge(exchange)._replace(output=output)
        reply = dialect.reply(exchange, say, entry.usage)
        if entry.over_websocket:
            frames = [wire.dump(event | _stream_id(entry)) for event in dialect.events(exchange, reply)]
            return _paced({}, frames, say, streamed=True)
        if framing := framing_of(route, exchange.body):
            content_type, frame = wire.FRAMINGS[framing]
            return self._deliver(
                {"content-type": content_type}, frame(dialect.events(exchange, reply)), say, streamed=True
            )
        return self._deliver(JSON, [wire.dump(reply)], say)

    def _next_say(self, exchange, entry):
        if exchange.body.get("generate") is False:  # A warm-up (R14).
            return Say()
        if self._queue:
            return self._queue.popleft()
        foreign = {id(call) for call in entry.foreign_calls}
        return self.script(see(exchange, lambda call: id(call) in foreign))

    def _error(self, entry, status, headers, body):
        if entry.over_websocket and isinstance(body, dict):
            body = {"type": "error", "status": status, **body, **_stream_id(entry)}
        chunks = [body if isinstance(body, bytes) else wire.dump(body)]
        answer = Answer(status, {}, chunks) if entry.over_websocket else self._deliver(JSON | headers, chunks, Say())
        answer.status = status
        return answer

    def _deliver(self, headers, chunks, say, *, streamed=False):
        headers = {**headers, "request-id": self._mint.id("req_")}
        if self.compress:
            headers["content-encoding"] = self.compress
            chunks = wire.compress(chunks, self.compress)
        return _paced(headers, chunks, say, streamed=streamed)


def _paced(headers, chunks, say, *, streamed):
    cut = say.cut_after is not None
    chunks = wire.first_bytes(chunks, say.cut_after) if cut else chunks
    return Answer(200, headers, chunks, streamed, say.delay, say.gate, say.gate_after, cut)


def _stream_id(entry):
    return {"stream_id": entry.body["stream_id"]} if isinstance(entry.body, dict) and "stream_id" in entry.body else {}
