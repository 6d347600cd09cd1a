"""One request of an agent, from its body to the last byte of its reply. Events come in, and commands go out.

- An attempt is held until its first content, and then streams. Once content has gone on, there is no other attempt.
- Only the reply that the agent gets is stored, so a request is counted once.
- After a fault in wireprune itself, the agent gets the provider's reply.
"""

import time
from concurrent.futures import Future

from wireprune.gateway import patience
from wireprune.gateway.attempts import AskWhole, GiveUp, KeepWaiting, Try, next_attempt
from wireprune.gateway.commands import Abort, Cancel, Command, End, Fields, LeaveWebSocket, Send, SetTimer, Timer, Write
from wireprune.gateway.counting import count
from wireprune.gateway.downstream import Downstream, FrameDownstream, screened_frame
from wireprune.gateway.gateway import Gateway
from wireprune.gateway.options import failed_attempt, options_after
from wireprune.gateway.outcomes import note_outcome
from wireprune.gateway.upstream import UpstreamReply, failures
from wireprune.gateway.windows import RequestSizer, with_windows
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.prepared import Prepared
from wireprune.shifting.context import Address, context_of
from wireprune.shifting.destinations import Destination
from wireprune.shifting.guards import PeerCheck
from wireprune.shifting.router import Router, RoutingDecision
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming

KEEP_ALIVE_S = 8  # clients give up on a silence of 10 s or more
_POLL_S = 0.02  # while a local server is asked for its window


class Call:
    def __init__(
        self,
        gateway: Gateway,
        incoming: Incoming,
        address: Address,
        *,
        live: bool = True,
        untouchable: bool = False,
        stream_id: str | None = None,
        peer: PeerCheck | None = None,
    ) -> None:
        """A request that isn't `live` comes with its reply, from a capture. An `untouchable` one is never changed.

        `stream_id` is given on a WebSocket.
        """
        self._gateway, self._address = gateway, address
        self._incoming = incoming._replace(readings={}, matched={}, surveyed={})
        self.is_live, self._is_untouchable, self._over_websocket = live, untouchable, stream_id is not None
        self.keys = gateway.shifts.keys if gateway.shifts else None  # the settings may change while it is under way
        dialect = incoming.dialect
        self._downstream = (
            Downstream(dialect, self.keys) if stream_id is None else FrameDownstream(dialect, self.keys, stream_id)
        )
        self._replies: list[UpstreamReply] = []  # one for each attempt; all but the last have failed
        self._waiting: Try | None = None  # the next attempt, until the timer "wait" fires
        self.is_released = False  # a reply's head and held chunks have gone on to the agent
        self.is_over = self._keep_alive_started = False
        self.may_retry = live
        self._router: Router | None = None
        self._sizer: RequestSizer | None = None
        self._decision = self._route(peer)

    @property
    def sent(self) -> Send | None:
        """The latest attempt."""
        return self._replies[-1].sent if self._replies else None

    def pending_window(self) -> Future[int | None] | None:
        """What to wait for before the next attempt, if its target's server is being asked for its window."""
        to = self._decision.destination if self._decision and self.is_live and not self._over_websocket else None
        return self._gateway.served_windows.ask(to) if to else None

    def start(self, apart: Prepared | bool = False) -> list[Command]:
        """Makes the first attempt. `apart` is passed to `Pruner.prepare`, which raises Unreadable and TooLong."""
        return self._attempt(None, apart)

    def connecting(self) -> list[Command]:
        """The attempt waits for a connection."""
        if not self._router:
            return []
        self._replies[-1].timeout = UpstreamError("network", message="no connection in time", is_timeout=True)
        return [SetTimer("timeout", patience.CONNECT_S)]

    def connected(self) -> list[Command]:
        """The attempt has its connection, so the time until a stall starts."""
        reply, shifts = self._replies[-1], self._gateway.shifts
        reply.timeout = None
        if not (self._router and shifts):
            return []
        if not (seconds := patience.stall_s(shifts.settings.timeout, self._router.context, reply.sent)):
            return []
        reply.timeout = UpstreamError("stall", message="no content in time", may_have_arrived=True, is_timeout=True)
        return [SetTimer("timeout", seconds)]

    def head(self, status: int, fields: Fields) -> list[Command]:
        self._replies[-1].begin(status, fields)
        if status >= 300 or self._keep_alive_started or self._replies[-1].is_answer:
            return self._judge()
        self._keep_alive_started = True
        return [SetTimer("keep-alive", KEEP_ALIVE_S)]

    def data(self, chunk: bytes) -> list[Command]:
        if self.is_released:
            return [Write(self.pass_on(chunk))]
        self._replies[-1].hold(chunk)
        return self._judge()

    def pass_on(self, chunk: bytes) -> bytes:
        """As `data` for a released reply, with no command to build: nearly every chunk comes this way."""
        reply = self._replies[-1]
        return self._record(reply, reply.translate(chunk) if reply.is_translated else chunk)

    def _record(self, reply: UpstreamReply, chunk: bytes) -> bytes:
        reply.silent_since = time.monotonic()
        try:
            if exchange := reply.exchange:
                exchange.feed(chunk)
        except Exception:
            with self._gateway.fail_open:  # only here: entering it for each chunk costs as much as reading one
                raise
        return self._downstream.pass_on(chunk)

    def frame(self, frame: bytes, event: Json, *, ends: bool) -> list[Command]:
        """As `head`, `data` and `end`, for a WebSocket."""
        reply = self._replies[-1]
        commands = [] if reply.status else self.head(200, ())
        frame = screened_frame(frame, event) if reply.sent.to.name else frame
        if not self.is_released:
            reply.hold(frame, event)
            return commands + (self.end() if ends else self._judge() if reply.is_answer else [])
        reply.silent_since = time.monotonic()
        if reply.exchange:
            with self._gateway.fail_open:
                reply.exchange.read(event)
                reply.exchange.save()
        return [*commands, Write(frame), *(self.end() if ends else ())]

    def end(self, reason: str = "") -> list[Command]:
        """`reason` is given for a translated reply whose connection broke, since that too ends with an event."""
        reply = self._replies[-1]
        reply.has_ended = True
        last = reply.conclude(reason, is_released=self.is_released) if reply.is_translated else b""
        if self.is_released:
            return [Write(self._record(reply, last)), *self._finish(End())] if last else self._finish(End())
        if reply.exchange:
            reply.exchange.read_rest()
        return self._judge()

    def replay(self, status: int, fields: Fields, body: bytes, *, is_whole: bool) -> None:
        """Records a reply that the agent gets whatever it says: one from a capture, or from another addon."""
        self.is_live = self.may_retry = False
        self.head(status, fields)
        self.data(body)
        if not self.is_over:
            (self.end if is_whole else self.hang_up)()

    def broken(self, reason: str, *, may_have_arrived: bool = True) -> list[Command]:
        """The connection to the provider has failed."""
        if self._replies[-1].is_translated:
            return self.end(reason)
        self._replies[-1].broken = UpstreamError("network", message=reason, may_have_arrived=may_have_arrived)
        return self._finish(Abort(reason)) if self.is_released else self._judge()

    def socket_closed(self) -> list[Command]:
        """The provider has closed the WebSocket. If it did so after an error, only HTTP allows another attempt."""
        if self.is_released or not self._replies[0].failure:
            self._replies[-1].broken = UpstreamError("network", message="the socket closed", may_have_arrived=True)
            return self.hang_up()
        if self._router and self._router.context.agent.leaves_websocket:
            return [LeaveWebSocket(), *self._ask_whole()]
        return self._relay(self._replies[0])

    def timer(self, name: Timer) -> list[Command]:
        if self.is_over:
            return []
        if self.is_released:
            goes_on = name == "keep-alive" and self._replies[-1].is_translated
            return [Write(self._replies[-1].keep_alive()), SetTimer(name, KEEP_ALIVE_S)] if goes_on else []
        if name == "wait" and (step := self._waiting):
            self._waiting = None
            with self._gateway.fail_open:
                return self._attempt(step.repair)
            return self._relay(self._replies[-1])
        if name == "timeout":
            return self._time_out(self._replies[-1])
        held = self._replies[-1]
        if not (held.timeout or self._waiting) and time.monotonic() - held.heard_at > patience.STALL_S:
            return [SetTimer("keep-alive", KEEP_ALIVE_S)]  # nothing will end this silence, so the agent must notice it
        succeeded = next(reply for reply in reversed(self._replies) if 0 < reply.status < 300)
        return [*self._downstream.keep_alive(succeeded), SetTimer("keep-alive", KEEP_ALIVE_S)]

    def hang_up(self) -> list[Command]:
        """The agent has gone."""
        if not self.is_over:
            self._close(self._replies[-1], interrupted=True)
        return [Cancel()]

    def _route(self, peer: PeerCheck | None) -> RoutingDecision | None:
        """None if the request isn't shifted. After a fault here, it is still pruned."""
        gateway, incoming = self._gateway, self._incoming
        if not gateway.shifts or self._is_untouchable or incoming.route.endpoint.encoded:
            return None
        try:
            surveyed, now = gateway.pruner.survey(incoming), time.time() - incoming.age
            context = context_of(*surveyed, self._address, now, websocket=self._over_websocket)
            self._sizer = RequestSizer(gateway, context)
            router = Router(gateway.shifts, gateway.store, context, peer, self._sizer, live=self.is_live)
            decision, self._router = router.choose(), router
        except Unreadable:
            return None
        except Exception as error:
            gateway.notices.warn("a request went to the agent's own model after an internal error", error=error)
            return None
        return decision

    def _attempt(self, repair: Repair | None, apart: Prepared | bool = False) -> list[Command]:
        decision, pruner = self._decision, self._gateway.pruner
        if decision and self._over_websocket and decision.destination.crosses:
            return [LeaveWebSocket(), *self._ask_whole()]
        if decision and decision.needs_whole:
            return self._ask_whole()
        if decision and self._replies and self.pending_window():
            self._waiting = Try(decision.destination, repair)
            return [SetTimer("wait", _POLL_S)]
        incoming = decision.incoming if decision else self._incoming
        if decision and self._sizer and not decision.destination.is_asked:
            incoming = self._sizer.sized(incoming, decision.destination)
        else:
            incoming = with_windows(self._gateway, incoming, self._address)
        prepared = pruner.prepare(incoming, repair, untouchable=self._is_untouchable, apart=apart)
        to = decision.destination if decision else Destination("", prepared.target, self._address, incoming.route)
        if to.is_asked and self.is_live:
            self._gateway.served_windows.ask(to)  # later requests will know the window
        if self._router:
            self._router.announce(to, len(prepared.sent) / len(prepared.given))
        if to.translates and self._router and self.keys:
            context, exchange = self._router.context, pruner.follow(prepared)
            self._replies.append(self._gateway.translations.attempt(prepared, to, context, self.keys, exchange))
            return [self._replies[-1].sent]
        body = self._gateway.fitter.finish(prepared.parsed, prepared.sent, to) if to.name else prepared.body
        send = Send(to, body, prepared, pruner.follow(prepared))
        may_be_empty = not self._router or patience.may_be_empty(self._router.context, to)
        self._replies.append(UpstreamReply(send, may_be_empty=may_be_empty))
        return [send]

    def _judge(self) -> list[Command]:
        """Releases the held reply, goes on after its error, or waits for more of it."""
        reply = self._replies[-1]
        with self._gateway.fail_open:  # after a fault of wireprune's own, the agent gets the reply as it stands
            if not reply.is_answer:
                error = reply.error()
                return self._after_failure(reply, error) if error else []
            if reply.exchange:
                reply.exchange.save()
        return self._relay(reply)

    def _time_out(self, reply: UpstreamReply) -> list[Command]:
        if self._waiting or not reply.timeout:
            return []
        if reply.is_at_work:
            return [SetTimer("timeout", KEEP_ALIVE_S)]
        with self._gateway.fail_open:
            return self._after_failure(reply, reply.error() or reply.timeout)
        return self._relay(reply) if reply.failure else []

    def _release(self, reply: UpstreamReply) -> list[Command]:
        if not reply.status:  # there is no reply, and wireprune has failed too
            return self._finish(Abort(reply.broken.message if reply.broken else "no reply"))
        self.is_released, reply.silent_since = True, time.monotonic()
        commands, reply.held = self._downstream.release(reply), []
        if reply.broken:
            return [*commands, *self._finish(Abort(reply.broken.message))]
        return [*commands, *self._finish(End())] if reply.has_ended else commands

    def _after_failure(self, reply: UpstreamReply, error: UpstreamError) -> list[Command]:
        sent, may_retry = reply.sent, self.may_retry
        repairer = self._gateway.pruner if may_retry and not self._is_untouchable else None
        reply.failure = failed_attempt(reply, error, repairer)
        attempts = failures(self._replies)
        options = options_after(
            self._replies, repairer, self._router, may_retry=may_retry, over_websocket=self._over_websocket
        )
        step = next_attempt(attempts, options)
        if error.is_timeout and not isinstance(step, KeepWaiting):
            reply.broken = error
        match step:
            case KeepWaiting():
                reply.failure = reply.timeout = None
                return []
            case AskWhole():
                return [Cancel(), *self._ask_whole()]
            case GiveUp(attempt):
                if self._router and self._router.give_up([(each.target, each.error) for each in attempts]):
                    self._gateway.totals["all_failed"] += 1
                return self._relay(self._replies[attempt])
            case Try(wait=wait) if wait:
                self._waiting = step
                return [Cancel(), SetTimer("wait", wait)]
        if self._router and step.target.name != sent.to.name:
            self._decision = self._router.fall_back(sent.to, error, step.target)
        elif self._router and step.target.fits != sent.to.fits:
            self._decision = self._router.decide(step.target)
        if self._over_websocket and error.is_timeout:  # the next attempt would wait behind the stalled one
            return [*([LeaveWebSocket()] if step.target.crosses else []), *self._ask_whole()]
        return [Cancel(), *self._attempt(step.repair)]

    def _relay(self, reply: UpstreamReply) -> list[Command]:
        """Gives the agent this attempt's reply, be it an answer or a failure."""
        if not (reply.failure and self.is_live):
            return self._release(reply)
        if reply is self._replies[-1] and self._downstream.can_release(reply):
            return self._release(reply)
        self._close(reply, interrupted=not reply.has_ended)
        return [Cancel(), *self._downstream.relay(reply, reply.failure.error)]

    def _ask_whole(self) -> list[Command]:
        """Says that the server has lost the history, so that the agent sends all of it."""
        self.is_over = True
        return self._downstream.fail(*self._incoming.dialect.lost_history())

    def _finish(self, ending: End | Abort) -> list[Command]:
        reply = self._replies[-1]
        self._close(reply, interrupted=not reply.has_ended)
        return [*self._downstream.rest(), ending]

    def _close(self, reply: UpstreamReply, *, interrupted: bool) -> None:
        """`reply` is the one that the agent got."""
        router, replies = self._router, self._replies
        self.is_over = True
        self._replies, self._router, self._decision = [], None, None  # a finished flow lingers until it is collected
        self._sizer = None
        self._incoming = self._incoming._replace(raw=b"", readings=None, matched=None, surveyed=None)
        count(self._gateway, reply, interrupted=interrupted)
        if router and self.is_live:
            with self._gateway.fail_open:
                note_outcome(router, self._gateway.late_failures, replies)
