"""Gives real calls back to a model that has imitated narration in this conversation.

It is a repair, so it replaces pins and moves the prefix, once. Left in place, the narration would go on teaching.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from wireprune.catalog.models import is_known_to_bind_thinking
from wireprune.model.decisions import KeptAsCall, Narrated, Unsigned
from wireprune.model.plans import PlannedTurn
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.stretches import plan_stretch


def with_real_calls(turns: Sequence[PlannedTurn], policy: Policy) -> list[PlannedTurn]:
    restyled: list[PlannedTurn] = []
    for is_narrated, group in groupby(turns, _is_narrated):
        run = list(group)
        restyled += map(_keeping_repairs, run, plan_stretch(run, policy, policy.format())) if is_narrated else run
    return without_stale_thinking(turns, restyled, policy)


def without_stale_thinking(old: Sequence[PlannedTurn], new: Sequence[PlannedTurn], policy: Policy) -> list[PlannedTurn]:
    """`new`, without the thinking that is bound to a prefix which only `old` has."""
    if not is_known_to_bind_thinking(policy.target):  # any other model that binds it says so, in a known error
        return list(new)
    turns, has_moved = [], False
    for before, turn in zip(old, new, strict=True):
        is_stale = has_moved and turn.keeps_reasoning and not turn.out_of_reach
        turns.append(turn.given(Unsigned()) if is_stale else turn)
        has_moved |= before.decision != turn.decision
    return turns


def _is_narrated(turn: PlannedTurn) -> bool:
    return isinstance(turn.decision, Narrated) and turn.decision.format.style != "native"


def _keeping_repairs(old: PlannedTurn, new: PlannedTurn) -> PlannedTurn:
    before, after = old.decision, new.decision
    if not (isinstance(before, Narrated) and isinstance(after, Narrated | KeptAsCall)):
        return new
    format_ = after.format._replace(media=before.format.media)
    lost = before.compaction_lost
    return new.given(replace(after, format=format_, compaction_lost=lost, rules_are_repair=before.rules_are_repair))
