"""A 200 may hold an error or nothing at all, in any dialect, coding or chunking."""

import gzip
import json

import pytest

from tests.double.exchange import Answer
from tests.shifting.cast import shifting

HELLO = [{"role": "user", "content": "Hello."}]
USER_STEP = {"type": "user_input", "content": [{"type": "text", "text": "Hello."}]}
GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
REQUESTS = {
    "chat": ("https://gateway.test/v1/chat/completions", {"model": "asked", "messages": HELLO}),
    "anthropic": ("https://api.anthropic.com/v1/messages", {"model": "asked", "messages": HELLO}),
    "responses": ("https://api.openai.com/v1/responses", {"model": "asked", "input": HELLO}),
    "gemini": (f"{GOOGLE}/models/asked:streamGenerateContent?alt=sse", {"contents": [{"parts": [{"text": "Hi."}]}]}),
    "interactions": (f"{GOOGLE}/interactions", {"model": "asked", "input": [USER_STEP]}),
    "ollama": ("http://ollama.test/api/chat", {"model": "asked", "messages": HELLO}),
    "converse": (
        "https://bedrock-runtime.us-east-1.amazonaws.com/model/asked/converse",
        {"messages": [{"role": "user", "content": [{"text": "Hello."}]}]},
    ),
}
BUSY = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}
SPENT = {"error": {"code": 429, "message": "Quota exceeded.", "details": [{"reason": "QUOTA_EXHAUSTED"}]}}
LIMITED = {"choices": None, "base_resp": {"status_code": 1002, "status_msg": "limit"}}


def events(*values):
    return "".join(f"data: {json.dumps(value)}\r\n\r\n" for value in values)


def chat(reason=None, native=None, **delta):
    choice = {"delta": {"role": "assistant", "content": "", **delta}, "finish_reason": reason}
    return {"id": "1", "choices": [choice | {"native_finish_reason": native}]}


def gemini(reason=None, **part):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": "", **part}]}, "finishReason": reason}]}


def interaction(*steps):
    return json.dumps({"id": "1", "status": "completed", "steps": steps})


def converse(reason, *blocks):
    return json.dumps({"output": {"message": {"role": "assistant", "content": blocks}}, "stopReason": reason})


# The dialect, the body, and the cause of the fallback if there is one.
CASES = {
    "gemini's error as an event": ("gemini", events(BUSY), "overload"),
    "gemini's error in an array": ("gemini", json.dumps([SPENT]), "quota"),
    "gemini's bare error": ("gemini", events(gemini()) + json.dumps(BUSY) + "\n", "overload"),
    "gemini's bare error on many lines": ("gemini", events(gemini()) + json.dumps(SPENT, indent=2), "quota"),
    "gemini's empty thought": ("gemini", events(gemini("STOP", thought=True, thoughtSignature="YQ==")), "server"),
    "gemini's stray call": ("gemini", events(gemini("UNEXPECTED_TOOL_CALL")), "server"),
    "gemini's recitation": ("gemini", events(gemini("RECITATION")), None),
    "gemini's bad call in chat": ("chat", events(chat("function_call_filter: MALFORMED_FUNCTION_CALL")), "server"),
    "minimax's error after its name": ("chat", events(chat(name="MiniMax AI"), LIMITED), "rate"),
    "minimax's error to messages": ("anthropic", json.dumps(LIMITED), "rate"),
    "minimax's refusal": ("chat", events({"choices": None, "base_resp": {"status_code": 1026}}), None),
    "z.ai's refusal": ("chat", events(chat("sensitive")), None),
    "z.ai's lost connection": ("chat", events(chat("network_error")), "server"),
    "minimax's flagged input": ("chat", events(chat("stop") | {"input_sensitive": True}), None),
    "openrouter's native refusal": ("chat", events(chat("error", "PROHIBITED_CONTENT")), None),
    "litellm's empty reply": ("chat", events(chat("stop", provider_specific_fields={"refusal": None})), "server"),
    "a web page": ("chat", "<html>Bad Gateway</html>", "server"),
    "a response that failed with no error": ("responses", json.dumps({"status": "failed", "output": []}), "server"),
    "a response's refusal": ("responses", events({"type": "response.error", "code": "cyber_policy"}), None),
    "an empty step": ("interactions", interaction(USER_STEP, {"type": "model_output", "content": []}), "server"),
    "a step with text": ("interactions", interaction(USER_STEP | {"type": "model_output"}), None),
    "an error after a step's start": (
        "interactions",
        events({"event_type": "step.start", "step": {"type": "model_output"}}, {"event_type": "error", **BUSY}),
        "overload",
    ),
    "ollama's error": ("ollama", json.dumps({"error": "the runner has died"}), "server"),
    "converse's blank text": ("converse", converse("end_turn", {"text": ""}), "server"),
    "converse's malformed output": ("converse", converse("malformed_model_output"), "server"),
}


def ask(wire, dialect, answer):
    """The fallback streams a reply that no dialect can read, which counts as an answer."""
    url, request = REQUESTS[dialect]
    answers = [answer, Answer(200, {"content-encoding": "unknown"}, [b"rescued"])]
    return wire.exchange(url, {}, json.dumps(request).encode(), lambda *_: answers.pop(0)).raw_content


def with_fallback(wire, dialect):
    shifting(wire, targets={"other": {"model": "other", "dialect": dialect}}, fallback=[{"use": "other"}])


@pytest.mark.parametrize("form", ["gzipped with a length", "byte by byte"])
@pytest.mark.parametrize(("dialect", "text", "cause"), CASES.values(), ids=CASES)
def test_a_failure_under_a_200_falls_back_for_its_cause(wire, dialect, text, cause, form):
    with_fallback(wire, dialect)
    if form == "byte by byte":
        body = text.encode()
        answer = Answer(200, {}, [bytes([byte]) for byte in body])
    else:
        body = gzip.compress(text.encode())
        answer = Answer(200, {"content-encoding": "gzip", "content-length": str(len(body))}, [body])

    assert ask(wire, dialect, answer) == (b"rescued" if cause else body)
    assert wire.rows("SELECT cause FROM cooldowns") == ([(cause,)] if cause else [])


def test_geminis_bare_error_after_content_moves_the_next_request(wire):
    with_fallback(wire, "gemini")
    chunks = [events(gemini(text="I will")).encode(), json.dumps(SPENT, indent=2).encode() + b"\n"]
    assert ask(wire, "gemini", Answer(200, {}, chunks)) == b"".join(chunks)
    assert wire.rows("SELECT cause FROM cooldowns") == [("quota",)]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[0] == "chat" and "data:" in case[1]])
def test_a_translated_targets_failure_is_read_alike(wire, name):
    _, text, cause = CASES[name]
    chat_target = {"model": "first", "dialect": "chat", "url": "https://gateway.test/v1"}
    targets = {"first": chat_target, "last": {"model": "last", "dialect": "anthropic"}}
    shifting(wire, targets=targets, fallback=[{"use": ["first", "last"]}])
    answers = [Answer(529, {}, [b"{}"]), Answer(200, {}, [text.encode()]), Answer(401, {}, [b"{}"])]
    url, request = REQUESTS["anthropic"]
    wire.exchange(url, {}, json.dumps(request | {"stream": True}).encode(), lambda *_: answers.pop(0))
    assert len(answers) == (0 if cause else 1)
