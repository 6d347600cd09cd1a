"""Climbs the ladder after a refusal, one request at a time.

A climb lives in memory alone. Its view reaches the map only as any other does: by being answered.
"""

import hashlib
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from wireprune.catalog.endpoints import facts_of
from wireprune.engine.prepared import Prepared
from wireprune.model.history import parts_of
from wireprune.model.requests import Counts
from wireprune.planning.ladder import LADDER, ORIGINAL, Rung, within
from wireprune.rendering.renderer import render
from wireprune.wire.refusals import Refusal

MAX_TRIES = 8
_MAX_REMEMBERED, _CLIMB_S, _GIVEN_UP_S = 256, 600, 3600


@dataclass(frozen=True, slots=True)
class Retry:
    """The same request would now go out as the next try."""

    needs_whole: bool = False  # the server holds the history, so the agent must first send all of it


@dataclass(frozen=True, slots=True)
class GiveUp:
    first: Refusal


@dataclass(slots=True, eq=False)
class _Climb:
    first: Refusal
    rung: Rung | None = None  # of the try that is on its way
    tries: int = 1
    ahead: list[tuple[Rung, bytes]] | None = None  # each with a digest of its view; None until a history is seen
    refused: set[bytes] = field(default_factory=set)


class Climbs:
    def __init__(self) -> None:
        self._climbs: TTLCache[Hashable, _Climb] = TTLCache(_MAX_REMEMBERED, _CLIMB_S)
        self._given_up: TTLCache[Hashable, None] = TTLCache(_MAX_REMEMBERED, _GIVEN_UP_S)

    def rung_for(self, prepared: Prepared) -> Rung | None:
        climb = self._find(prepared) if self._climbs else None
        return climb.rung if climb else None

    def end(self, prepared: Prepared) -> None:
        for key in _keys(prepared):
            self._climbs.pop(key, None)

    def recover(
        self, refused: Prepared, refusal: Refusal, read_whole: Callable[[], Prepared], *, can_ask_whole: bool
    ) -> Retry | GiveUp | None:
        climb = self._find(refused)
        outgrew = refusal.failure == "context" and bool(refused.rung and refused.rung.remedies)
        if not (refusal.is_invalid or (climb and outgrew)):
            return None  # a climb stays where it is, for the agent's own next attempt
        if climb and climb.rung is not refused.rung:
            return Retry(can_ask_whole)  # a twin of this request has climbed on meanwhile
        if not climb and any(name in self._given_up for name in _names(refused, refusal)):
            return None
        if not climb and can_ask_whole:
            return self._try(refused, refusal, _Climb(refusal), Rung(), needs_whole=True)
        climb = climb or _Climb(refusal)
        if not can_ask_whole and (rung := _next_rung(climb, refused, refusal, read_whole())):
            return self._try(refused, refusal, climb, rung)
        self.end(refused)
        self._given_up.update(dict.fromkeys(_names(refused, climb.first)))
        return GiveUp(climb.first) if climb.first is not refusal else None

    def _try(self, refused: Prepared, refusal: Refusal, climb: _Climb, rung: Rung, needs_whole: bool = False) -> Retry:
        climb.rung, climb.tries = rung, climb.tries + 1
        exact, loose = _keys(refused)
        self._climbs[exact] = climb
        if refusal.known and not refusal.status:  # the agent has seen this one, so what comes next may be a new prompt
            self._climbs[loose] = climb
        return Retry(needs_whole)

    def _find(self, prepared: Prepared) -> _Climb | None:
        exact, loose = _keys(prepared)
        return self._climbs.get(exact) or self._climbs.get(loose)


def _next_rung(climb: _Climb, refused: Prepared, refusal: Refusal, whole: Prepared) -> Rung | None:
    is_off, left = whole.policy.settings.mode == "off", MAX_TRIES - climb.tries
    climb.refused.add(_digest(whole, refused.rung) if refused.rung else _digest_of_sent(refused, whole))
    if climb.ahead is None:
        climb.ahead = _distinct(whole, (ORIGINAL,) if is_off else LADDER)
    climb.ahead = [(r, digest) for r, digest in climb.ahead if digest not in climb.refused and r is not refused.rung]

    has_a_try_to_spare = left > any(rung.rank == ORIGINAL.rank for rung, _ in climb.ahead)
    known = refusal.known if refusal.known and (refusal.known.even_when_off or not is_off) else None
    below = refused.rung or Rung()
    if known and has_a_try_to_spare and not below.undoes_pruning:
        rung = replace(below, misfits=below.misfits | _misfits(refused if refused.rung else whole, refusal))
        for name in known.remedies:
            rung = replace(rung, remedies=(*rung.remedies, name)).without_idle_remedies(whole.plan, whole.policy)
            if _digest(whole, rung) not in climb.refused:
                return rung
    if climb.ahead and climb.tries == 1 and not refusal.known:
        return Rung()  # it may be a passing fault, which must teach nothing
    return next(iter(within([rung for rung, _ in climb.ahead], left)), None)


def _distinct(whole: Prepared, rungs: tuple[Rung, ...]) -> list[tuple[Rung, bytes]]:
    """Of rungs that give the same view, the first stands for all, with the best rank among them."""
    found: dict[bytes, Rung] = {}
    for listed in rungs:
        rung = listed.without_idle_remedies(whole.plan, whole.policy)
        first = found.setdefault(digest := _digest(whole, rung), rung)
        found[digest] = replace(first, rank=min(first.rank, rung.rank))
    return [(rung, digest) for digest, rung in found.items()]


def _digest(whole: Prepared, rung: Rung) -> bytes:
    parsed, view = whole.parsed, whole.view
    if rung.remedies:
        view = render(parsed.history, rung.applied_to(whole.plan, whole.policy), parsed.incoming.dialect, Counts())
    return hashlib.sha256(b",".join(entry.raw for entry in view.entries)).digest()


def _digest_of_sent(refused: Prepared, whole: Prepared) -> bytes:
    return _digest(whole, Rung()) if refused.sent == whole.sent else b""


def _misfits(refused: Prepared, refusal: Refusal) -> frozenset[str]:
    place = re.search(r"messages\.(\d{1,9})\.", refusal.message)
    start = int(place[1]) if place and facts_of(refused.target.dialect).places_errors else 0
    return frozenset(filter(None, (s for part in parts_of(refused.view.entries[start:]) for s in part.signatures)))


def _keys(prepared: Prepared) -> tuple[Hashable, Hashable]:
    """A request by its place in a conversation, with and without its prompt. A delta's whole form has the same."""
    turns, after = prepared.attribution.turns, prepared.attribution.after
    last = turns[-1].stored or turns[-1] if turns else after
    prompting = prepared.parsed.prompting()
    after_what = (last.fingerprint.content, last.prompting) if last else prompting
    place = (prepared.target, prepared.parsed.session, prepared.counts_tokens, after_what)
    return (place, prompting), place


def _names(refused: Prepared, first: Refusal) -> tuple[Hashable, Hashable]:
    """What makes a later request the same one: its bytes, or since agents stamp each, its prompt and its error."""
    return (
        (refused.target, hashlib.sha256(refused.given).digest()),
        (refused.target, hashlib.sha256(refused.tracing.trace.given + first.message.encode(errors="replace")).digest()),
    )
