import pytest

from wireprune.evaluation.client import Reply
from wireprune.evaluation.recommendation import recommend
from wireprune.evaluation.suite import load_handoffs
from wireprune.evaluation.trials import Attempt, Trial

WHICH_COUPON = load_handoffs()[3]
TOKENS = {"untouched": 900, "flattened": 900, "inline": 400, "record": 450, "native": 500}


def attempts(finished):
    return [
        Attempt(Trial(WHICH_COUPON, arm, {}), [Reply(text="SPRING10" * (number < count), prompt_tokens=TOKENS[arm])])
        for arm, count in finished.items()
        for number in range(20)
    ]


@pytest.mark.parametrize(
    ("finished", "setting", "reason"),
    [
        ({"untouched": 18, "inline": 5, "native": 16}, "style=native", "than inline, and can't be told apart from unt"),
        ({"untouched": 18, "inline": 5, "native": 9}, "mode=off", "untouched finished more tasks than inline, native."),
        ({"untouched": 5, "native": 15, "inline": 15}, "style=inline", "inline finished more tasks than untouched,"),
        ({"untouched": 18, "inline": 11, "native": 14}, "style=native", "untouched, which finished more tasks than in"),
        ({"inline": 3, "record": 12}, "style=record", "record finished more tasks than inline."),
        ({"untouched": 15, "inline": 11, "native": 14}, None, "can't be told apart"),
        ({"untouched": 10, "flattened": 20, "inline": 10}, None, "can't be told apart"),
        ({"flattened": 2, "inline": 20}, None, "Run at least two"),
    ],
)
def test_a_setting_is_recommended_only_on_clear_evidence(finished, setting, reason):
    recommendation = recommend(attempts(finished))
    assert recommendation.setting == setting and reason in recommendation.reason
