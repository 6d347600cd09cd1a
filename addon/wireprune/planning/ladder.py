"""The other views of a refused history, the least lossy first.

There can be more than a request has tries. Those that matter least are then left out, and the agent's own
request never is: that is what makes wireprune no worse than its absence.
"""

from dataclasses import dataclass, replace

from wireprune.catalog.refusals import RemedyName
from wireprune.model.plans import Plan
from wireprune.planning.planner import last_lesson
from wireprune.planning.policy import Policy
from wireprune.planning.remedies import REMEDIES, Case


@dataclass(frozen=True, slots=True, eq=False)
class Rung:
    remedies: tuple[RemedyName, ...] = ()  # with none, the request goes as planned
    rank: int = 0  # the highest is the first to be left out
    misfits: frozenset[str] = frozenset()

    @property
    def undoes_pruning(self) -> bool:
        """Its refusal then speaks of the agent's history, and says nothing of how to mend wireprune's view."""
        return not {"unanswered_as_sent", "all_as_sent"}.isdisjoint(self.remedies)

    def applied_to(self, plan: Plan, policy: Policy) -> Plan:
        case = Case(replace(policy, lesson=plan.lesson), self.misfits)
        for name in self.remedies:
            plan = REMEDIES[name].apply(plan, case)
        return replace(plan, lesson=last_lesson(plan.turns) or plan.lesson) if self.remedies else plan

    def without_idle_remedies(self, plan: Plan, policy: Policy) -> "Rung":
        case, busy = Case(replace(policy, lesson=plan.lesson), self.misfits), []
        for name in self.remedies:
            if (changed := REMEDIES[name].apply(plan, case)) != plan:
                busy.append(name)
            plan = changed
        return replace(self, remedies=tuple(busy))

    def __str__(self) -> str:
        return "; and ".join(dict.fromkeys(REMEDIES[name].told for name in self.remedies))


ORIGINAL = Rung(("all_as_sent",), rank=-1)
_ALL_BUT_COMPACTION: tuple[RemedyName, ...] = ("narrate_adopted", "drop_media", "remove_reasoning", "note_ciphertext")
LADDER = (
    Rung(rank=1),  # differs if the map has changed since, as when another request's cure is stored
    Rung(("order_strictly",), rank=5),
    Rung(("order_strictly", "fill_reasoning"), rank=3),
    Rung(("clear_reasoning",), rank=7),
    Rung(("other_style",), rank=2),
    Rung(("unanswered_as_sent",), rank=6),
    ORIGINAL,
    Rung(("narrate_unrecorded",), rank=4),
    Rung(("drop_new_media",), rank=4),
    Rung(("remove_reasoning",), rank=4),
    Rung(("note_ciphertext",), rank=4),
    Rung(_ALL_BUT_COMPACTION, rank=1),
    Rung((*_ALL_BUT_COMPACTION, "lose_compaction"), rank=1),
)


def within(rungs: list[Rung], tries: int) -> list[Rung]:
    kept = sorted(rungs, key=lambda rung: rung.rank)[: max(0, tries)]
    return [rung for rung in rungs if rung in kept]
