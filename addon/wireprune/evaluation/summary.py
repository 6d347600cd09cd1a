"""The figures of a run, arm by arm. `--json` prints them as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from wireprune.evaluation.arms import BASELINE
from wireprune.evaluation.client import Reply
from wireprune.evaluation.scoring import Score, score
from wireprune.evaluation.shares import Comparison, Share
from wireprune.evaluation.suite import GROUPS, Handoff
from wireprune.evaluation.trials import Trial

MEASURES = tuple(field.name for field in fields(Score))

type Results = Sequence[tuple[Trial, Reply | None]]  # None: the server refused the request


@dataclass(frozen=True)
class ArmSummary:
    measures: dict[str, Share]
    right_by_group: dict[str, Share]
    against_untouched: Comparison | None
    refused: int
    cut_short: int


def summarise(results: Results) -> dict[str, ArmSummary]:
    replies: dict[str, dict[Handoff, Reply | None]] = {}
    for trial, reply in results:
        replies.setdefault(trial.arm, {})[trial.handoff] = reply
    scores = {
        arm: {handoff: score(handoff, reply or Reply()) for handoff, reply in by_handoff.items()}
        for arm, by_handoff in replies.items()
    }
    return {
        arm: ArmSummary(
            measures={name: Share.of(getattr(each, name) for each in scores[arm].values()) for name in MEASURES},
            right_by_group={group: _right_in(group, scores[arm]) for group in GROUPS},
            against_untouched=_compare(scores[BASELINE], scores[arm]) if BASELINE in scores.keys() - {arm} else None,
            refused=sum(reply is None for reply in by_handoff.values()),
            cut_short=sum(reply.cut_short for reply in by_handoff.values() if reply),
        )
        for arm, by_handoff in replies.items()
    }


def _right_in(group: str, scores: dict[Handoff, Score]) -> Share:
    return Share.of(each.right_replies for handoff, each in scores.items() if group in handoff.groups)


def _compare(baseline: dict[Handoff, Score], other: dict[Handoff, Score]) -> Comparison:
    return Comparison.of(
        (each.right_replies for each in baseline.values()), (other[handoff].right_replies for handoff in baseline)
    )
