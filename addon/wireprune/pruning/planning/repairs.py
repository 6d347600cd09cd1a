"""A repair is a list of changes to a plan. This file lists those that are tried when an error says nothing useful.

There can be more of them than a request has attempts. Those that matter least are then left out, and the agent's
own request never is: that is what makes wireprune no worse than its absence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from wireprune.catalog.errors import StepName
from wireprune.catalog.models import refuses_filler
from wireprune.model.flaws import Flaw
from wireprune.model.plans import Plan
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repair_steps import STEPS, Case


class Priority(IntEnum):
    """Which repairs are still tried when there are too few attempts for all."""

    PROMISE = auto()  # an unpruned view
    BROAD = auto()  # it mends several faults at once
    LIKELY = auto()
    SPARING = auto()  # a broad repair mends the same, but loses more
    RARE = auto()


@dataclass(frozen=True, slots=True)
class Repair:
    """With no steps it is the unrepaired view, or with `on_guess` the view of the guess that holds."""

    known: tuple[StepName, ...] = ()  # what known errors called for; it is stored for good
    guessed: tuple[StepName, ...] = ()  # what follows; a step that builds on a guess is one too
    on_guess: bool = False
    confirms_guess: bool = False  # a known error calls for all that the guess does, so its view is stored for good
    blamed: frozenset[str] = frozenset()  # the signatures and ciphertext that the errors point at
    flaws: frozenset[Flaw] = frozenset()  # those that its steps repair
    priority: Priority = Priority.RARE

    @property
    def steps(self) -> tuple[StepName, ...]:
        return *self.known, *self.guessed

    @property
    def is_guess(self) -> bool:
        return self.on_guess or bool(self.guessed)

    @property
    def undoes_pruning(self) -> bool:
        return not {"unanswered_as_sent", "all_as_sent"}.isdisjoint(self.steps)

    @property
    def ends_on_flaws(self) -> bool:
        return bool(self.steps) and self.steps[-1] in ("repair_turns", "drop_bad_images")

    def with_known(self, step: StepName) -> "Repair":
        return self.with_guessed(step) if self.is_guess else replace(self, known=(*self.known, step))

    def with_guessed(self, step: StepName) -> "Repair":
        return replace(self, guessed=(*self.guessed, step))

    def apply(self, steps: Sequence[StepName], plan: Plan, policy: Policy) -> Plan:
        for name in steps:
            plan = STEPS[name].apply(plan, Case(policy._replace(overrides=plan.overrides), self.blamed, self.flaws))
        return plan._replace(overrides=plan.overrides.after(turn.decision for turn in plan.turns)) if steps else plan

    def without_idle_steps(self, plan: Plan, policy: Policy) -> "Repair":
        """Leaves out the steps that change nothing, so that the log names only what was done."""
        case = Case(policy._replace(overrides=plan.overrides), self.blamed, self.flaws)
        known: list[StepName] = []
        guessed: list[StepName] = []
        for steps, busy in ((self.known, known), (self.guessed, guessed)):
            for name in steps:
                if (changed := STEPS[name].apply(plan, case)) != plan:
                    busy.append(name)
                plan = changed
        return replace(self, known=tuple(known), guessed=tuple(guessed))

    def __str__(self) -> str:
        return "; and ".join(dict.fromkeys(STEPS[name].told for name in self.steps))


def _guess(priority: Priority, *steps: StepName) -> Repair:
    return Repair(guessed=steps, priority=priority)


ORIGINAL = _guess(Priority.PROMISE, "all_as_sent")
_FILLER = _guess(Priority.LIKELY, "order_strictly", "fill_reasoning")
# The least lossy first. None may remove the user's words or images, a compaction item or a sub-agent's message.
_GUESSES = (
    _guess(Priority.RARE, "order_strictly"),
    _FILLER,
    _guess(Priority.RARE, "clear_reasoning"),
    _guess(Priority.LIKELY, "other_style"),
    _guess(Priority.PROMISE, "unanswered_as_sent"),  # on Claude, the only unpruned view that its thinking still fits
    ORIGINAL,
    _guess(Priority.SPARING, "narrate_unrecorded"),
    _guess(Priority.SPARING, "drop_new_media"),
    _guess(Priority.SPARING, "remove_reasoning"),
    _guess(Priority.BROAD, "narrate_adopted", "drop_media", "remove_reasoning", "narrate_server_calls"),
)


def guesses(policy: Policy, base: Repair) -> list[Repair]:
    """`base` has mended one fault already, so each guess that prunes builds on it."""
    if policy.settings.mode == "off":
        return [ORIGINAL]
    takes_filler = policy.rules.reasoning_field != "absent" and not refuses_filler(policy.target)
    return [
        replace(guess, on_guess=base.on_guess)
        if guess.undoes_pruning
        else replace(base, guessed=(*base.guessed, *guess.guessed), priority=guess.priority)
        for guess in _GUESSES
        if guess is not _FILLER or takes_filler
    ]


def within(repairs: list[Repair], attempts: int) -> list[Repair]:
    """The repairs that matter most, in their own order."""
    if attempts == 1 and (promised := [repair for repair in repairs if repair.priority is Priority.PROMISE]):
        return promised[-1:]  # the agent's own request
    kept = sorted(repairs, key=lambda repair: repair.priority)[: max(0, attempts)]
    return [repair for repair in repairs if repair in kept]
