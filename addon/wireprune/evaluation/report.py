"""A run's figures as text."""

from collections.abc import Iterable

from wireprune.evaluation.arms import BASELINE
from wireprune.evaluation.recommendation import SIGNIFICANCE, Recommendation
from wireprune.evaluation.shares import Comparison, Share
from wireprune.evaluation.suite import GROUPS, LONG_RESULTS
from wireprune.evaluation.summary import MEASURES, ArmSummary
from wireprune.evaluation.trials import MAX_STEPS
from wireprune.support.terminal import table

_KEY = (
    f"A task may take {MAX_STEPS} steps to finish. The other figures are of first replies; tokens are their mean.\n"
    "In brackets: Wilson 95% intervals. Real calls are counted where a call is needed, facts where an answer is.\n"
    f"p: McNemar's exact test. Above {SIGNIFICANCE}, the run does not tell the two arms apart."
)


def as_text(arms: dict[str, ArmSummary], recommendation: Recommendation) -> str:
    sections = (
        _figures(arms),
        _comparisons("right replies", {name: arm.against_untouched for name, arm in arms.items()}),
        _comparisons("tasks finished", {name: arm.finished_against_untouched for name, arm in arms.items()}),
        _warnings(arms),
        _KEY,
        _advice(recommendation),
    )
    return "\n\n".join(filter(None, sections))


def _figures(by_name: dict[str, ArmSummary]) -> str:
    arms = by_name.values()
    blank = [""] * len(arms)
    return table(
        [
            ["", *by_name],
            *(_shares(name.replace("_", " "), (arm.measures[name] for arm in arms)) for name in MEASURES),
            ["", *blank],
            ["right replies", *blank],
            *(_shares(f"  {group}", (arm.right_by_group[group] for arm in arms)) for group in GROUPS),
            ["", *blank],
            _shares("tasks finished", (arm.tasks_finished for arm in arms)),
            *(_shares(f"  {group}", (arm.finished_by_group[group] for arm in arms)) for group in GROUPS),
            ["", *blank],
            _tokens("prompt tokens", (arm.prompt_tokens for arm in arms)),
            _tokens(f"  {LONG_RESULTS}", (arm.prompt_tokens_by_group[LONG_RESULTS] for arm in arms)),
        ]
    )


def _shares(label: str, shares: Iterable[Share]) -> list[str]:
    return [label, *(f"{share.count}/{share.total} ({share.low * 100:.0f}-{share.high:.0%})" for share in shares)]


def _tokens(label: str, counts: Iterable[int | None]) -> list[str]:
    return [label, *("-" if count is None else f"{count:,}" for count in counts)]


def _comparisons(measure: str, comparisons: dict[str, Comparison | None]) -> str:
    rows = [
        [f"  {name}", str(paired.gained), str(paired.lost), f"{paired.p_value:.2g}"]
        for name, paired in comparisons.items()
        if paired
    ]
    return table([[f"{measure} against {BASELINE}", "gained", "lost", "p"], *rows]) if rows else ""


def _warnings(arms: dict[str, ArmSummary]) -> str:
    refused = [arm.refused + arm.refused_later for arm in arms.values()]
    cut_short = [arm.cut_short + arm.cut_short_later for arm in arms.values()]
    warnings = {
        "Refused by the server, so counted as wrong (run again to retry)": refused,
        "Cut short by the token limit, and scored as they stood": cut_short,
    }
    return "\n".join(
        f"{warning}: " + ", ".join(f"{name} {count}" for name, count in zip(arms, counts, strict=True) if count)
        for warning, counts in warnings.items()
        if any(counts)
    )


def _advice(recommendation: Recommendation) -> str:
    if recommendation.setting is None:
        return recommendation.reason
    return f"{recommendation.reason}\nRecommended: --set {recommendation.setting}"
