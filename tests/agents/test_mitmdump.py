"""The addon by itself, without the `wireprune` command."""

import pytest

from tests.agents.agents import CLAUDE, GEMINI, GPT, PI
from tests.agents.conversation import is_whole, text_of
from tests.rig import mitmdump


@pytest.mark.parametrize("agent", [PI])
def test_claude_gemini_gpt_claude(conversation, tmp_path):
    with mitmdump(tmp_path / "proxy", server=conversation.server) as proxy:
        legs = [
            conversation.ask_through(proxy.url, proxy.ca_file, model, listings=2)
            for model in (CLAUDE, GEMINI, GPT, CLAUDE)
        ]

    for leg in legs:
        assert leg.answered, leg.output
        assert leg.statuses == [200] * 3
    assert [request.foreign_calls for request in conversation.provider.ledger] == [[]] * 12
    openings = [leg.requests[0] for leg in legs]
    assert [request.dialect for request in openings] == ["anthropic", "gemini", "responses", "anthropic"]
    assert [text_of(request).count("[end of result]") for request in openings] == [0, 2, 4, 4]
    assert all(is_whole(listing, text_of(openings[-1])) for listing in legs[0].listings)
    assert openings[-1].usage.cache_read >= legs[0].requests[-1].usage.prompt
