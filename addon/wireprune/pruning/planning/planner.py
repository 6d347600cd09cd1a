"""Turns, pins and a policy in; a decision for each turn out.

Pins outrank every rule here: that is what keeps a target's view from changing. `filling.py` has the one exception.
"""

from collections.abc import Sequence
from itertools import groupby

from wireprune.model.decisions import VERBATIM, Decision, Foreign, FormatOverrides, Unsigned
from wireprune.model.handoffs import Imitation
from wireprune.model.history import CallResult, Kind, Part
from wireprune.model.plans import Pins, Plan, PlannedTurn
from wireprune.model.turns import Turn
from wireprune.pruning.planning.filling import filled
from wireprune.pruning.planning.loops import with_loop_closed
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.restyling import with_real_calls
from wireprune.pruning.planning.sharing import parted_names, pin_for, sharers_of
from wireprune.pruning.planning.stretches import plan_stretch
from wireprune.pruning.planning.translated import lacks_sealed_turn
from wireprune.wire.parsing import Parsed


def plan(parsed: Parsed, turns: Sequence[Turn], pins: Pins, unreadable: frozenset[int], policy: Policy) -> Plan:
    if parted := parted_names(turns, pins, policy):
        policy = policy._replace(parted=parted)
    gathered = _gather(parsed, turns, pins, policy)
    if (overrides := _overrides(parsed, gathered, policy.overrides)) != policy.overrides:
        policy = policy._replace(overrides=overrides)
    decided: list[PlannedTurn] = []
    if policy.settings.mode == "off":
        unreadable = frozenset()
        decided += (turn.given(_when_off(turn.pinned)) for turn in gathered)
    else:
        for is_foreign, run in groupby(gathered, lambda turn: _is_foreign(turn, policy)):
            stretch = list(run)
            if is_foreign:
                first, *rest = plan_stretch(stretch, policy)
                if decided:
                    first = with_loop_closed(decided[-1], first, policy)
                decided += first, *rest
            else:
                decided += (filled(turn, parsed.incoming) for turn in stretch) if policy.wants_reasoning else stretch
    if policy.imitation is Imitation.HERE and policy.learns_style:
        decided = with_real_calls(decided, policy)
    restores = policy.settings.keep_whole if policy.compacts else None
    marker = parsed.fields.automatic_marker
    return Plan(tuple(decided), policy.rules.reasoning_field, marker, restores, policy.overrides, unreadable)


def _overrides(parsed: Parsed, turns: Sequence[PlannedTurn], earlier: FormatOverrides) -> FormatOverrides:
    cites = parsed.incoming.dialect.cites(parsed.entries) if earlier.cites is None else earlier.cites
    return earlier._replace(cites=cites).after(turn.decision for turn in turns)


def _gather(parsed: Parsed, turns: Sequence[Turn], pins: Pins, policy: Policy) -> list[PlannedTurn]:
    """Each reply once, with its results, and with its pin as its decision so far."""
    replies: dict[int | Turn, tuple[list[Turn], list[CallResult]]] = {}
    results_of: dict[Part, list[CallResult]] = {}
    for turn in turns:
        pieces, call_results = replies.setdefault(turn.stored.id if turn.stored else turn, ([], []))
        pieces.append(turn)
        results_of.update((part, call_results) for part in turn.parts if part.kind is Kind.CALL)
    for round_ in dict.fromkeys(turn.round for turn in turns):
        for pair in round_.call_results:
            results_of[pair.call].append(pair)

    gathered = []
    for pieces, call_results in replies.values():
        stored = pieces[0].stored
        by_target = pins.get(stored.id, {}) if stored else {}
        pinned = pin_for(stored.author if stored else None, by_target, policy)
        is_own_pin = parsed.target == policy.target and parsed.target in by_target
        is_reference = any(part.kind is Kind.REFERENCE for piece in pieces for part in piece.parts)
        decision, sharers = pinned or VERBATIM, sharers_of(pinned, by_target, policy)
        gathered.append(
            PlannedTurn(tuple(pieces), tuple(call_results), pinned, is_own_pin, is_reference, decision, sharers)
        )
    if parsed.fields.warms_up and gathered and any(not pair.result for pair in gathered[-1].call_results):
        gathered[-1] = gathered[-1]._replace(out_of_reach=True)  # its results will come in a delta
    return gathered


def _is_foreign(turn: PlannedTurn, policy: Policy) -> bool:
    if turn.pinned:
        return isinstance(turn.pinned, Foreign)
    if turn.out_of_reach:
        return False
    if policy.parsed.incoming.translated_for and lacks_sealed_turn(turn, policy.target):
        return True
    return not policy.is_own(turn.author) if turn.author else policy.settings.adopt


def _when_off(pinned: Decision | None) -> Decision:
    return pinned if isinstance(pinned, Unsigned) and pinned.even_when_off else VERBATIM
