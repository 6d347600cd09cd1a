"""Keeps each refused request's climb between its tries.

A climb lives in memory alone. Its view reaches the map only as any other does: by being answered.

    What comes back                          With no climb             During one
    a refusal as invalid                     one starts                the next rung, or the first error
    any other fault of a changed view        -                         the same
    a passing failure, such as a rate limit  it goes to the agent      it does, and the climb waits for the same bytes
    an answer                                -                         the climb ends
"""

import hashlib
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from cachetools import TTLCache

from wireprune.gateway.climb import Climb
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.prepared import Prepared
from wireprune.wire.errors import UpstreamError

_MAX_REMEMBERED, _CLIMB_S, _GIVEN_UP_S = 256, 600, 3600
_RESENT_WITHIN_S = 60  # after that, what comes is the user's doing, and they may have mended the cause


@dataclass(frozen=True, slots=True)
class Retry:
    """The same request would now go out as the next try."""

    needs_whole: bool = False  # the server holds the history, so the agent must first send all of it


@dataclass(frozen=True, slots=True)
class GiveUp:
    first: UpstreamError


@dataclass(slots=True)
class _Waiting:
    """A climb, and which request may go on with it."""

    climb: Climb
    until: float
    only_bytes: bytes | None = None  # a digest

    def admits(self, prepared: Prepared) -> bool:
        if self.only_bytes:
            return self.only_bytes == _digest(prepared.given)
        return time.monotonic() < self.until


class Climbs:
    def __init__(self) -> None:
        self._waiting: TTLCache[Hashable, _Waiting] = TTLCache(_MAX_REMEMBERED, _CLIMB_S)
        self._given_up: TTLCache[Hashable, None] = TTLCache(_MAX_REMEMBERED, _GIVEN_UP_S)

    def rung_for(self, prepared: Prepared) -> Repair | None:
        if not self._waiting or not (waiting := self._find(prepared)):
            return None
        if waiting.admits(prepared):
            return waiting.climb.repair
        self.end(prepared)
        return None

    def end(self, prepared: Prepared) -> None:
        if self._waiting:
            self._waiting.pop(_request(prepared), None)
            self._waiting.pop(_place(prepared), None)

    def recover(
        self, refused: Prepared, refusal: UpstreamError, read_whole: Callable[[], Prepared], *, can_ask_whole: bool
    ) -> Retry | GiveUp | None:
        waiting = self._find(refused)
        if not waiting:
            if not refusal.is_invalid or _hopeless(refused, refusal) in self._given_up:
                return None
            climb = Climb(refusal)
        elif not _rules_out_the_view(refusal, refused):
            waiting.only_bytes = _digest(refused.given)
            return None
        elif (climb := waiting.climb).repair is not refused.repair:
            return Retry(can_ask_whole)  # a twin of this request has climbed on meanwhile
        self.end(refused)
        if climb.ask_for_whole() if can_ask_whole else climb.step(refused, refusal, read_whole()):
            self._keep(climb, refused, refusal)
            return Retry(can_ask_whole)
        self._given_up[_hopeless(refused, climb.first)] = self._given_up[_hopeless(refused, refusal)] = None
        return None if climb.first is refusal else GiveUp(climb.first)

    def _keep(self, climb: Climb, refused: Prepared, refusal: UpstreamError) -> None:
        waiting = _Waiting(climb, time.monotonic() + (_CLIMB_S if refusal.is_in_stream else _RESENT_WITHIN_S))
        self._waiting[_request(refused)] = waiting
        # The agent has seen an error in a stream, so a new prompt may come next. That must not cost it anything
        # on a guess.
        if refusal.is_in_stream and (refusal.known or not climb.repair.is_lossy):
            self._waiting[_place(refused)] = waiting

    def _find(self, prepared: Prepared) -> _Waiting | None:
        return self._waiting.get(_request(prepared)) or self._waiting.get(_place(prepared))


def _rules_out_the_view(refusal: UpstreamError, refused: Prepared) -> bool:
    """A view that wireprune is only trying out may be too long, or make a server fail, where another would not."""
    return refusal.is_invalid or (bool(refused.repair_steps) and not refusal.is_passing)


def _place(prepared: Prepared) -> Hashable:
    """Where a request stands in its conversation. A delta's whole form stands in the same place."""
    turns, after = prepared.attribution.turns, prepared.attribution.after
    last = turns[-1].stored or turns[-1] if turns else after
    after_what = (last.fingerprint.content, last.prompting) if last else prepared.parsed.prompting()
    return prepared.target, prepared.parsed.session, prepared.counts_tokens, after_what


def _request(prepared: Prepared) -> Hashable:
    return _place(prepared), prepared.parsed.prompting()


def _hopeless(refused: Prepared, refusal: UpstreamError) -> Hashable:
    """A request with its error. Agents stamp each request and providers each error, so neither's bytes will do."""
    return refused.target, _digest(refused.tracing.trace.given), refusal.gist


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
