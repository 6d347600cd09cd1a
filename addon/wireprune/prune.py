"""History, authors and settings in; a decision for each turn out. Pure, and the same for every dialect.

Stored decisions outrank every rule here: that is what keeps a target's view from changing.
"""

from dataclasses import dataclass, field, replace
from itertools import groupby

from wireprune import narration
from wireprune.decisions import VERBATIM, Cut, Decision, Flag, Format
from wireprune.history import Author, Kind, Outcome, Part
from wireprune.provenance.recognition import Turn
from wireprune.providers import BY_NAME, Provider
from wireprune.settings import Settings


@dataclass(slots=True, eq=False)
class Step:
    """One reply and its fate. It is several turns where an agent spread it among its results."""

    turns: list[Turn]
    author: Author | None
    stored: Decision | None = None
    is_pinned: bool = False  # `stored` is the target's own, and not one that it shares with another model
    outcomes: list[Outcome] = field(default_factory=list)
    decision: Decision = VERBATIM
    out_of_reach: bool = False  # the server holds part of it, so it can only go on as it is

    def has(self, kind: Kind) -> bool:
        return any(part.kind is kind for turn in self.turns for part in turn.parts)


@dataclass(frozen=True, slots=True)
class Policy:
    target: Author
    rules: Provider
    settings: Settings

    def is_native(self, author: Author) -> bool:
        return author == self.target or self.settings.grouped(author.model, self.target.model)

    def is_foreign(self, step: Step) -> bool:
        if step.stored:
            return step.stored.format is not None
        if step.out_of_reach:
            return False
        return not self.is_native(step.author) if step.author else self.settings.adopt

    def format(self) -> Format:
        settings = self.settings
        return Format(
            version=narration.VERSION,
            style=settings.style_for(self.target.model),
            threshold=settings.threshold,
            head=settings.head,
            tail=settings.tail,
            recall_folder=str(settings.state_folder / "recall") if settings.recall else "",
            reasoning_field=self.rules.reasoning_field,
            strict_order=self.rules.strict_order,
        )


def gather(turns: list[Turn], stored: dict[int, dict[Author, Decision]], policy: Policy, asked: Author) -> list[Step]:
    """`asked` is the policy's target, unless the request must repeat another model's view."""
    steps: dict[int | Turn, Step] = {}
    owners: dict[Part, Step] = {}
    for turn in turns:
        record = turn.record
        step = steps.setdefault(record.id if record else turn, Step([], record.author if record else None))
        step.turns.append(turn)
        step.out_of_reach = step.has(Kind.REFERENCE)
        step.stored = _stored_for(step, stored.get(record.id, {}), policy) if record else None
        step.is_pinned = bool(record and asked == policy.target and asked in stored.get(record.id, {}))
        owners.update((part, step) for part in turn.parts if part.kind is Kind.CALL)
    for round_ in dict.fromkeys(turn.round for turn in turns):
        for outcome in round_.outcomes:
            owners[outcome.call].outcomes.append(outcome)
    return list(steps.values())


def _stored_for(step: Step, stored: dict[Author, Decision], policy: Policy) -> Decision | None:
    """Models that count as one author read each other's thinking, so they must share one view."""
    if policy.target in stored or not policy.settings.same_author:
        return stored.get(policy.target)
    own = step.author and policy.is_native(step.author)
    return next((d for target, d in stored.items() if policy.is_native(target) and not (own and d.format)), None)


def plan(steps: list[Step], policy: Policy) -> None:
    if policy.settings.mode == "off":
        for step in steps:
            rescued = step.stored and Flag.UNSIGNED_WHEN_OFF in step.stored.flags
            step.decision = Decision(flags=Flag.UNSIGNED | Flag.UNSIGNED_WHEN_OFF) if rescued else VERBATIM
        return
    for foreign, run in groupby(steps, policy.is_foreign):
        if foreign:
            plan_stretch(list(run), policy)
        else:
            for step in run:
                step.decision = step.stored or VERBATIM


def plan_stretch(stretch: list[Step], policy: Policy) -> None:
    settings, fresh_format = policy.settings, policy.format()
    results = [outcome for step in stretch for outcome in step.outcomes if outcome.result]
    # No model has read the results of a stretch's last turn.
    whole = {*results[max(0, len(results) - settings.keep_whole) :], *stretch[-1].outcomes}

    def cut(outcome: Outcome) -> Cut:
        if settings.is_instruction(outcome.call.name):
            return Cut.INSTRUCTION
        if settings.mode == "drop":
            return Cut.DROPPED
        return Cut.WHOLE if settings.mode == "keep" or outcome in whole else Cut.TRIMMED

    for step in stretch:
        decision = step.stored
        if not decision or not decision.format:
            decision = Decision(fresh_format, flags=_compaction_flag(step, policy))
        is_fresh = decision is not step.stored  # a fork that ends here must not change what a longer branch was sent
        if late := step.outcomes[len(decision.cuts) :]:
            decision = replace(decision, cuts=decision.cuts + "".join(map(cut, late)))
        if is_fresh and step is stretch[-1] and Cut.DROPPED in decision.cuts:
            decision = replace(decision, flags=decision.flags | Flag.ENDS_STRETCH)
        step.decision = decision


def _compaction_flag(step: Step, policy: Policy) -> Flag:
    """A gateway may well reach the backend that made the item, so there it stays until it is refused."""
    if not step.author or not step.has(Kind.COMPACTION):
        return Flag.NONE
    maker, reader = (BY_NAME.get(author.provider) for author in (step.author, policy.target))
    apart = maker and reader and maker.backend and reader.backend and maker.backend != reader.backend
    return Flag.COMPACTION_LOST if apart else Flag.NONE
