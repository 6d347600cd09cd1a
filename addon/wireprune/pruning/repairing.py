"""Which other views of a refused history are worth an attempt. Pure."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from wireprune.catalog.endpoints import facts_of
from wireprune.model.history import parts_of
from wireprune.model.requests import Counts
from wireprune.pruning.planning.repairs import Priority, Repair, ladder, within
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.renderer import render
from wireprune.wire.errors import UpstreamError


class Refused(NamedTuple):
    prepared: Prepared
    error: UpstreamError


def candidate_repairs(refusals: Sequence[Refused], whole: Prepared, room: int) -> Iterator[Repair]:
    """The untried views, the best first. `whole` is the request as planned, and `room` how many may still be sent."""
    tried = {_digest(whole, p.repair or Repair()) for p, _ in refusals if p.repair or p.sent == whole.sent}
    foot = Repair()
    for before, after in pairwise(refusals):
        if before.error.rule and after.prepared.repair and before.error.gist != after.error.gist:
            foot = after.prepared.repair  # it has mended one fault, and met another
    ahead = [repair for repair, view in _distinct(whole, ladder(whole.policy, foot)).items() if view not in tried]
    if room > sum(repair.need is Priority.PROMISE for repair in ahead):
        yield from (repair for repair in _by_wording(refusals[-1], whole) if _digest(whole, repair) not in tried)
    yield from within(ahead, room)


def _by_wording(last: Refused, whole: Prepared) -> Iterator[Repair]:
    """The steps of the known wording, added one by one to the refused repair."""
    below, rule = last.prepared.repair or Repair(), last.error.rule
    if not rule or not (rule.even_when_off or not (below.undoes_pruning or whole.policy.settings.mode == "off")):
        return
    sent = last.prepared if last.prepared.repair else whole
    start = (last.error.item or 0) if facts_of(sent.target.dialect).places_errors else 0
    misfits = frozenset(filter(None, (s for part in parts_of(sent.view.entries[start:]) for s in part.signatures)))
    repair = replace(below, misfits=below.misfits | misfits)
    for name in rule.steps:
        repair = replace(repair, steps=(*repair.steps, name)).without_idle_steps(whole.plan, whole.policy)
        yield repair


def _distinct(whole: Prepared, repairs: list[Repair]) -> dict[Repair, bytes]:
    """Of repairs that give the same view, the first stands for all, with the highest priority among them."""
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
