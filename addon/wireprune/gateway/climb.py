"""One request's way up the ladder: which view to try next."""

import hashlib
import re
from dataclasses import replace

from wireprune.catalog.endpoints import facts_of
from wireprune.catalog.errors import ErrorRule
from wireprune.model.history import parts_of
from wireprune.model.requests import Counts
from wireprune.pruning.planning.repairs import Priority, Repair, ladder, within
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.renderer import render
from wireprune.wire.errors import UpstreamError

MAX_TRIES = 8


class Climb:
    def __init__(self, first: UpstreamError) -> None:
        self.first = first
        self.repair = Repair()  # of the try that is on its way
        self._tries = 1
        self._last = first
        self._picked: Repair | None = None  # the last rung that a known wording chose
        self._ahead: dict[Repair, bytes] | None = None  # each with a digest of its view
        self._refused: set[bytes] = set()

    def ask_for_whole(self) -> bool:
        """False if it has asked already, and got a delta again."""
        self._tries += 1
        return self._tries == 2

    def step(self, refused: Prepared, refusal: UpstreamError, whole: Prepared) -> bool:
        """Moves on from a refused try. `whole` is the request as planned. False if nothing is left to try."""
        below = refused.repair or Repair()
        if refused.repair or refused.sent == whole.sent:  # else the map has changed since, and with it the plan
            self._refused.add(_digest(whole, below))
        has_mended_a_fault = below is self._picked and refusal.gist != self._last.gist
        if self._ahead is None or has_mended_a_fault:
            self._ahead = _distinct(whole, ladder(whole.policy, below if has_mended_a_fault else Repair()))
        self._ahead = {
            repair: view for repair, view in self._ahead.items() if view not in self._refused and repair is not below
        }

        self._picked = self._by_wording(below, refused if refused.repair else whole, refusal, whole)
        repair = self._picked or self._in_order(refusal)
        self.repair, self._last, self._tries = repair or self.repair, refusal, self._tries + 1
        return bool(repair)

    def _by_wording(self, below: Repair, refused: Prepared, refusal: UpstreamError, whole: Prepared) -> Repair | None:
        """The known remedies, added one by one to the refused rung until its view changes."""
        reserved = sum(repair.need is Priority.PROMISE for repair in self._ahead or ())
        if not refusal.known or not _applies(refusal.known, below, whole) or MAX_TRIES - self._tries <= reserved:
            return None
        repair = replace(below, misfits=below.misfits | _misfits(refused, refusal))
        for name in refusal.known.steps:
            repair = replace(repair, steps=(*repair.steps, name)).without_idle_steps(whole.plan, whole.policy)
            if _digest(whole, repair) not in self._refused:
                return repair
        return None

    def _in_order(self, refusal: UpstreamError) -> Repair | None:
        if self._ahead and self._tries == 1 and not refusal.known:
            return Repair()  # it may be a passing fault, which must teach nothing
        return next(iter(within(list(self._ahead or ()), MAX_TRIES - self._tries)), None)


def _applies(known: ErrorRule, below: Repair, whole: Prepared) -> bool:
    """An unpruned history is expected to draw most refusals. Only what wireprune itself caused is mended in it."""
    return known.even_when_off or not (below.undoes_pruning or whole.policy.settings.mode == "off")


def _distinct(whole: Prepared, repairs: list[Repair]) -> dict[Repair, bytes]:
    """Of rungs that give the same view, the first stands for all, with the greatest need among them."""
    found: dict[bytes, Repair] = {}
    for listed in repairs:
        repair = listed.without_idle_steps(whole.plan, whole.policy)
        first = found.setdefault(view := _digest(whole, repair), repair)
        found[view] = replace(first, need=min(first.need, repair.need))
    return {repair: view for view, repair in found.items()}


def _digest(whole: Prepared, repair: Repair) -> bytes:
    parsed, view = whole.parsed, whole.view
    if repair.steps:
        view = render(parsed.history, repair.applied_to(whole.plan, whole.policy), parsed.incoming.dialect, Counts())
    return hashlib.sha256(b",".join(entry.raw for entry in view.entries)).digest()


def _misfits(refused: Prepared, refusal: UpstreamError) -> frozenset[str]:
    place = re.search(r"messages\.(\d{1,9})\.", refusal.message)
    start = int(place[1]) if place and facts_of(refused.target.dialect).places_errors else 0
    return frozenset(filter(None, (s for part in parts_of(refused.view.entries[start:]) for s in part.signatures)))
