"""The double's core, free of sockets: route, admit, charge, reply."""

import threading
from collections import deque
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.double import background, wire
from tests.double.admission import Admission
from tests.double.cache import PrefixCache, tokens
from tests.double.delivery import JSON, Delivery
from tests.double.dialects import DIALECTS
from tests.double.envelopes import envelope
from tests.double.exchange import Answer, Refusal, Refused
from tests.double.keys import Visit, shows
from tests.double.ledger import Entry
from tests.double.outages import WORDED, Outage
from tests.double.routes import find_route, framing_of
from tests.double.script import Say, see, work_then_answer


class Failure(NamedTuple):
    status: int
    body: bytes | dict | str
    headers: dict


class Provider(Admission):
    def __init__(self, script=None, *, seed=None, keep_bodies=True):
        super().__init__(seed)
        self.script = script or work_then_answer()
        self.keep_bodies = keep_bodies
        self.compress = None  # Or gzip, deflate, br, zstd: used whatever the request accepts.
        self.outages: list[Outage] = []
        self.websocket_status = 101  # 426 moves Codex to HTTP (R17).
        self.ledger: list[Entry] = []
        self.unrouted = []  # (method, url) of each 404, kept out of the ledger because agents call home.
        self.cache = PrefixCache()
        self._queue = deque()
        self._visits = []

    def say(self, *args, **options):
        """Queue a Say, or the arguments of one, for the next valid request that wants a reply."""
        self._queue.append(args[0] if args and isinstance(args[0], Say) else Say(*args, **options))

    def fail(self, status, body="Scripted failure", headers=None):
        """Queue an error. A string goes in the provider's envelope; bytes or a dict are the whole body."""
        self._queue.append(Failure(status, body, headers or {}))

    def hang_up(self, gate=None):
        """Queue a request that gets no reply at all. Its connection is dropped, once `gate` is set."""
        self.answer(Answer(None, {}, [], gate=gate, gate_after=0, cut=True))

    def answer(self, answer):
        """Queue an Answer, which is delivered as it is."""
        self._queue.append(answer)

    def outage(self, *args, **options):
        """Begin an Outage, given by its arguments."""
        self.outages.append(Outage(*args, **options))
        return self.outages[-1]

    @property
    def refusals(self):
        return [entry.refusal for entry in self.ledger if entry.refusal]

    def hosts_that_saw(self, secret):
        return {request.host for request in [*self.ledger, *self._visits] if shows(request, secret)}

    def handle(self, method, url, headers, body):
        route = find_route(url)
        if method == "GET" and background.polled(url):
            return self._poll(url, headers)
        if method != "POST" or route is None:
            self.unrouted.append((method, url))
            self._visit(url, headers, body)
            return Answer(404, dict(JSON), [wire.dump({"error": {"type": "not_found_error", "message": "Not found"}})])
        return self._answer(route, url, headers, body, None)

    def send(self, method, url, headers, body):
        """`handle`, in the shape a simulated agent takes."""
        answer = self.handle(method, url, headers, body)
        return answer.status, answer.headers, answer.body

    def open_socket(self, url, headers):
        """A Responses WebSocket: a callable from a client's frame to an Answer whose chunks are frames."""
        self._visit(url, headers)
        histories = self._latest_socket = {}
        return partial(self._answer, find_route(url), url, headers, socket_histories=histories)

    def refuse_socket(self, url, headers):
        self._visit(url, headers)
        return Answer(self.websocket_status, {}, [])

    def _visit(self, url, headers, body=b""):
        self._visits.append(Visit(urlsplit(url).hostname, url, dict(headers), body))

    def _poll(self, url, headers):
        made_at, reply_id = background.polled(url)
        route = find_route(made_at)
        delivery = Delivery(Entry.of(route, url, headers, b"", False), self._mint, self.compress)
        with self._lock:
            self._visit(url, headers)
            try:
                return background.find(self._memory, route.host, reply_id).fetch(url, delivery)
            except Refused as refused:
                return delivery.error(refused.refusal.status, *envelope(route, refused.refusal, self._mint))

    def _answer(self, route, url, headers, raw, socket_histories):
        entry = Entry.of(route, url, headers, raw, socket_histories is not None)
        delivery = Delivery(entry, self._mint, self.compress)
        with self._lock:
            try:
                answer = self._reply(self._admit(route, entry, socket_histories), entry, delivery)
            except Refused as refused:
                entry.refusal = refused.refusal
                answer = delivery.error(refused.refusal.status, *envelope(route, refused.refusal, self._mint))
            entry.status = answer.status
            if not self.keep_bodies:
                entry.raw = entry.body = None
            self.ledger.append(entry)
        return answer

    def _reply(self, exchange, entry, delivery):
        route, dialect = exchange.route, DIALECTS[exchange.route.dialect]
        if exchange.counting:
            entry.usage = self.cache.charge(exchange)
            return delivery.plain(dialect.count(exchange, entry.usage.prompt))
        framing = "frames" if entry.over_websocket else framing_of(route, exchange.body)
        say = self._next_say(exchange, entry)
        if isinstance(say, Outage):
            entry.outage = say.kind
            if say.kind not in WORDED:
                return self._wordless(say, exchange, entry, delivery, framing)
            refusal, waiting = say.strike(route)
            headers, body = envelope(route, refusal, self._mint)
            if say.in_stream and framing:
                opening = self._opening(exchange, entry, say.after_events)
                return delivery.error_in_stream(route, framing, headers, body, opening, say.gate)
            return delivery.error(refusal.status, headers | waiting, body)
        if isinstance(say, Answer):
            return say
        if isinstance(say, Failure):
            headers, body = {}, say.body
            if isinstance(body, str):
                headers, body = envelope(route, Refusal("scripted", body, say.status), self._mint)
            return delivery.error(say.status, headers | say.headers, body)
        for _, args in say.calls:
            self._issuers.note(args, exchange.author)
        output = tokens(wire.dump([say.text, say.thinking, list(say.calls)]))
        entry.usage = self.cache.charge(exchange)._replace(output=output)
        reply = dialect.reply(exchange, say, entry.usage)
        events = list(dialect.events(exchange, reply)) if framing else None
        if exchange.body.get("background"):
            reply = background.begin(exchange, reply, events, say.polls)
        return delivery.stream(framing, events, say) if framing else delivery.plain(reply, say)

    def _wordless(self, outage, exchange, entry, delivery, framing):
        """An outage with no error in it. A stall that is ended goes on as an ordinary reply."""
        outage.hits += 1
        dialect = DIALECTS[exchange.route.dialect]
        if outage.kind == "network":
            return Answer(None, {}, [], gate_after=0, cut=True)
        say = Say()
        if outage.kind == "stall":
            gate, count = outage.gate or threading.Event(), outage.after_events if framing else 0
            say = Say("Too late.", gate=gate, gate_after=count)
        reply = dialect.reply(exchange, say, entry.usage)
        if outage.kind == "empty" and "steps" in reply:  # Interactions would add a thought.
            reply["steps"] = []
        if framing:
            return delivery.stream(framing, list(dialect.events(exchange, reply)), say)
        return delivery.plain(reply, say)

    def _opening(self, exchange, entry, count):
        if not count:
            return []
        dialect = DIALECTS[exchange.route.dialect]
        return list(dialect.events(exchange, dialect.reply(exchange, Say("Never finished."), entry.usage)))[:count]

    def _next_say(self, exchange, entry):
        if exchange.body.get("generate") is False:  # A warm-up (R14).
            return Say()
        if outage := next((outage for outage in self.outages if outage.applies_to(exchange)), None):
            return outage
        if self._queue:
            return self._queue.popleft()
        foreign = {id(call) for call in entry.foreign_calls}
        return self.script(see(exchange, lambda call: id(call) in foreign))
