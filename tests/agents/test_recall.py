"""The new model reads back what was trimmed, with the agent's own tool."""

import re

import pytest

from tests.agents.agents import AGENTS
from tests.agents.conversation import text_of

MARKER = re.compile(r"\[elided \d+ chars [^\]]* the file ([^\]]+)\]")


@pytest.mark.parametrize("agent", AGENTS)
def test_the_middle_of_a_trimmed_result_is_read_back(conversation, agent):
    a, b, *_ = agent.models
    trimmed = conversation.ask(a, listings=3).listings[0]

    def read_back(seen):
        (path,) = MARKER.findall("\n".join(seen.user_texts))
        return conversation.model.run(seen, f"grep '{trimmed.middle[-3:]}$' {path}")

    conversation.model.steps.append(read_back)
    leg = conversation.ask(b, listings=0, options=["--set", "recall=true"])

    assert leg.answered, leg.output
    assert [trimmed.middle in text_of(request) for request in leg.requests] == [False, True]
