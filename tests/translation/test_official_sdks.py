"""The vendors' own clients read every pair's translated replies, through one real proxy, over TLS."""

import json
import os
import re
from dataclasses import replace
from itertools import count

import pytest

from tests.double import Provider, Say, serve
from tests.rig import wireprune_serve
from tests.rig.dialect_targets import ELSEWHERE, KEY, KEY_VARIABLE, PAIRS, setting_for, turns_with_reasoning
from tests.rig.sdks import AGENT_KEY, API_ERRORS, connect

# The end of the asked model's name picks the target and the cause, so that one proxy serves every case.
SHIFT = {
    "targets": {name: setting_for(target) for name, target in ELSEWHERE.items()},
    "rules": [{"name": name, "when": f"model.endsWith('-rule-{name}')", "use": name} for name in ELSEWHERE],
    "fallback": [{"from": f"*-fallback-{name}", "use": [name]} for name in ELSEWHERE],
}
TEXT, THOUGHT, OUTPUT = 'Voilà "it":\n\ndata: 日本 🙂', "Weighing tok0.", "the contents of the file"
CALLS = [("read", {"path": 'a "b"\\é.py'}), ("read", {"path": "second.py"})]
OVERFLOW_WORDS = {
    "anthropic": "prompt is too long",
    "chat": "exceeds the context window",
    "responses": "exceeds the context window",
    "gemini": "input token count.*exceeds the maximum",
}
_numbers = count()

pytestmark = [
    pytest.mark.parametrize(("home", "away"), PAIRS),
    pytest.mark.parametrize(("cause", "pace"), [("rule", "whole"), ("fallback", "whole"), ("rule", "bytes")]),
]
streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "plain"])


class Paced(Provider):
    """Sends a reply as one HTTP chunk, or as one for each byte. With `cut_at`, it hangs up before those bytes."""

    pace, cut_at = "whole", None

    def handle(self, *request):
        answer = super().handle(*request)
        body = answer.body
        if self.cut_at and self.cut_at in body:
            body, answer = body[: body.index(self.cut_at)], replace(answer, cut=True)
        chunks = [body[at : at + 1] for at in range(len(body))] if self.pace == "bytes" else [body]
        return replace(answer, chunks=chunks, streamed=answer.streamed or self.pace == "bytes")


class Conversation:
    def __init__(self, sdk, model):
        self.sdk, self.model, self.history = sdk, model, [sdk.prompt(f"Read the files for {model}.")]
        sdk.finished_calls.clear()

    def ask(self, *, stream):
        reply = self.sdk.ask(self.model, self.history, stream=stream)
        self.history += reply.entries + (self.sdk.results(reply.calls, OUTPUT) if reply.calls else [])
        return reply


@pytest.fixture(scope="module")
def server():
    with serve(Provider()) as server:
        yield server


@pytest.fixture(scope="module")
def sdks(server, tmp_path_factory):
    home, options = tmp_path_factory.mktemp("home"), ("--set", f"shift={json.dumps(SHIFT)}")
    with wireprune_serve(home, *options, server=server, variables={KEY_VARIABLE: KEY}) as proxy:
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                if name.lower().endswith("_proxy") or name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")):
                    patch.delenv(name)
            clients = connect(proxy)
        yield clients
    assert "internal" not in proxy.output


@pytest.fixture
def provider(server, pace, away):
    provider = server.provider = Paced()
    provider.pace = pace
    provider.outage("quota", model="*-fallback-*")
    yield provider
    assert provider.refusals == []
    assert provider.hosts_that_saw(KEY) == {ELSEWHERE[away].host}
    assert ELSEWHERE[away].host not in provider.hosts_that_saw(AGENT_KEY)


@pytest.fixture
def conversation(sdks, home, away, cause):
    """Each asks for a model of its own, so that none meets another's cooldown."""
    return Conversation(sdks[home], f"{sdks[home].model}-case{next(_numbers)}-{cause}-{away}")


@streamed_and_not
def test_parallel_calls_and_then_text_with_their_usage(conversation, provider, away, cause, stream):
    provider.say("Looking.", THOUGHT, CALLS)
    provider.say(TEXT, THOUGHT)

    first, second = conversation.ask(stream=stream), conversation.ask(stream=stream)

    stops, (*failed, one, two) = conversation.sdk.stops, provider.ledger
    assert [entry.outage for entry in failed] == ["quota"] * (cause == "fallback")
    assert one.author == two.author == ELSEWHERE[away][:3]
    assert (first.text, [call[1:] for call in first.calls], first.stop) == ("Looking.", CALLS, stops["calls"])
    assert len({call_id for call_id, _, _ in first.calls if re.fullmatch("[A-Za-z0-9]{22,40}", call_id)}) == 2
    assert (second.text, second.calls, second.stop) == (TEXT, [], stops["text"])
    for reply, entry in ((first, one), (second, two)):
        assert reply.usage == (entry.usage.prompt, entry.usage.cache_read, entry.usage.output)
    assert two.usage.cache_read >= one.usage.prompt
    assert [call[1:] for call in two.calls] == CALLS
    assert turns_with_reasoning(two) == 1
    assert not re.search(f"{THOUGHT}|signature|encrypted", repr(conversation.history))


@streamed_and_not
def test_a_reply_that_reaches_the_limit(conversation, provider, stream):
    provider.say("So far", at_limit=True)

    reply = conversation.ask(stream=stream)

    assert (reply.text, reply.calls, reply.stop) == ("So far", [], conversation.sdk.stops["limit"])


@streamed_and_not
def test_an_overflow_is_told_in_the_words_that_make_the_agent_compact(conversation, provider, home, stream):
    provider.outage("context")

    with pytest.raises(API_ERRORS, match=OVERFLOW_WORDS[home]) as raised:
        conversation.ask(stream=stream)

    assert home not in ("chat", "responses") or raised.value.code == "context_length_exceeded"


def test_an_error_after_the_first_text_is_raised(conversation, provider, away, pace):
    """In one chunk with the text, the error can still fail the attempt, and the asked model's may be told instead."""
    events_until_text = {"anthropic": 7, "chat": 5, "responses": 5, "gemini": 1}
    provider.outage("overload", host=ELSEWHERE[away].host, in_stream=True, after_events=events_until_text[away])
    provider.outage("overload", in_stream=True)

    with pytest.raises(API_ERRORS, match=ELSEWHERE[away].model if pace == "bytes" else None):
        conversation.ask(stream=True)


@streamed_and_not
def test_a_reply_that_breaks_inside_a_call_is_an_error_and_gives_no_part_of_it(conversation, provider, stream):
    provider.script = lambda _: Say("Looking.", calls=[("read", {"path": "src/half-of-this-is-LOST"})])
    provider.cut_at = b"LOST"
    provider.outage("quota", model="*-rule-*")  # the asked model is the last resort

    with pytest.raises(API_ERRORS):
        conversation.ask(stream=stream)

    assert conversation.sdk.finished_calls == []
