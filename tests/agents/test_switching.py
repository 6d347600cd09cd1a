"""Each agent goes A, B, A under `wireprune run`."""

from itertools import pairwise
from typing import NamedTuple

import pytest

from tests.agents.agents import AGENTS, CODEX, GEMINI_CLI
from tests.agents.conversation import Conversation, Leg, is_whole, text_of
from tests.double import Provider, serve


class Trip(NamedTuple):
    conversation: Conversation
    first: Leg
    away: Leg
    back: Leg

    @property
    def legs(self):
        return self.first, self.away, self.back


@pytest.fixture(scope="module", params=AGENTS)
def trip(request, tmp_path_factory):
    agent = request.param
    a, b, *_ = agent.models
    with serve(Provider()) as server:
        conversation = Conversation(agent, server, tmp_path_factory.mktemp(agent.name))
        # The last two results of a stretch stay whole, so it takes three to have one trimmed.
        trip = Trip(conversation, *(conversation.ask(model, listings=3) for model in (a, b, a)))
    for leg in trip.legs:
        assert leg.answered, leg.output
    return trip


def test_nothing_is_refused(trip):
    assert trip.conversation.provider.refusals == []
    assert [leg.statuses for leg in trip.legs] == [[200] * 4] * 3


def test_only_codex_uses_a_websocket(trip):
    transports = {request.over_websocket for request in trip.conversation.provider.ledger}
    assert transports == {trip.conversation.agent is CODEX}


def test_no_foreign_call_goes_upstream(trip):
    assert [call for request in trip.conversation.provider.ledger for call in request.foreign_calls] == []
    assert [len(leg.requests[0].calls) for leg in trip.legs] == [0, 0, 3]


def test_foreign_results_are_narrated_and_the_oldest_is_trimmed(trip):
    for earlier, later in pairwise(trip.legs):
        sent, (oldest, *recent) = text_of(later.requests[0]), earlier.listings
        assert sent.count("[end of result]") == 3
        assert [line in sent for line in (oldest.lines[0], oldest.middle, oldest.lines[-1])] == [True, False, True]
        assert all(is_whole(listing, sent) for listing in recent)


def test_the_cache_is_warm_from_each_second_request(trip):
    for leg in trip.legs:
        for earlier, later in pairwise(leg.requests):
            assert later.usage.cache_read >= earlier.usage.prompt > 0


def test_a_gets_its_own_turns_back(trip):
    left, returned = trip.first.requests[-1], trip.back.requests[0]
    assert returned.calls == left.calls
    assert all(is_whole(listing, text_of(returned)) for listing in trip.first.listings)
    # Gemini CLI replaces its own signatures when it resumes. test_recording.py compares with what it sent.
    if trip.conversation.agent is not GEMINI_CLI:
        assert returned.usage.cache_read >= left.usage.prompt


def test_the_agents_own_history_is_whole(trip):
    saved = trip.conversation.saved_history()
    for listing in trip.conversation.model.listings:
        assert listing.command in saved
        assert is_whole(listing, saved)
    assert "[end of result]" not in saved


@pytest.mark.parametrize("agent", [CODEX])
def test_multibyte_text_survives_a_rewritten_frame(conversation, agent):
    """mitmproxy cuts a changed frame every 4,000 bytes, so one of these characters lies on a cut."""
    a, b = agent.models
    conversation.model.steps.append(lambda seen: conversation.model.run(seen, "printf '€%.0s' $(seq 3000)"))
    conversation.ask(a, listings=0)

    (switching,) = conversation.ask(b, listings=0).requests

    assert "[end of result]" in text_of(switching)
    assert "€" * 3000 in text_of(switching)


@pytest.mark.parametrize("agent", [CODEX])
def test_a_switch_is_not_taken_for_a_compaction(conversation, agent):
    """Codex sends new instructions with a switch, and they speak of summarising the conversation."""
    a, b = agent.models
    (dropped,) = conversation.ask(a).listings

    (switching,) = conversation.ask(b, listings=0, options=["--set", "mode=drop"]).requests

    assert dropped.token not in text_of(switching)
