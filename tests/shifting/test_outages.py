"""Each kind of outage falls back, and what only looks like one does not."""

import json

import pytest

from tests.double.exchange import Answer
from tests.double.wire import compress
from tests.rig.cast import OPUS
from tests.shifting.cast import SPARE_KEY, A, B, C, D, rule, served, shifting
from tests.simulated import TARGETS, Agent
from wireprune.gateway import patience, upstream
from wireprune.gateway.commands import Write
from wireprune.gateway.masking import KeyMask
from wireprune.proxy.stream import OPEN_CALLS

CHAT, MESSAGES = "https://gateway.test/v1/chat/completions", "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
GEMINI_STREAM = GEMINI.replace(":generateContent", ":streamGenerateContent?alt=sse")
HELLO = [{"role": "user", "content": "Hello."}]
AFTER_RESULT = [
    *HELLO,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "ok"}]},
]


def attempts(wire, url, request, reply):
    """How many attempts a request takes, if the first gets this reply under a 200."""
    dialect = {CHAT: "chat", MESSAGES: "anthropic", GEMINI: "gemini"}[url]
    shifting(wire, targets={"other": {"model": "other", "dialect": dialect}}, fallback=[{"use": "other"}])
    answers = [Answer(200, {}, [json.dumps(reply).encode()]), Answer(401, {}, [b"{}"])]
    got = wire.exchange(url, {}, json.dumps(request).encode(), lambda *_: answers.pop(0))
    assert json.loads(got.content) == reply
    return 2 - len(answers)


def chat(reason, **more):
    return {"id": "1", "choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": reason}], **more}


def claude(reason):
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "stop_reason": reason}


@pytest.mark.parametrize("name", ["opus", "gpt", "gemini", "interactions", "ollama"])
@pytest.mark.parametrize(
    ("kind", "more"),
    [("server", {}), ("server", {"in_stream": True}), ("network", {}), ("stall", {}), ("empty", {})],
    ids=["500", "in a stream", "network", "stall", "empty"],
)
def test_each_kind_falls_back_within_the_request(wire, provider, name, kind, more):
    asked = TARGETS[name]
    other = {"model": asked.model + "-2", "dialect": asked.dialect}
    wire.restart(shift={"targets": {"other": other}, "fallback": [{"use": "other"}], "timeout": 9})
    outage = provider.outage(kind, model=asked.model, **more)

    assert served(provider, Agent(wire.send), asked)[-3:] == [other["model"]] * 3
    assert outage.hits == (2 if kind == "network" else 1)
    assert wire.rows("SELECT cause FROM cooldowns") == [("server" if kind == "empty" else kind,)]


def test_a_target_that_takes_over_a_loop_and_says_nothing_has_failed(wire, provider):
    agent = shifting(wire, fallback=[{"use": "mid"}, {"use": "small"}])
    provider.outage("server", model=A, at_step=1)
    provider.outage("empty", model=B)

    assert served(provider, agent) == [A, A, B, C, C, C]


@pytest.mark.parametrize(("fields", "count"), [({}, 4), ({"background": True}, 1), ({"conversation": "conv_1"}, 1)])
def test_a_request_that_the_server_acts_on_is_not_sent_again_after_a_lost_connection(wire, fields, count):
    shifting(wire, targets={"other": {"model": "other", "dialect": "responses"}}, fallback=[{"use": "other"}])
    request, arrived = {"model": "gpt-5.5", "input": "Hello.", **fields}, []

    def break_off(*sent):
        arrived.append(sent)
        return Answer(200, {}, [b"{"], cut=True)

    wire.exchange("https://api.openai.com/v1/responses", {}, json.dumps(request).encode(), break_off)
    assert len(arrived) == count


def test_a_stall_that_no_row_covers_is_waited_out(wire, provider):
    agent = shifting(wire, fallback=[{"use": "mid", "on": ["quota"]}], timeout=9)
    provider.outage("stall", times=1)
    assert served(provider, agent) == [A]


def test_the_slow_model_answers_after_all_if_its_fallback_fails(wire, provider):
    agent = shifting(wire, fallback=[{"use": "mid"}])
    provider.outage("stall", model=A)
    provider.outage("server", model=B)
    assert served(provider, agent) == [A, B, A]


@pytest.mark.parametrize(
    ("url", "fields", "reply", "count"),
    [
        (CHAT, {}, chat("stop"), 2),
        (CHAT, {}, chat("network_error"), 2),
        (CHAT, {}, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}, 2),
        (CHAT, {}, {"code": 500, "msg": "Try again.", "success": False}, 2),
        (CHAT, {}, {"choices": None, "base_resp": {"status_code": 1026, "status_msg": "input new_sensitive"}}, 1),
        (CHAT, {}, chat("length", base_resp={"status_code": 0}), 1),
        (CHAT, {}, chat("content_filter"), 1),
        (CHAT, {"stop": ["\n"]}, chat("stop"), 1),
        (MESSAGES, {}, claude("end_turn"), 2),
        (MESSAGES, {}, claude("max_tokens"), 1),
        (MESSAGES, {}, claude("refusal"), 1),
        (MESSAGES, {"messages": AFTER_RESULT}, claude("end_turn"), 1),
        (MESSAGES, {"messages": [*HELLO, {"role": "assistant", "content": "Done."}]}, claude("end_turn"), 1),
        (GEMINI, {}, {"candidates": [{"finishReason": "STOP"}]}, 2),
        (GEMINI, {}, {"promptFeedback": {"blockReason": "OTHER"}}, 1),
    ],
)
def test_which_replies_with_no_content_are_failures(wire, url, fields, reply, count):
    request = {"model": A, "messages": HELLO} if url != GEMINI else {"contents": [{"parts": [{"text": "Hello."}]}]}
    assert attempts(wire, url, request | fields, reply) == count


def test_keep_alives_never_hide_a_dead_stream_that_has_no_fallback(wire, monkeypatch):
    written = []

    def go_silent(*_):
        call = OPEN_CALLS[wire.flows[-1]].call
        call.head(200, ())
        for seconds in (3600, -1):
            monkeypatch.setattr(patience, "STALL_S", seconds)
            written.append(any(isinstance(command, Write) for command in call.timer("keep-alive")))
        raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        wire.exchange(MESSAGES, {}, json.dumps({"model": A, "messages": HELLO, "stream": True}).encode(), go_silent)
    assert written == [True, False]


def thinking(**config):
    return {"contents": [{"parts": [{"text": "Hello."}]}], "generationConfig": {"thinkingConfig": config}}


def timeout_of(wire, url, fields):
    """The seconds that an attempt is given, and the agent then hangs up."""
    seen = []

    def hang_up(*_):
        call = OPEN_CALLS[wire.flows[-1]].call
        seen.extend(timer.seconds for timer in call.connected())
        call.hang_up()
        raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        wire.exchange(url, {}, json.dumps({"model": A, "messages": HELLO, **fields}).encode(), hang_up)
    return seen[0] if seen else None


@pytest.mark.parametrize(
    ("url", "fields", "seconds"),
    [
        (MESSAGES, {"stream": True}, 120),
        (MESSAGES, {}, None),
        (MESSAGES + "/count_tokens", {"stream": True}, None),
        (MESSAGES, {"stream": True, "output_config": {"effort": "max"}}, 120),
        (MESSAGES, {"stream": True, "compaction": {"type": "summarize"}}, 600),
        (CHAT, {"stream": True, "reasoning_effort": "high"}, 600),
        (CHAT, {"stream": True, "reasoning_effort": "medium"}, 120),
        (CHAT, {"stream": True, "reasoning_effort": "high", "model": "deepseek-v4-pro"}, 120),
        (GEMINI_STREAM, thinking(thinkingLevel="HIGH"), 600),
        (GEMINI_STREAM, thinking(thinkingBudget=-1), 600),
        (GEMINI_STREAM, thinking(thinkingLevel="HIGH", includeThoughts=True), 120),
        (GEMINI_STREAM, thinking(thinkingLevel="LOW"), 120),
        (GEMINI_STREAM, thinking(thinkingBudget=1024), 120),
        ("http://192.168.1.9/v1/chat/completions", {"stream": True}, None),
    ],
)
def test_the_default_timeout(wire, url, fields, seconds):
    wire.settings["hosts"] = ["gateway.test", "192.168.1.9"]
    shifting(wire, fallback=[{"use": "mid"}])
    assert timeout_of(wire, url, fields) == seconds


@pytest.mark.parametrize(("effort", "seconds"), [("high", 600), ("low", 120)])
def test_a_translated_request_is_timed_by_what_its_target_gets(wire, effort, seconds):
    other = {"model": "gpt-5.4", "dialect": "chat", "url": "https://gateway.test/v1"}
    shifting(wire, rule("true", use="other"), targets={"other": other})
    fields = {"stream": True, "max_tokens": 9000, "tools": [{"name": "read", "input_schema": {"type": "object"}}]}
    fields |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    assert timeout_of(wire, MESSAGES, fields) == seconds


@pytest.mark.parametrize(
    ("is_patient", "prompts", "cools"), [(True, "aa", True), (True, "ab", False), (False, "aaa", False)]
)
def test_only_giving_up_twice_on_one_request_is_a_stall(wire, monkeypatch, is_patient, prompts, cools):
    monkeypatch.setattr(upstream, "GIVEN_UP_S", 0 if is_patient else 3600)
    shifting(wire, fallback=[{"use": "mid"}])
    for prompt in prompts:
        timeout_of(wire, MESSAGES, {"messages": [{"role": "user", "content": prompt}]})
    assert wire.rows("SELECT cause FROM cooldowns") == [("stall",)] * cools


@pytest.mark.parametrize("session", ["x-session-id", None])
@pytest.mark.parametrize("how", ["error", "stop reason"])
def test_a_refused_conversation_goes_to_no_other_host_later(wire, provider, session, how):
    agent = shifting(wire, rule("turns >= 1", use="spare"), fallback=[{"use": "spare"}], session=session)
    agent.prompt("Something that is refused.")
    refusal = {"error": {"message": "input new_sensitive (1026)"}} if how == "error" else claude("refusal")
    answer = Answer(500 if how == "error" else 200, {}, [json.dumps(refusal).encode()])
    wire.exchange(*agent.request(OPUS), lambda *_: answer)

    assert served(provider, agent) == [A] * 3
    down = provider.outage("overload", model=A)
    assert served(provider, Agent(wire.send), prompt="Another conversation.")[-1] == D
    down.clear()
    assert served(provider, agent) == [A] * 3


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_key_is_masked_in_an_error_and_not_in_content(size):
    content = b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % SPARE_KEY.encode()
    stream = content + b'data: {"message":"%s is spent","type":"error"}' % SPARE_KEY.encode()
    mask = KeyMask(SPARE_KEY)
    got = b"".join(mask.feed(stream[at : at + size]) for at in range(0, len(stream), size)) + mask.flush()
    assert (got.startswith(content), got.count(SPARE_KEY.encode()), len(got)) == (True, 1, len(stream))


@pytest.mark.parametrize("coding", [None, "gzip"])
def test_a_key_in_another_hosts_late_error_never_reaches_the_agent(wire, coding):
    agent = shifting(wire, rule("true", use="spare"))
    agent.prompt("Begin.")
    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "I will"}},
        {"type": "error", "error": {"message": f"{SPARE_KEY} was revoked"}},
    ]
    chunks, headers = [f"data: {json.dumps(event)}\n\n".encode() for event in events], {}
    if coding:
        chunks, headers = compress(chunks, coding), {"content-encoding": coding}
    got = wire.exchange(*agent.request(OPUS), lambda *_: Answer(200, headers, chunks)).content
    assert (b"was revoked" in got, SPARE_KEY.encode() in got) == (True, False)


def test_the_log_says_that_a_plain_target_gets_no_effort(wire, provider, caplog):
    shifting(wire, fallback=[{"use": "spare"}])
    provider.outage("overload", model=A)
    request = {"model": A, "max_tokens": 99, "messages": HELLO, "output_config": {"effort": "high"}}
    assert wire.post(MESSAGES, request, {"x-api-key": "own", "anthropic-version": "2023-06-01"}) == 200
    assert f"{D} accepts them, its requests go without `output_config.effort`" in caplog.text
