"""Cuts a plan to fit a window.

- Old results are shortened, the oldest first. If that is not enough they are dropped with their calls, in that order.
- The user's words, the assistant's prose, instructions and the latest results stay.
- A cut aims halfway between the window and the smallest possible view, so the cached prefix lasts for many requests.
- A cut is made of ordinary decisions, also for the target's own turns, so an answer pins it like any other view.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from wireprune.model.decisions import Cut, Foreign, KeptAsCall, Narrated
from wireprune.model.history import Kind
from wireprune.model.plans import Plan, PlannedTurn
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.restyling import without_stale_thinking
from wireprune.pruning.planning.stretches import plan_stretch

_THRESHOLD, _HEAD, _TAIL = 500, 200, 100  # characters of a shortened result

type _Step = tuple[int, Narrated | KeptAsCall]  # a turn's index, and what becomes of it


def cut_to_fit(plan: Plan, policy: Policy, room: int, size_of: Callable[[Plan], int]) -> Plan:
    """`room` is in bytes, as `size_of` gives them. If no plan fits it, the result is the smallest."""
    for spared in dict.fromkeys((max(1, policy.settings.keep_whole), 1)):
        steps = _steps(_old_turns(plan.turns, spared), plan.turns, policy)
        if (smallest := size_of(_with_steps(steps, plan, policy))) <= room:
            break
    goal = max(smallest, (smallest + room) // 2)

    @cache
    def is_enough(count: int) -> bool:
        return size_of(_with_steps(steps[:count], plan, policy)) <= goal

    return _with_steps(steps[: bisect_left(range(len(steps)), True, key=is_enough)], plan, policy)


def _old_turns(turns: Sequence[PlannedTurn], spared: int) -> list[int]:
    """The places of the turns that may be cut: those before the last `spared` results."""
    places = []
    for place in reversed(range(len(turns))):
        turn = turns[place]
        results = [pair.result for pair in turn.call_results if pair.result]
        if spared > 0:
            spared -= len(results)
        elif results and not turn.out_of_reach and not turn.has(Kind.COMPACTION):
            places.append(place)
    return places[::-1]


def _steps(places: list[int], turns: Sequence[PlannedTurn], policy: Policy) -> list[_Step]:
    """Every step that these turns allow, in the order in which a cut takes them."""
    own = [place for place in places if not isinstance(turns[place].decision, Foreign)]
    # The target's own calls stay real calls, whatever its style.
    native = policy.format()._replace(style="native")
    planned = plan_stretch([turns[place] for place in own], policy, native) if own else []
    as_foreign = dict(zip(own, planned, strict=True))
    shortened = [
        (place, _shortened(decision, policy))
        for place in places
        if isinstance(decision := as_foreign.get(place, turns[place]).decision, Narrated | KeptAsCall)
    ]
    dropped = [(place, _dropped(decision)) for place, decision in shortened if Cut.INSTRUCTION not in decision.cuts]
    return [*shortened, *dropped]


def _shortened(decision: Narrated | KeptAsCall, policy: Policy) -> Narrated | KeptAsCall:
    old = decision.format
    threshold, head, tail = min(old.threshold, _THRESHOLD), min(old.head, _HEAD), min(old.tail, _TAIL)
    format_ = old._replace(version=policy.narration, media=False, threshold=threshold, head=head, tail=tail)
    cuts = tuple(Cut.TRIMMED if cut is Cut.WHOLE else cut for cut in decision.cuts)
    return replace(decision, format=format_, cuts=cuts)


def _dropped(decision: Foreign) -> Narrated:
    return Narrated(
        decision.format,
        (Cut.DROPPED,) * len(decision.cuts),
        ends_stretch=decision.ends_stretch,
        compaction_lost=decision.compaction_lost,
        rules_are_repair=decision.rules_are_repair,
        style_is_repair=decision.style_is_repair,
    )


def _with_steps(steps: list[_Step], plan: Plan, policy: Policy) -> Plan:
    """The plan with these steps taken. Of two steps for one turn, the later counts."""
    decisions = dict(steps)
    changed = [place for place, decision in decisions.items() if decision != plan.turns[place].decision]
    if not changed:
        return plan
    # Dropped results leave the assistant's prose as the last word, and a real call can't follow that in every dialect.
    dropped = {place for place, decision in decisions.items() if Cut.DROPPED in decision.cuts}
    decisions |= {place: replace(decisions[place], ends_stretch=True) for place in dropped if place + 1 not in dropped}
    last = max(decisions)
    decisions[last] = replace(decisions[last], ends_cut=True)
    turns = list(plan.turns)
    for place, decision in decisions.items():
        turns[place] = turns[place].given(decision)._replace(sharers=())  # the model's aliases may have more room
    return plan._replace(turns=tuple(without_stale_thinking(plan.turns, turns, policy)))
