"""The setting that a run recommends, judged by tasks finished.

It is the style that finished most, and of equals the one with the shortest prompts. Untouched history saves nothing,
so it is chosen only when it clearly beats that style. A choice must clearly beat at least one other arm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wireprune.evaluation.arms import BASELINE, SETTINGS
from wireprune.evaluation.shares import Comparison
from wireprune.evaluation.summary import by_arm, finished, prompt_tokens
from wireprune.evaluation.trials import Attempt

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Recommendation:
    setting: str | None
    reason: str


def recommend(attempts: Sequence[Attempt]) -> Recommendation:
    arms = by_arm(attempts)
    best = _best({arm: own for arm, own in arms.items() if arm in SETTINGS})
    chosen = next((arm for arm in arms if arm in SETTINGS and SETTINGS[arm] == best.setting), None)
    if chosen and "auto" in arms and _first_requests(arms[chosen]) == _first_requests(arms["auto"]):
        return Recommendation("style=auto", f"{best.reason} It is what the default sends, so nothing need be set.")
    return best


def _first_requests(attempts: Sequence[Attempt]) -> list[str]:
    return [attempt.trial.first_request.digest for attempt in attempts]


def _best(arms: Mapping[str, Sequence[Attempt]]) -> Recommendation:
    if len(arms) <= 1:
        return Recommendation(None, f"Run at least two of these arms to compare settings: {', '.join(SETTINGS)}.")

    def beaten_by(arm: str) -> list[str]:
        return [other for other in arms if _clearly_better(arms[arm], arms[other])]

    styles = [arm for arm in arms if arm != BASELINE]
    best = max(styles, key=lambda arm: (sum(finished(arms[arm])), -(prompt_tokens(arms[arm]) or 0)))
    if BASELINE in arms and best in beaten_by(BASELINE):
        best = BASELINE
    beaten = beaten_by(best)
    if not beaten and BASELINE in arms and (worse := beaten_by(BASELINE)):
        reason = f"{best} can't be told apart from {BASELINE}, which finished more tasks than {', '.join(worse)}."
        return Recommendation(SETTINGS[best], reason)
    if not beaten:
        return Recommendation(None, "The arms can't be told apart by tasks finished.")
    reason = f"{best} finished more tasks than {', '.join(beaten)}"
    if close := [arm for arm in arms if arm != best and arm not in beaten]:
        reason += f", and can't be told apart from {', '.join(close)}"
    return Recommendation(SETTINGS[best], f"{reason}.")


def _clearly_better(attempts: Sequence[Attempt], others: Sequence[Attempt]) -> bool:
    paired = Comparison.of(finished(others), finished(attempts))
    return paired.gained > paired.lost and paired.p_value <= SIGNIFICANCE
