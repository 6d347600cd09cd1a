"""Each agent goes A, B, A under `wireprune run`, in style `native`."""

from itertools import pairwise

import pytest

from tests.agents.agents import AGENTS, GEMINI_CLI
from tests.agents.conversation import is_whole, text_of

NATIVE = ["--set", "style=native"]


@pytest.mark.parametrize("agent", AGENTS)
def test_foreign_calls_stay_real_and_every_promise_holds(conversation, agent):
    a, b, *_ = agent.models
    legs = first, away, back = [conversation.ask(model, listings=3, options=NATIVE) for model in (a, b, a)]

    assert [leg.statuses for leg in legs] == [[200] * 4] * 3
    assert all(leg.answered for leg in legs)
    assert [len(leg.requests[0].calls) for leg in legs] == [0, 3, 6]
    for earlier, later in pairwise(legs):
        sent, (oldest, *recent) = text_of(later.requests[0]), earlier.listings
        assert "[result of" not in sent
        assert [line in sent for line in (oldest.lines[0], oldest.middle, oldest.lines[-1])] == [True, False, True]
        assert all(is_whole(listing, sent) for listing in recent)
    for leg in legs:
        for earlier, later in pairwise(leg.requests):
            assert later.usage.cache_read >= earlier.usage.prompt > 0
    assert back.requests[0].calls[:3] == first.requests[-1].calls
    if agent is not GEMINI_CLI:  # It replaces its own signatures when it resumes.
        assert back.requests[0].usage.cache_read >= first.requests[-1].usage.prompt
    assert all(is_whole(listing, conversation.saved_history()) for listing in (*first.listings, *away.listings))
