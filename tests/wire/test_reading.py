"""A reply of a wrong shape goes on unread. A bug in a reader is not mistaken for that."""

import pytest

from tests.cases.handoff import ANTHROPIC
from wireprune.wire.dialects import DIALECTS

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}


def test_a_wrong_shape_is_a_plain_warning(wire, caplog):
    wire.teach(ANTHROPIC, ASK, {"content": [7]})

    assert "was not recorded: `content` is not a list of objects" in caplog.text


@pytest.mark.internal_error
def test_a_bug_is_logged_with_its_traceback_and_the_turn_is_still_recorded(wire, caplog, monkeypatch):
    monkeypatch.setattr("wireprune.wire.dialects.anthropic.AnthropicReply.take", lambda *_: {}["missing"])
    wire.teach(ANTHROPIC, ASK, {"content": []})

    assert [record.exc_info[0] for record in caplog.records] == [KeyError]
    assert wire.rows("SELECT origin FROM turns") == [(2,)]


@pytest.mark.parametrize("choice", [{"content_filter_results": {}}, {"delta": None}, {"message": None}])
def test_a_chat_choice_with_no_delta_does_not_end_the_reply(choice):
    reply = DIALECTS["chat"].reply()
    for each in ({"delta": {"content": "Hel"}}, choice, {"delta": {"content": "lo."}}):
        reply.take({"choices": [each]})
    assert not reply.finished

    reply.take({"choices": [{"finish_reason": "stop"}]})
    assert reply.finished
