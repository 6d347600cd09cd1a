"""The other views of a refused history, the least lossy first.

There can be more than a request has tries. Those that matter least are then left out, and the agent's own
request never is: that is what makes wireprune no worse than its absence.
"""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

from wireprune.catalog.errors import StepName
from wireprune.catalog.models import refuses_filler
from wireprune.model.plans import Plan
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repair_steps import STEPS, Case


class Priority(IntEnum):
    """Which rungs keep their try when there are too few."""

    PROMISE = auto()
    BROAD = auto()  # it mends several faults at once
    LIKELY = auto()
    SPARING = auto()  # a broad rung mends the same, but loses more
    RARE = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Repair:
    steps: tuple[StepName, ...] = ()  # with none, the request goes as planned
    need: Priority = Priority.RARE
    misfits: frozenset[str] = frozenset()

    @property
    def undoes_pruning(self) -> bool:
        return not {"unanswered_as_sent", "all_as_sent"}.isdisjoint(self.steps)

    @property
    def is_lossy(self) -> bool:
        return any(STEPS[name].is_lossy for name in self.steps)

    def applied_to(self, plan: Plan, policy: Policy) -> Plan:
        case = Case(policy._replace(overrides=plan.overrides), self.misfits)
        for name in self.steps:
            plan = STEPS[name].apply(plan, case)
        return (
            plan._replace(overrides=plan.overrides.after(turn.decision for turn in plan.turns)) if self.steps else plan
        )

    def without_idle_steps(self, plan: Plan, policy: Policy) -> "Repair":
        case, busy = Case(policy._replace(overrides=plan.overrides), self.misfits), []
        for name in self.steps:
            if (changed := STEPS[name].apply(plan, case)) != plan:
                busy.append(name)
            plan = changed
        return replace(self, steps=tuple(busy))

    def __str__(self) -> str:
        return "; and ".join(dict.fromkeys(STEPS[name].told for name in self.steps))


_ALL_BUT_COMPACTION: tuple[StepName, ...] = (
    "narrate_adopted",
    "drop_media",
    "remove_reasoning",
    "narrate_server_calls",
    "note_ciphertext",
)
_ORIGINAL = Repair(("all_as_sent",), Priority.PROMISE)
_FILLER = Repair(("order_strictly", "fill_reasoning"), Priority.LIKELY)
_LADDER = (
    Repair((), Priority.BROAD),  # differs if the map has changed since, as when another request's cure is stored
    Repair(("order_strictly",), Priority.RARE),
    _FILLER,
    Repair(("clear_reasoning",), Priority.RARE),
    Repair(("other_style",), Priority.LIKELY),
    Repair(("unanswered_as_sent",), Priority.PROMISE),  # on Claude, the only unpruned view that its thinking still fits
    _ORIGINAL,
    Repair(("narrate_unrecorded",), Priority.SPARING),
    Repair(("drop_new_media",), Priority.SPARING),
    Repair(("remove_reasoning",), Priority.SPARING),
    Repair(("note_ciphertext",), Priority.SPARING),
    Repair(_ALL_BUT_COMPACTION, Priority.BROAD),
    Repair((*_ALL_BUT_COMPACTION, "lose_compaction"), Priority.BROAD),
)


def ladder(policy: Policy, foot: Repair) -> list[Repair]:
    """`foot` has mended one fault already, so each rung that prunes builds on it."""
    if policy.settings.mode == "off":
        return [_ORIGINAL]
    takes_filler = policy.rules.reasoning_field != "absent" and not refuses_filler(policy.target)
    return [
        repair if repair.undoes_pruning else Repair((*foot.steps, *repair.steps), repair.need, foot.misfits)
        for repair in _LADDER
        if repair is not _FILLER or takes_filler
    ]


def within(repairs: list[Repair], tries: int) -> list[Repair]:
    if tries == 1 and (promised := [repair for repair in repairs if repair.need is Priority.PROMISE]):
        return promised[-1:]  # the agent's own request
    kept = sorted(repairs, key=lambda repair: repair.need)[: max(0, tries)]
    return [repair for repair in repairs if repair in kept]
