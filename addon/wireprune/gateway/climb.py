"""One request's way up the ladder: which view to try next."""

import hashlib
import re
from dataclasses import replace

from wireprune.catalog.endpoints import facts_of
from wireprune.catalog.errors import KnownRefusal
from wireprune.model.history import parts_of
from wireprune.model.requests import Counts
from wireprune.pruning.planning.repairs import Need, Rung, ladder, within
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.renderer import render
from wireprune.wire.errors import Refusal

MAX_TRIES = 8


class Climb:
    def __init__(self, first: Refusal) -> None:
        self.first = first
        self.rung = Rung()  # of the try that is on its way
        self._tries = 1
        self._last = first
        self._picked: Rung | None = None  # the last rung that a known wording chose
        self._ahead: dict[Rung, bytes] | None = None  # each with a digest of its view
        self._refused: set[bytes] = set()

    def ask_for_whole(self) -> bool:
        """False if it has asked already, and got a delta again."""
        self._tries += 1
        return self._tries == 2

    def step(self, refused: Prepared, refusal: Refusal, whole: Prepared) -> bool:
        """Moves on from a refused try. `whole` is the request as planned. False if nothing is left to try."""
        below = refused.rung or Rung()
        if refused.rung or refused.sent == whole.sent:  # else the map has changed since, and with it the plan
            self._refused.add(_digest(whole, below))
        has_mended_a_fault = below is self._picked and refusal.gist != self._last.gist
        if self._ahead is None or has_mended_a_fault:
            self._ahead = _distinct(whole, ladder(whole.policy, below if has_mended_a_fault else Rung()))
        self._ahead = {
            rung: view for rung, view in self._ahead.items() if view not in self._refused and rung is not below
        }

        self._picked = self._by_wording(below, refused if refused.rung else whole, refusal, whole)
        rung = self._picked or self._in_order(refusal)
        self.rung, self._last, self._tries = rung or self.rung, refusal, self._tries + 1
        return bool(rung)

    def _by_wording(self, below: Rung, refused: Prepared, refusal: Refusal, whole: Prepared) -> Rung | None:
        """The known remedies, added one by one to the refused rung until its view changes."""
        reserved = sum(rung.need is Need.PROMISE for rung in self._ahead or ())
        if not refusal.known or not _applies(refusal.known, below, whole) or MAX_TRIES - self._tries <= reserved:
            return None
        rung = replace(below, misfits=below.misfits | _misfits(refused, refusal))
        for name in refusal.known.remedies:
            rung = replace(rung, remedies=(*rung.remedies, name)).without_idle_remedies(whole.plan, whole.policy)
            if _digest(whole, rung) not in self._refused:
                return rung
        return None

    def _in_order(self, refusal: Refusal) -> Rung | None:
        if self._ahead and self._tries == 1 and not refusal.known:
            return Rung()  # it may be a passing fault, which must teach nothing
        return next(iter(within(list(self._ahead or ()), MAX_TRIES - self._tries)), None)


def _applies(known: KnownRefusal, below: Rung, whole: Prepared) -> bool:
    """An unpruned history is expected to draw most refusals. Only what wireprune itself caused is mended in it."""
    return known.even_when_off or not (below.undoes_pruning or whole.policy.settings.mode == "off")


def _distinct(whole: Prepared, rungs: list[Rung]) -> dict[Rung, bytes]:
    """Of rungs that give the same view, the first stands for all, with the greatest need among them."""
    found: dict[bytes, Rung] = {}
    for listed in rungs:
        rung = listed.without_idle_remedies(whole.plan, whole.policy)
        first = found.setdefault(view := _digest(whole, rung), rung)
        found[view] = replace(first, need=min(first.need, rung.need))
    return {rung: view for view, rung in found.items()}


def _digest(whole: Prepared, rung: Rung) -> bytes:
    parsed, view = whole.parsed, whole.view
    if rung.remedies:
        view = render(parsed.history, rung.applied_to(whole.plan, whole.policy), parsed.incoming.dialect, Counts())
    return hashlib.sha256(b",".join(entry.raw for entry in view.entries)).digest()


def _misfits(refused: Prepared, refusal: Refusal) -> frozenset[str]:
    place = re.search(r"messages\.(\d{1,9})\.", refusal.message)
    start = int(place[1]) if place and facts_of(refused.target.dialect).places_errors else 0
    return frozenset(filter(None, (s for part in parts_of(refused.view.entries[start:]) for s in part.signatures)))
