"""A naive multi-provider coding agent. Like the double, it shares no code with the product."""

from tests.simulated.agent import Agent, Outcome
from tests.simulated.habits import Habits
from tests.simulated.history import Call, Prompt, Result, Target, Thought, Turn
from tests.simulated.targets import LOOKALIKES, TARGETS

__all__ = [
    "LOOKALIKES",
    "TARGETS",
    "Agent",
    "Call",
    "Habits",
    "Outcome",
    "Prompt",
    "Result",
    "Target",
    "Thought",
    "Turn",
]
