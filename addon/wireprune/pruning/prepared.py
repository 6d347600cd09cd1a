from typing import NamedTuple

from wireprune.model.history import Author
from wireprune.model.plans import Plan, View
from wireprune.model.turns import Attribution
from wireprune.model.windows import WindowFit
from wireprune.pruning.checkpoints import Resumption
from wireprune.pruning.guessing import Plans
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.planning.translated import DROP_REASONING, has_refused_reasoning
from wireprune.pruning.tracing import Tracing
from wireprune.wire.parsing import Parsed


class Prepared(NamedTuple):
    """A request that is ready to send, with each step's result. After a checkpoint those cover only its end."""

    resumed: Resumption
    parsed: Parsed
    attribution: Attribution
    policy: Policy
    plans: Plans
    plan: Plan  # of the view
    lasting: Plan  # what an answer pins: `plan`, but for anything in it that is a guess
    view: View
    body: bytes | None  # None: send the original bytes
    tracing: Tracing
    repair: Repair | None = None  # it was refused before, and this is another try
    is_on_branch: bool = False  # its history holds a reply with pins of its own
    pins: bool = True  # an answer pins its view
    is_repeatable: bool = True  # the same history would go the same way, so a checkpoint may stand for it
    fit: WindowFit = WindowFit.WHOLE  # CUT only for the request that makes a cut

    @property
    def target(self) -> Author:
        return self.parsed.target

    @property
    def given(self) -> bytes:
        return self.parsed.incoming.raw

    @property
    def sent(self) -> bytes:
        return self.body or self.given

    @property
    def counts_tokens(self) -> bool:
        return self.parsed.incoming.route.endpoint.counts_tokens

    @property
    def switched_from(self) -> Author | None:
        author = self.plan.turns[-1].author if self.plan.turns else None
        return None if self.policy.is_own(author) else author

    @property
    def applied(self) -> Repair:
        """How the view was made, also for a first attempt."""
        return self.repair or self.plans.first

    @property
    def drops_earlier_reasoning(self) -> bool:
        """Whether a target of another dialect goes without all its sealed reasoning so far, for good."""
        if not self.parsed.incoming.translated_for:
            return False
        return DROP_REASONING in self.applied.known or has_refused_reasoning(self.plan.turns, self.target)

    @property
    def tests_guess(self) -> bool:
        """It leaves out a repair that was only guessed, to see whether that is still needed."""
        return bool(not self.repair and self.plans.guess and self.plans.guess.is_due)

    @property
    def has_other_view(self) -> bool:
        return bool(self.plans.guess) or self.view.restores_trimmed

    @property
    def repair_steps(self) -> str:
        return ",".join(dict.fromkeys(self.repair.steps)) if self.repair else ""

    def comment(self) -> str:
        sizes, move = f"{len(self.given):,} to {len(self.sent):,} bytes", self.tracing.move
        return f"{self.view.counts}; {sizes}" + (f"; {move}" if move else "")
