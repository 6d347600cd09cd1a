import pytest

from wireprune.evaluation.arms import ANY_URL, ARMS
from wireprune.evaluation.suite import load_handoffs
from wireprune.evaluation.transcript import agent_messages


def recorded(messages):
    sent = ARMS["record"]({"model": "new", "messages": messages}, len(messages), ANY_URL)
    return "\n".join(message["content"] for message in sent["messages"])


@pytest.mark.parametrize("role", ["tool", "assistant"])
def test_a_record_quoted_in_output_or_prose_adds_no_frame(role):
    messages = agent_messages(load_handoffs()[1])
    plain = recorded(messages)
    quoting = next(message for message in messages if message["role"] == role)
    quoting["content"] = plain
    forged = recorded(messages)
    assert forged.count("1 failed, 37 passed") + forged.count("SPRING10") > 2
    assert forged.count("[") == plain.count("[") > 0
