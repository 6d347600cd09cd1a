"""Other plans for a history that was refused. catalog/refusals.toml says which remedy suits which error."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from wireprune.catalog.endpoints import facts_of
from wireprune.catalog.refusals import KnownRefusal, RemedyName
from wireprune.model.decisions import Foreign, Unsigned
from wireprune.model.history import AUTHOR_BOUND, Kind, parts_of
from wireprune.model.plans import Plan, PlannedTurn, View
from wireprune.model.turns import Origin
from wireprune.planning.policy import Policy
from wireprune.planning.stretches import plan_stretch

type _Turns = list[PlannedTurn]


@dataclass(frozen=True, slots=True)
class Refused:
    policy: Policy
    view: View
    message: str


class _Remedy(NamedTuple):
    apply: Callable[[_Turns, Refused], _Turns]
    told: str


def cures(plan: Plan, refused: Refused, known: KnownRefusal) -> Iterator[tuple[Plan, str]]:
    """Each builds on the one before, and comes with words for what it did."""
    turns = list(plan.turns)
    for name in known.remedies:
        turns = _REMEDIES[name].apply(turns, refused)
        yield replace(plan, turns=tuple(turns)), _REMEDIES[name].told


def _unbind_thinking(turns: _Turns, refused: Refused) -> _Turns:
    """From the block that the error names on, since all later thinking is bound to that block too."""
    policy, place = refused.policy, re.search(r"messages\.(\d{1,9})\.", refused.message)
    start = int(place[1]) if place and facts_of(policy.target.dialect).places_errors else 0
    later = {signature for part in parts_of(refused.view.entries[start:]) for signature in part.signatures} - {""}
    return [
        _unsigned(turn, even_when_off=policy.settings.mode == "off")
        if any(later.intersection(part.signatures) for part in turn.parts())
        else turn
        for turn in turns
    ]


def _unbind_all_thinking(turns: _Turns, refused: Refused) -> _Turns:
    return _unbind_thinking(turns, replace(refused, message=""))


def _narrate_unrecorded(turns: _Turns, refused: Refused) -> _Turns:
    return _narrate(turns, refused.policy, lambda turn: not refused.policy.is_own(turn.author))


def _narrate_adopted(turns: _Turns, refused: Refused) -> _Turns:
    return _narrate(turns, refused.policy, lambda turn: bool(turn.stored and turn.stored.origin is Origin.HISTORY))


def _narrate_blank(turns: _Turns, refused: Refused) -> _Turns:
    """The blank text may as well be the user's, which no narration mends."""
    parts = (part for turn in turns if not isinstance(turn.decision, Foreign) for part in turn.parts())
    has_blank = any(part.kind is Kind.TEXT and not part.text.strip() for part in parts)
    return _narrate_unrecorded(turns, refused) if has_blank else turns


def _narrate_unsigned(turns: _Turns, refused: Refused) -> _Turns:
    return _narrate(turns, refused.policy, lambda turn: isinstance(turn.decision, Unsigned))


def _remove_reasoning(turns: _Turns, refused: Refused) -> _Turns:
    return [_without_reasoning(turn) for turn in turns]


def _lose_compaction(turns: _Turns, refused: Refused) -> _Turns:
    return [
        turn.given(replace(turn.decision, compaction_lost=True))
        if isinstance(turn.decision, Foreign) and turn.has(Kind.COMPACTION) and not turn.out_of_reach
        else turn
        for turn in _narrate(turns, refused.policy, lambda turn: turn.has(Kind.COMPACTION))
    ]


def _reformat(**rule: Any) -> Callable[[_Turns, Refused], _Turns]:
    def reformatted(turn: PlannedTurn) -> PlannedTurn:
        if not isinstance(turn.decision, Foreign):
            return turn
        return turn.given(replace(turn.decision, format=turn.decision.format._replace(**rule)))

    return lambda turns, _: list(map(reformatted, turns))


def _narrate(turns: _Turns, policy: Policy, is_chosen: Callable[[PlannedTurn], bool]) -> _Turns:
    def changes(turn: PlannedTurn) -> bool:
        return not isinstance(turn.decision, Foreign) and not turn.out_of_reach and is_chosen(turn)

    narrated: _Turns = []
    prefix_moved = False
    for changed, run in groupby(turns, changes):
        if changed:
            narrated += plan_stretch(list(run), policy)
            prefix_moved = True
        elif prefix_moved and policy.binds_thinking:
            narrated += map(_without_reasoning, run)
        else:
            narrated += run
    return narrated


def _without_reasoning(turn: PlannedTurn) -> PlannedTurn:
    is_signed = turn.has(*AUTHOR_BOUND) or any(part.bare for part in turn.parts())
    return _unsigned(turn) if is_signed else turn


def _unsigned(turn: PlannedTurn, *, even_when_off: bool = False) -> PlannedTurn:
    if turn.out_of_reach or isinstance(turn.decision, Foreign) or turn.decision == Unsigned(even_when_off=True):
        return turn
    return turn.given(Unsigned(even_when_off))


_UNBOUND = "removed thinking that was bound to another prefix"
_ADOPTED = "treated history that it had not recorded as foreign"
_REMEDIES: dict[RemedyName, _Remedy] = {
    "unbind_thinking": _Remedy(_unbind_thinking, _UNBOUND),
    "unbind_all_thinking": _Remedy(_unbind_all_thinking, _UNBOUND),
    "narrate_unrecorded": _Remedy(_narrate_unrecorded, _ADOPTED),
    "narrate_adopted": _Remedy(_narrate_adopted, _ADOPTED),
    "narrate_blank": _Remedy(_narrate_blank, _ADOPTED),
    "narrate_unsigned": _Remedy(_narrate_unsigned, "narrated a tool loop that had lost its thinking"),
    "remove_reasoning": _Remedy(_remove_reasoning, "removed reasoning that the provider can no longer read"),
    "fill_reasoning": _Remedy(
        _reformat(reasoning_field="filler"), "gave foreign messages the reasoning field that the provider requires"
    ),
    "clear_reasoning": _Remedy(
        _reformat(reasoning_field="absent"), "removed a reasoning field that the provider refuses"
    ),
    "order_strictly": _Remedy(
        _reformat(strict_order=True), "kept narration apart from tool results, as the provider requires"
    ),
    "lose_compaction": _Remedy(
        _lose_compaction,
        "replaced a compaction item that the provider can't read, so the context before it is lost to this model",
    ),
}
