"""The figures of a run, arm by arm. `--json` prints them as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import mean

from wireprune.evaluation.arms import BASELINE
from wireprune.evaluation.scoring import Score, score
from wireprune.evaluation.shares import Comparison, Share
from wireprune.evaluation.suite import GROUPS
from wireprune.evaluation.trials import Attempt

MEASURES = tuple(field.name for field in fields(Score))


@dataclass(frozen=True)
class ArmSummary:
    # Figures for each trial's first reply.
    measures: dict[str, Share]
    right_by_group: dict[str, Share]
    against_untouched: Comparison | None
    refused: int
    cut_short: int
    prompt_tokens: int | None
    prompt_tokens_by_group: dict[str, int | None]
    # Figures for whole trials.
    tasks_finished: Share
    finished_by_group: dict[str, Share]
    finished_against_untouched: Comparison | None
    refused_later: int
    cut_short_later: int


def summarise(attempts: Sequence[Attempt]) -> dict[str, ArmSummary]:
    arms = by_arm(attempts)
    return {arm: _summarise(own, None if arm == BASELINE else arms.get(BASELINE)) for arm, own in arms.items()}


def by_arm(attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    """Groups attempts by arm. Every arm has the same handoffs in the same order, so the lists pair up."""
    arms: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        arms.setdefault(attempt.trial.arm, []).append(attempt)
    return arms


def finished(attempts: Sequence[Attempt]) -> list[bool]:
    return [attempt.finished for attempt in attempts]


def prompt_tokens(attempts: Sequence[Attempt]) -> int | None:
    """The mean size of first requests, by the server's count.

    None if any lacks a count, since a mean over the rest would not compare with other arms.
    """
    counts = [count for attempt in attempts if (count := attempt.first_reply.prompt_tokens) is not None]
    return round(mean(counts)) if counts and len(counts) == len(attempts) else None


def _summarise(attempts: Sequence[Attempt], baseline: Sequence[Attempt] | None) -> ArmSummary:
    scores = _scores(attempts)
    groups = {group: [each for each in attempts if group in each.trial.handoff.groups] for group in GROUPS}
    return ArmSummary(
        measures={name: Share.of(getattr(each, name) for each in scores) for name in MEASURES},
        right_by_group={group: Share.of(_right(members)) for group, members in groups.items()},
        against_untouched=Comparison.of(_right(baseline), _right(attempts)) if baseline else None,
        refused=sum(not each.replies for each in attempts),
        cut_short=sum(each.first_reply.cut_short for each in attempts),
        prompt_tokens=prompt_tokens(attempts),
        prompt_tokens_by_group={group: prompt_tokens(members) for group, members in groups.items()},
        tasks_finished=Share.of(finished(attempts)),
        finished_by_group={group: Share.of(finished(members)) for group, members in groups.items()},
        finished_against_untouched=Comparison.of(finished(baseline), finished(attempts)) if baseline else None,
        refused_later=sum(each.refused for each in attempts if each.replies),
        cut_short_later=sum(reply.cut_short for each in attempts for reply in each.replies[1:]),
    )


def _scores(attempts: Sequence[Attempt]) -> list[Score]:
    return [score(attempt.trial.handoff, attempt.first_reply) for attempt in attempts]


def _right(attempts: Sequence[Attempt]) -> list[bool]:
    return [each.right_replies for each in _scores(attempts)]
