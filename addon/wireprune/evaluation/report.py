"""A run's figures as text."""

from wireprune.evaluation.arms import BASELINE
from wireprune.evaluation.shares import Share
from wireprune.evaluation.suite import GROUPS
from wireprune.evaluation.summary import MEASURES, ArmSummary
from wireprune.support.terminal import table

_KEY = (
    "In brackets: Wilson 95% intervals. Native calls are counted where a call is needed, facts where an answer is.\n"
    "p: McNemar's exact test. Above 0.05, the run does not tell the two arms apart."
)


def as_text(arms: dict[str, ArmSummary]) -> str:
    measures = [[name.replace("_", " "), *(_cell(arm.measures[name]) for arm in arms.values())] for name in MEASURES]
    groups = [[f"  {group}", *(_cell(arm.right_by_group[group]) for arm in arms.values())] for group in GROUPS]
    blank = [""] * len(arms)
    figures = table([["", *arms], *measures, ["", *blank], ["right replies", *blank], *groups])
    return "\n\n".join(filter(None, (figures, _comparisons(arms), _warnings(arms), _KEY)))


def _cell(share: Share) -> str:
    return f"{share.count}/{share.total} ({share.low * 100:.0f}-{share.high:.0%})"


def _comparisons(arms: dict[str, ArmSummary]) -> str:
    rows = [
        [f"  {name}", str(paired.gained), str(paired.lost), f"{paired.p_value:.2g}"]
        for name, arm in arms.items()
        if (paired := arm.against_untouched)
    ]
    return table([[f"right replies against {BASELINE}", "gained", "lost", "p"], *rows]) if rows else ""


def _warnings(arms: dict[str, ArmSummary]) -> str:
    warnings = {
        "Refused by the server, so counted as wrong (run again to retry)": [arm.refused for arm in arms.values()],
        "Cut short by the token limit, and scored as they stood": [arm.cut_short for arm in arms.values()],
    }
    return "\n".join(
        f"{warning}: " + ", ".join(f"{name} {count}" for name, count in zip(arms, counts, strict=True) if count)
        for warning, counts in warnings.items()
        if any(counts)
    )
