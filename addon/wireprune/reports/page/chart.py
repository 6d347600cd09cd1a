"""A chart's geometry: a bar for each request, under a timeline of models. Long runs share bars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from statistics import fmean, mode
from typing import NamedTuple

from wireprune.model.history import Author

_MAX_BARS = 120
_MAX_TICKS = 10


class Point(NamedTuple):
    """One request, in tokens."""

    target: Author
    cached: float
    uncached: float
    removed: float
    moved: bool


@dataclass(slots=True)
class Bar:
    first: int
    last: int
    point: Point  # the mean of its requests
    ticked: bool

    @property
    def height(self) -> float:
        return self.point.cached + self.point.uncached + max(0, self.point.removed)


class Chart:
    def __init__(self, points: Sequence[Point]) -> None:
        self.per_bar = math.ceil(len(points) / _MAX_BARS)
        groups = list(batched(points, self.per_bar))
        tick_every = math.ceil(len(groups) / _MAX_TICKS)
        self.bars = [
            Bar(index * self.per_bar + 1, index * self.per_bar + len(group), _mean(group), index % tick_every == 0)
            for index, group in enumerate(groups)
        ]
        self.top = _round_up(max(bar.height for bar in self.bars))
        self.runs = [(target, len(list(run))) for target, run in groupby(bar.point.target for bar in self.bars)]
        self.targets = list(dict.fromkeys(point.target for point in points))
        self.has_moves = any(point.moved for point in points)

    def share(self, tokens: float) -> str:
        return f"{max(0, tokens) / self.top:.1%}"


def _mean(points: Sequence[Point]) -> Point:
    targets, cached, uncached, removed, moved = zip(*points, strict=True)
    return Point(mode(targets), fmean(cached), fmean(uncached), fmean(removed), any(moved))


def _round_up(height: float) -> float:
    """Rounds the top of the axis up to a number whose half is round too."""
    unit: float = 10 ** math.floor(math.log10(max(height, 10)))
    return next(step * unit for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if step * unit >= height)
