"""The requests of a run: each handoff in each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from wireprune.evaluation.arms import ARMS
from wireprune.evaluation.suite import Handoff
from wireprune.evaluation.tools import DEFINITIONS, Json
from wireprune.evaluation.transcript import agent_messages


@dataclass(frozen=True)
class Trial:
    handoff: Handoff
    arm: str
    body: Json

    @property
    def label(self) -> str:
        return f"{self.handoff.name} ({self.arm})"


def plan_trials(handoffs: Sequence[Handoff], arms: Sequence[str], fields: Json) -> list[Trial]:
    """`fields` go into every request. One arm's requests for a scenario stay together, as they share a prefix."""
    scenarios = [list(group) for _, group in groupby(handoffs, lambda handoff: handoff.scenario.name)]
    return [
        Trial(handoff, arm, ARMS[arm](fields | {"tools": DEFINITIONS, "messages": agent_messages(handoff)}))
        for scenario in scenarios
        for arm in arms
        for handoff in scenario
    ]
