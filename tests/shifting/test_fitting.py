"""A request is fitted to its target: from the catalogue, and from the target's own errors."""

import json
import logging
import random

import pytest

from tests.double.exchange import Answer
from tests.shifting.cast import rule
from wireprune.shifting import histories
from wireprune.shifting.histories import Histories, Steps
from wireprune.shifting.images import NOTE

HOST = "https://gateway.test"
PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/asked:generateContent",
    "converse": "/model/asked/converse",
    "ollama": "/api/chat",
}
SAID = {"role": "assistant", "content": "Done."}
REPLIES = {
    "anthropic": {"id": "msg_1", "content": [{"type": "text", "text": "Done."}]},
    "chat": {"choices": [{"index": 0, "message": SAID, "finish_reason": "stop"}]},
    "responses": {"id": "resp_1", "status": "completed", "output": [SAID]},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}]},
    "converse": {
        "output": {"message": {"role": "assistant", "content": [{"text": "Done."}]}},
        "stopReason": "end_turn",
    },
    "ollama": {"message": SAID, "done": True},
}
PROMPT = {"role": "user", "content": "Go."}
BASES = {
    "anthropic": {"model": "asked", "max_tokens": 32000, "messages": [PROMPT]},
    "chat": {"model": "asked", "messages": [PROMPT]},
    "responses": {"model": "asked", "input": [PROMPT]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Go."}]}]},
    "converse": {"messages": [{"role": "user", "content": [{"text": "Go."}]}]},
    "ollama": {"model": "asked", "stream": False, "messages": [PROMPT]},
}


class Host:
    """The asked model is overloaded. The target gives `error` to any body that holds `refused`."""

    def __init__(self, wire, dialect, model="haiku", refused="\0", error="", status=400, speaks=None):
        self.wire, self.dialect, self.speaks, self.seen = wire, dialect, speaks or dialect, []
        self.refused, self.error, self.status = refused, error, status
        target = {"model": model, "dialect": self.speaks} | ({"url": f"{HOST}/other"} if speaks else {})
        wire.restart(shift={"targets": {"it": target}, "fallback": [{"from": "asked", "use": ["it"]}]})

    def ask(self, headers=None, **fields):
        self.seen.clear()
        body = json.dumps(BASES[self.dialect] | fields).encode()
        headers = {"x-api-key": "dummy", "user-agent": "sdk", **(headers or {})}
        return self.wire.exchange(HOST + PATHS[self.dialect], headers, body, self.answer).status_code

    def answer(self, _, url, headers, raw):
        body, kind = json.loads(raw), {"content-type": "application/json"}
        if body.get("model") == "asked" or "/asked" in url:
            return Answer(503, kind, [b"{}"])
        self.seen.append(body)
        self.headers = headers
        if self.refused in json.dumps([body, headers.get("anthropic-beta")]):
            return Answer(self.status, kind, [json.dumps({"error": {"message": self.error}}).encode()])
        return Answer(200, kind, [json.dumps(REPLIES[self.speaks]).encode()])


def thinking(**config):
    return {"generationConfig": {"thinkingConfig": config}}


def claude_on_bedrock(**fields):
    return {"inferenceConfig": {"maxTokens": 8000}, "additionalModelRequestFields": fields}


BUDGET, ADAPTIVE = {"type": "enabled", "budget_tokens": 2048}, {"type": "adaptive"}
FORMAT = {"type": "json_schema", "schema": {"type": "object"}}
LEARNT = [
    ("chat", {"stop": ["a"]}, "stop", "Argument not supported on this model: stop", {}),
    ("chat", {"verbosity": "low"}, "verbosity", "Unrecognized request argument supplied: verbosity", {}),
    ("chat", {"reasoning_effort": "high"}, "high", "`reasoning_effort` must be one of `none` or `default`", {}),
    ("chat", {"reasoning_effort": "high"}, "high", '"llama3" does not support thinking', {}),
    ("chat", {"reasoning": {"effort": "none"}}, "none", "Reasoning is mandatory for this endpoint.", {}),
    *(
        ("chat", {"reasoning_effort": "xhigh"}, "xhigh", error, {"reasoning_effort": "high"})
        for error in (
            'invalid think value: "xhigh" (must be "high", "medium", "low", true, or false)',
            'level "xhigh" not supported, valid levels: low, medium, high',
            "Unsupported value: 'xhigh' is not supported with this model. Supported values are: 'low' and 'high'.",
        )
    ),
    ("responses", {"include": ["reasoning.x"]}, "include", "Encrypted content is not supported with this model.", {}),
    (
        "anthropic",
        {"thinking": ADAPTIVE},
        "adaptive",
        "adaptive thinking is not supported on this model",
        {"thinking": {"type": "enabled", "budget_tokens": 31999}},
    ),
    (
        "anthropic",
        {"thinking": BUDGET, "output_config": {"effort": "low"}},
        "enabled",
        '"thinking.type.enabled" is not supported. Use "thinking.type.adaptive" and "output_config.effort".',
        {"thinking": ADAPTIVE, "output_config": {"effort": "low"}},
    ),
    (
        "anthropic",
        {"thinking": ADAPTIVE | {"display": "omitted"}},
        "display",
        "thinking.adaptive.display: Extra inputs are not permitted",
        {"thinking": ADAPTIVE},
    ),
    ("anthropic", {"speed": "fast"}, "speed", "'haiku' does not support the `speed` parameter.", {}),
    (
        "anthropic",
        {"output_config": {"effort": "low", "format": FORMAT}},
        "effort",
        "This model does not support the effort parameter.",
        {"output_config": {"format": FORMAT}},
    ),
    (
        "anthropic",
        {"output_config": {"effort": "xhigh"}},
        "xhigh",
        "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.",
        {"output_config": {"effort": "high"}},
    ),
    (
        "anthropic",
        {"thinking": BUDGET | {"budget_tokens": 31999}},
        "32000",
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022",
        {"max_tokens": 8192, "thinking": BUDGET | {"budget_tokens": 8191}},
    ),
    ("anthropic", {"temperature": 0.2}, "temperature", "`temperature` is deprecated for this model.", {}),
    (
        "anthropic",
        {"context_management": {"edits": []}},
        "context_m",
        "context_management: Extra inputs are not permitted",
        {},
    ),
    (
        "chat",
        {"max_tokens": 32000},
        "32000",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        {"max_tokens": 8192},
    ),
    ("chat", {"max_tokens": 32000}, "32000", "Range of max_tokens should be [1,16384]", {"max_tokens": 16384}),
    ("chat", {"max_tokens": 32000}, "32000", "`max_tokens` must be less than or equal to `8192`", {"max_tokens": 8192}),
    ("chat", {"max_tokens": 32000}, "32000", "max_tokens may be at most 16,384", {"max_tokens": 16384}),
    (
        "chat",
        {"max_tokens": 900},
        "max_tokens",
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        {"max_completion_tokens": 900},
    ),
    ("chat", {"reasoning_effort": "low"}, "effort", "property 'reasoning_effort' is unsupported", {}),
    (
        "chat",
        {"reasoning_effort": "none"},
        "none",
        "reasoning_effort: Input should be 'low', 'medium' or 'high'",
        {"reasoning_effort": "low"},
    ),
    (
        "chat",
        {"store": False, "seed": 1},
        "store",
        'Invalid JSON payload received. Unknown name "store": Cannot find field.',
        {"seed": 1},
    ),
    (
        "responses",
        {"reasoning": {"effort": "low", "summary": "auto"}},
        "summary",
        "Unsupported parameter: 'reasoning.summary' is not supported with this model.",
        {"reasoning": {"effort": "low"}},
    ),
    (
        "responses",
        {"text": {"verbosity": "low", "format": FORMAT}},
        "verbosity",
        "Unsupported value: 'low' is not supported with this model. text.verbosity",
        {"text": {"format": FORMAT}},
    ),
    (
        "gemini",
        thinking(thinkingLevel="MINIMAL"),
        "MINIMAL",
        "Thinking level MINIMAL is not supported for this model.",
        thinking(thinkingLevel="LOW"),
    ),
    (
        "gemini",
        thinking(thinkingLevel="HIGH", includeThoughts=True),
        "Level",
        "Thinking level is not supported for this model.",
        thinking(includeThoughts=True),
    ),
    (
        "gemini",
        thinking(thinkingBudget=32768),
        "32768",
        "The thinking budget 32768 is invalid. Please choose a value between 512 and 24576.",
        thinking(thinkingBudget=24576),
    ),
    (
        "gemini",
        thinking(thinkingBudget=0),
        "Budget",
        "Budget 0 is invalid. This model only works in thinking mode.",
        {},
    ),
    (
        "gemini",
        {"generationConfig": {"maxOutputTokens": 65536}},
        "65536",
        "Unable to submit request because it has a maxOutputTokens value of 65536 but the supported range is from 1 "
        "(inclusive) to 8193 (exclusive).",
        {"generationConfig": {"maxOutputTokens": 8192}},
    ),
    (
        "converse",
        {"inferenceConfig": {"maxTokens": 32000}},
        "32000",
        "The maximum tokens you requested exceeds the model limit of 4096.",
        {"inferenceConfig": {"maxTokens": 4096}},
    ),
    ("converse", {"inferenceConfig": {"topP": 0.5}}, "topP", "This model doesn't support the topP field.", {}),
    (
        "converse",
        claude_on_bedrock(thinking=ADAPTIVE),
        "adaptive",
        "adaptive thinking is not supported on this model",
        claude_on_bedrock(thinking={"type": "enabled", "budget_tokens": 7999}),
    ),
    ("ollama", {"think": True}, "think", '"haiku" does not support thinking', {}),
    (
        "chat",
        {"messages": [{"role": "developer", "content": "Be brief."}, PROMPT]},
        "developer",
        "messages[0].role: unknown variant `developer`, expected one of `system`, `user`",
        {"messages": [{"role": "system", "content": "Be brief."}, PROMPT]},
    ),
    (
        "responses",
        {"input": [{"role": "developer", "content": "Be brief."}, PROMPT]},
        "developer",
        "Unexpected message role.",
        {"input": [{"role": "system", "content": "Be brief."}, PROMPT]},
    ),
]
IMAGES = [
    (
        "anthropic",
        "messages",
        {"content": [{"type": "image", "source": {"type": "base64", "data": "PIXELS"}}]},
        400,
        "this model does not support image input",
    ),
    (
        "chat",
        "messages",
        {"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,PIXELS"}}]},
        404,
        "No endpoints found that support image input",
    ),
    (
        "chat",
        "messages",
        {"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,PIXELS"}}]},
        500,
        "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
    ),
    (
        "responses",
        "input",
        {"content": [{"type": "input_image", "image_url": "data:image/png;base64,PIXELS"}]},
        400,
        "haiku is not a multimodal model",
    ),
    (
        "gemini",
        "contents",
        {"parts": [{"inlineData": {"mimeType": "image/png", "data": "PIXELS"}}]},
        400,
        "Image input modality is not enabled for models/haiku",
    ),
    (
        "converse",
        "messages",
        {"content": [{"image": {"format": "png", "source": {"bytes": "PIXELS"}}}]},
        400,
        "This model doesn't support the image content block that you provided.",
    ),
    (
        "ollama",
        "messages",
        {"content": "Look.", "images": ["PIXELS"]},
        500,
        "this model is missing data required for image input",
    ),
]


def sent_for(dialect, fields, model="haiku"):
    return BASES[dialect] | fields | ({"model": model} if "model" in BASES[dialect] else {})


@pytest.mark.parametrize(("dialect", "given", "refused", "error", "fitted"), LEARNT)
def test_what_an_error_names_is_fitted_once_and_kept(wire, caplog, dialect, given, refused, error, fitted):
    host = Host(wire, dialect, refused=refused, error=error)
    assert host.ask(**given) == 200
    assert host.seen[1:] == [sent_for(dialect, fitted)]

    assert host.ask(**given) == 200
    assert host.seen == [sent_for(dialect, fitted)]
    assert caplog.text.count("so that haiku") == 1


def test_what_was_learnt_outlasts_a_restart(wire, tmp_path):
    wire.state = wire.settings["state"] = str(tmp_path / "kept")
    host = Host(wire, "chat", refused="seed", error="Unsupported parameter: 'seed'")
    host.ask(seed=1)
    wire.restart()
    assert (host.ask(seed=1), host.seen) == (200, [sent_for("chat", {})])


@pytest.mark.parametrize(("dialect", "key", "entry", "status", "error"), IMAGES)
def test_an_image_becomes_a_note(wire, dialect, key, entry, status, error):
    host = Host(wire, dialect, refused="PIXELS", error=error, status=status)
    assert host.ask(**{key: [{"role": "user", **entry}]}) == 200
    assert len(host.seen) == 2 and NOTE in json.dumps(host.seen[-1])


@pytest.mark.parametrize("error", ["This image format is not supported.", "Could not process image"])
def test_one_bad_image_does_not_blind_a_target(wire, error):
    host = Host(wire, "chat", refused="PIXELS", error=error)
    host.ask(messages=[{"role": "user", **IMAGES[1][2]}])
    assert NOTE not in json.dumps(host.seen) and wire.rows("SELECT * FROM fits") == []


@pytest.mark.parametrize(
    ("dialect", "given", "error"),
    [
        ("anthropic", {"output_config": {"format": FORMAT}}, "output_config: Extra inputs are not permitted"),
        ("anthropic", {"output_config": {"format": FORMAT, "effort": "low"}}, "output_config.format: not permitted"),
        ("chat", {"response_format": FORMAT}, "'response_format' is not supported with this model."),
        ("chat", {"tools": [{"type": "function", "function": {"name": "json_schema"}}]}, "`tools` is not supported"),
        ("responses", {"text": {"format": FORMAT}}, "Unsupported parameter: 'text.format'"),
        ("gemini", {"generationConfig": {"responseJsonSchema": FORMAT}}, "response_json_schema is not supported"),
    ],
)
def test_what_the_agent_depends_on_is_never_dropped(wire, dialect, given, error):
    host = Host(wire, dialect, refused="json_schema", error=error)
    assert host.ask(**given) == 503
    assert host.seen and all(body == sent_for(dialect, given) for body in host.seen)


def test_a_fit_that_was_not_answered_is_not_kept(wire):
    host = Host(wire, "chat", refused="Go.", error="Unsupported parameter: 'seed'")
    assert host.ask(seed=1) == 503
    assert "seed" not in host.seen[-1] and wire.rows("SELECT * FROM fits") == []


def test_a_refusal_that_depends_on_the_request_is_not_kept(wire):
    host = Host(wire, "anthropic", refused="budget", error="Thinking may not be enabled when tool_choice forces it.")
    assert host.ask(thinking=BUDGET) == 200
    assert wire.rows("SELECT * FROM fits") == []


def test_a_request_for_the_model_itself_is_never_fitted(wire):
    host = Host(wire, "chat", refused="seed", error="Unsupported parameter: 'seed'")
    host.ask(seed=1)
    assert host.ask(model="haiku", seed=1) == 400
    assert host.seen == [sent_for("chat", {"seed": 1})]


def test_a_translated_request_is_fitted_too(wire):
    host = Host(wire, "anthropic", refused="32000", error="max_tokens must be <= 8192", speaks="chat")
    assert (host.ask(), host.ask()) == (200, 200)
    assert [8192 in body.values() for body in host.seen] == [True]


def test_a_refused_beta_goes_alone(wire):
    error = "Unexpected value(s) `new-2026-01-01` for the `anthropic-beta` header."
    host = Host(wire, "anthropic", refused="new-2026", error=error)
    assert host.ask({"anthropic-beta": "old-2025-01-01,new-2026-01-01"}) == 200
    assert host.headers["anthropic-beta"] == "old-2025-01-01"


@pytest.mark.parametrize(
    ("dialect", "model", "given", "fitted"),
    [
        ("anthropic", "claude-opus-4-7", {"thinking": BUDGET, "speed": "fast"}, {"thinking": ADAPTIVE}),
        ("anthropic", "claude-opus-4-5", {"output_config": {"effort": "max"}}, {"output_config": {"effort": "high"}}),
        ("anthropic", "glm-5", {"output_config": {"format": FORMAT}}, {"output_config": {"format": FORMAT}}),
        ("responses", "gpt-5-mini", {"reasoning": {"effort": "none"}}, {"reasoning": {"effort": "minimal"}}),
        ("responses", "gpt-5.1", {"reasoning": {"effort": "minimal"}}, {"reasoning": {"effort": "low"}}),
        ("gemini", "gemini-2.5-pro", thinking(thinkingBudget=0), thinking(thinkingBudget=128)),
        (
            "converse",
            "us.anthropic.claude-sonnet-5",
            claude_on_bedrock(thinking=BUDGET),
            claude_on_bedrock(thinking=ADAPTIVE),
        ),
    ],
)
def test_a_known_model_is_fitted_at_once(wire, dialect, model, given, fitted):
    host = Host(wire, dialect, model)
    assert (host.ask(**given), host.seen) == (200, [sent_for(dialect, fitted, model)])


CHANGES = [
    {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "logs"}},
    {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "deploy"}}},
    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "delete"}},
]
CHANGED = {
    "tools": [{"name": "delete"}, {"name": "logs", "defer_loading": True}],
    "output_config": {"effort": "low", "format": FORMAT},
    "messages": [PROMPT, {"role": "system", "content": CHANGES, "output_config": {"effort": "xhigh"}}],
}


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "sonnet"])
def test_folding_keeps_what_a_system_message_does(wire, model):
    host = Host(wire, "anthropic", model, '"system"', "role 'system' is not supported on this model")
    assert host.ask(**CHANGED) == 200

    sent = host.seen[-1]
    assert sent["tools"] == [{"name": "logs"}, {"name": "deploy"}]
    assert sent["output_config"] == {"effort": "xhigh" if model == "sonnet" else "high", "format": FORMAT}
    assert "delete is no longer available" in json.dumps(sent["messages"])


def test_a_shift_of_the_last_release_keeps_its_bytes(wire, caplog):
    host = Host(wire, "anthropic", "claude-haiku-4-5")
    wire.restart(shift=wire.settings["shift"] | {"rules": [rule("true", "it")]})
    host.ask({"x-session-id": "s"}, tools=CHANGED["tools"])
    wire.runtime.gateway.store.map.database.run("UPDATE shifts SET adaptation = 'older'")
    with caplog.at_level(logging.WARNING):
        host.ask({"x-session-id": "s"}, **CHANGED)

    folded = {"tools": CHANGED["tools"], "messages": [{"role": "user", "content": [{"type": "text", "text": "Go."}]}]}
    assert host.seen == [sent_for("anthropic", folded, "claude-haiku-4-5")]
    assert "without their output schema" in caplog.text


def test_a_growing_history_is_read_only_at_its_end_and_fitted_as_a_cold_one(monkeypatch):
    chance, entries, warm, read = random.Random(1), [], Histories(), []
    steps = Steps("anthropic", "plain-2", bridges=True, notes_images=True)
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "x" * 900}]}
    kinds = [PROMPT, SAID, SAID, result, CHANGED["messages"][1], {"role": "user", **IMAGES[0][2]}]
    entries_from = histories.bodies.entries_from
    monkeypatch.setattr(histories, "_SEGMENT_BYTES", 2000)
    monkeypatch.setattr(
        histories.bodies, "entries_from", lambda raw, at: read.append(len(raw)) or entries_from(raw, at)
    )
    for _ in range(150):
        if chance.random() < 0.1:
            del entries[-chance.randrange(1, 6) :]
        entries += chance.choices(kinds, k=chance.randrange(4))
        history = memoryview(json.dumps(entries)[1:-1].encode())
        got, cold = warm.fit(history, steps), Histories().fit(history, steps)
        assert (b"".join(got.pieces), *got[1:]) == (b"".join(cold.pieces), *cold[1:])
        json.loads(b"[%s]" % b"".join(got.pieces))
    assert sum(read[::2]) < sum(read[1::2]) / 10


@pytest.mark.parametrize("steps", [Steps("anthropic", "plain-2"), Steps("anthropic", bridges=True, notes_images=True)])
def test_a_history_of_many_short_turns_is_checked_in_few_segments_and_fitted_as_a_cold_one(monkeypatch, steps):
    chance, entries, warm, checked = random.Random(2), [], Histories(), []
    kinds = [PROMPT] * 20 + [SAID, CHANGED["messages"][1], {"role": "user", **IMAGES[0][2]}]
    is_in = histories.ByteDigest.is_in
    monkeypatch.setattr(histories, "_COARSE_BYTES", 2000)
    monkeypatch.setattr(histories.ByteDigest, "is_in", lambda *given: checked.append(1) or is_in(*given))
    for _ in range(200):
        if chance.random() < 0.02:  # a rewind, which may end inside a joined segment
            del entries[-chance.randrange(1, 30) :]
        entries += chance.choice(kinds), SAID
        history = memoryview(json.dumps(entries, separators=(",", ":"))[1:-1].encode())
        checked.clear()
        got, cold = warm.fit(history, steps), Histories().fit(history, steps)
        assert (b"".join(got.pieces), *got[1:]) == (b"".join(cold.pieces), *cold[1:])
    assert 0 < len(checked) <= len(history) / 2000 + 10
