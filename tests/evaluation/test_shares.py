import pytest

from wireprune.evaluation.shares import Comparison, Share


@pytest.mark.parametrize(
    ("count", "total", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718), (20, 20, 0.8389, 1), (0, 0, 0, 1)],
)
def test_wilson_interval(count, total, low, high):
    assert Share.of([True] * count + [False] * (total - count) + [None]) == Share(count, total, low, high)


@pytest.mark.parametrize(
    ("gained", "lost", "p_value"), [(0, 0, 1), (3, 3, 1), (6, 0, 2 / 64), (1, 9, 22 / 1024), (8, 2, 112 / 1024)]
)
def test_only_handoffs_that_differ_count_in_a_comparison(gained, lost, p_value):
    agreed = [True, False, True]
    before, after = [False] * gained + [True] * lost, [True] * gained + [False] * lost
    assert Comparison.of(before + agreed, after + agreed) == Comparison(gained, lost, p_value)
