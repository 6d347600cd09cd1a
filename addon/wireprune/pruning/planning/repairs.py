"""The other views of a refused history, the least lossy first.

There can be more than a request has tries. Those that matter least are then left out, and the agent's own
request never is: that is what makes wireprune no worse than its absence.
"""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

from wireprune.catalog.errors import RemedyName
from wireprune.catalog.models import refuses_filler
from wireprune.model.plans import Plan
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repair_steps import REMEDIES, Case


class Need(IntEnum):
    """Which rungs keep their try when there are too few."""

    PROMISE = auto()
    BROAD = auto()  # it mends several faults at once
    LIKELY = auto()
    SPARING = auto()  # a broad rung mends the same, but loses more
    RARE = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Rung:
    remedies: tuple[RemedyName, ...] = ()  # with none, the request goes as planned
    need: Need = Need.RARE
    misfits: frozenset[str] = frozenset()

    @property
    def undoes_pruning(self) -> bool:
        return not {"unanswered_as_sent", "all_as_sent"}.isdisjoint(self.remedies)

    @property
    def is_lossy(self) -> bool:
        return any(REMEDIES[name].is_lossy for name in self.remedies)

    def applied_to(self, plan: Plan, policy: Policy) -> Plan:
        case = Case(policy._replace(lesson=plan.lesson), self.misfits)
        for name in self.remedies:
            plan = REMEDIES[name].apply(plan, case)
        return plan._replace(lesson=plan.lesson.after(turn.decision for turn in plan.turns)) if self.remedies else plan

    def without_idle_remedies(self, plan: Plan, policy: Policy) -> "Rung":
        case, busy = Case(policy._replace(lesson=plan.lesson), self.misfits), []
        for name in self.remedies:
            if (changed := REMEDIES[name].apply(plan, case)) != plan:
                busy.append(name)
            plan = changed
        return replace(self, remedies=tuple(busy))

    def __str__(self) -> str:
        return "; and ".join(dict.fromkeys(REMEDIES[name].told for name in self.remedies))


_ALL_BUT_COMPACTION: tuple[RemedyName, ...] = (
    "narrate_adopted",
    "drop_media",
    "remove_reasoning",
    "narrate_server_calls",
    "note_ciphertext",
)
_ORIGINAL = Rung(("all_as_sent",), Need.PROMISE)
_FILLER = Rung(("order_strictly", "fill_reasoning"), Need.LIKELY)
_LADDER = (
    Rung((), Need.BROAD),  # differs if the map has changed since, as when another request's cure is stored
    Rung(("order_strictly",), Need.RARE),
    _FILLER,
    Rung(("clear_reasoning",), Need.RARE),
    Rung(("other_style",), Need.LIKELY),
    Rung(("unanswered_as_sent",), Need.PROMISE),  # on Claude, the only unpruned view that its thinking still fits
    _ORIGINAL,
    Rung(("narrate_unrecorded",), Need.SPARING),
    Rung(("drop_new_media",), Need.SPARING),
    Rung(("remove_reasoning",), Need.SPARING),
    Rung(("note_ciphertext",), Need.SPARING),
    Rung(_ALL_BUT_COMPACTION, Need.BROAD),
    Rung((*_ALL_BUT_COMPACTION, "lose_compaction"), Need.BROAD),
)


def ladder(policy: Policy, foot: Rung) -> list[Rung]:
    """`foot` has mended one fault already, so each rung that prunes builds on it."""
    if policy.settings.mode == "off":
        return [_ORIGINAL]
    takes_filler = policy.rules.reasoning_field != "absent" and not refuses_filler(policy.target)
    return [
        rung if rung.undoes_pruning else Rung((*foot.remedies, *rung.remedies), rung.need, foot.misfits)
        for rung in _LADDER
        if rung is not _FILLER or takes_filler
    ]


def within(rungs: list[Rung], tries: int) -> list[Rung]:
    if tries == 1 and (promised := [rung for rung in rungs if rung.need is Need.PROMISE]):
        return promised[-1:]  # the agent's own request
    kept = sorted(rungs, key=lambda rung: rung.need)[: max(0, tries)]
    return [rung for rung in rungs if rung in kept]
