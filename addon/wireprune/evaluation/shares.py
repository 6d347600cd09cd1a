"""Shares with their intervals, and the comparison of two arms on the same handoffs."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import comb, sqrt
from statistics import NormalDist
from typing import Self

_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Iterable[bool | None]) -> Self:
        """The share of true outcomes, with a Wilson 95% interval, which holds near 0% and 100%. None is not counted."""
        counted = [outcome for outcome in outcomes if outcome is not None]
        count, total = sum(counted), len(counted)
        variance = count * (total - count) / total if total else 0
        centre, margin = count + _Z_95**2 / 2, _Z_95 * sqrt(variance + _Z_95**2 / 4)
        low, high = (round(abs(bound) / (total + _Z_95**2), 4) for bound in (centre - margin, centre + margin))
        return cls(count, total, low, high)


@dataclass(frozen=True)
class Comparison:
    gained: int
    lost: int
    p_value: float

    @classmethod
    def of(cls, baseline: Iterable[bool], other: Iterable[bool]) -> Self:
        """McNemar's exact test, two-sided: only handoffs on which the arms differ are evidence."""
        changes = [after for before, after in zip(baseline, other, strict=True) if before != after]
        gained, lost = changes.count(True), changes.count(False)
        tail = sum(comb(len(changes), count) for count in range(min(gained, lost) + 1)) / 2 ** len(changes)
        return cls(gained, lost, min(1.0, 2 * tail))
