"""Each case takes a conversation that the double accepts, breaks it in one way, and names the rule that must fire."""

import base64
import json
import random

import pytest

from tests.double import Provider
from tests.simulated import LOOKALIKES, TARGETS, Agent

MARKER = {"type": "ephemeral"}
USER = {"role": "user", "content": "more"}
TEXT = {"type": "text", "text": "more"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
CITING = {**TEXT, "citations": [{"type": "char_location", "document_index": 0}]}
SVG = "data:image/svg+xml;base64,PHN2Zy8+"
PNG = "data:image/png;base64,iVBORw0KGgo="
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
INLINE = {"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo="}}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "text"}}
CITED = {**DOCUMENT, "citations": {"enabled": True}}
CACHE_POINT = {"cachePoint": {"type": "default"}}
CLIP = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
SEALED = {"type": "encrypted_content", "encrypted_content": "gAAAAAB"}
DELETE = object()

# Every history is: prompt, turn (thinking, text, call), result, turn (thinking, call), result, answer, prompt.
# An edit is a path into the body and a new value. A last step of "+N" inserts at N.
CASES = [
    ("opus", "A9", "messages.2.content.+0", TEXT),
    ("opus", "A9", "messages.1.content.2", DELETE),
    ("opus", "A10", "messages.1.content.2.id", "functions.read:0"),
    ("opus", "A10", "messages.5.content.+9", {**SEARCH, "id": "call_1"}),
    ("opus", "A11", "messages.5.content.+9", SEARCH),
    ("opus", "A12", "messages.2.content.0.status", "running"),
    ("opus", "A13", "messages.+5", [{"role": "system", "content": "note"}, USER]),
    ("opus", "A13", "messages.+6", {"role": "system", "content": "note"}),
    ("opus", "A14", "messages.6", DELETE),
    ("opus", "A15", "messages.6.content.0.text", " "),
    ("opus", "A15", "messages.6.content", []),
    ("opus", "A16", "messages.6.content.0", CITING),
    ("opus", "A17", "messages.5.content.1", CITING),
    ("opus", "A18", "messages.2.content.0.content", [{"type": "tool_reference", "tool_name": "absent"}]),
    ("opus", "A20", "messages.2.content.0.content", "trimmed"),
    ("opus", "A20", "system", "Another prompt."),
    ("opus", "A22", "messages.3.content.0", DELETE),
    ("opus", "A25", "model", "claude-sonnet-5-6"),
    ("opus", "A25", "messages.1.content.0.thinking", "edited"),
    ("opus", "A25", "messages.1.content.0.signature", DELETE),
    ("opus", "A26", "thinking.block_binding", {"prefix_mismatch_behavior": "drop_block"}),
    ("opus", "A33", "thread", {"type": "continue", "previous_message_id": "msg_unknown"}),
    ("opus", "A36", "messages.6.content", [{**TEXT, "cache_control": MARKER}] * 5),
    ("claude-invoke", "A36", "cache_control", MARKER),
    ("opus", "malformed", "messages", 7),
    ("opus", None, "messages.1.content.0", DELETE),
    ("opus", None, "messages.5.content.0", DELETE),
    ("opus", None, "messages.0.content", "go"),
    ("opus", None, "messages.2.content.0.cache_control", MARKER),
    ("gpt-chat", "C5", "messages.3", DELETE),
    ("gpt-chat", "C5", "messages.2.tool_calls", DELETE),
    ("gpt-chat", "C6", "messages.6.content", None),
    ("gpt-chat", "C9", "messages.2.tool_calls.0.id", "x" * 41),
    ("mistral", "C12", "messages.+4", USER),
    ("mistral", "C12", "messages.2.tool_calls.0.id", "toolu_1"),
    ("mistral", "C12", "messages.6.reasoning_content", "hmm"),
    ("deepseek", "C13", "messages.6.reasoning_content", DELETE),
    ("kimi", "C14", "messages.2.reasoning_content", DELETE),
    ("kimi", "C14", "messages.2.reasoning_content", ""),
    ("kimi", None, "messages.2.reasoning_content", " "),
    ("kimi", None, "messages.6.reasoning_content", ""),
    ("mimo", "mimo-reasoning", "messages.6.reasoning_content", DELETE),
    ("deepseek-anthropic", "C13", "messages.5.content.0", DELETE),
    ("deepseek-anthropic", "C13", "messages.1.content.0.thinking", ""),
    ("deepseek-anthropic", None, "messages.1.content.0", {"type": "thinking", "thinking": ".", "signature": ""}),
    ("deepseek-anthropic", None, "messages.2.content.0.content", "trimmed"),
    ("deepseek-anthropic", "lookalike", "messages.+7", {"role": "system", "content": "note"}),
    ("deepseek-responses", "C13", "input.8", DELETE),
    ("kimi-anthropic", "C14", "messages.3.content.0", DELETE),
    ("kimi-anthropic", None, "messages.5.content.0", DELETE),
    ("zai-anthropic", "lookalike", "messages.1.content.0", {"type": "redacted_thinking", "data": "c2VhbA=="}),
    ("zai-anthropic", None, "messages.1.content.0", DELETE),
    ("groq", "C15", "messages.6.reasoning_content", ""),
    ("openrouter", "C16", "model", "google/gemini-3.8-flash"),
    ("gpt-chat", "C19", "messages.+1", USER),
    ("ollama", "C19", "messages.+1", USER),
    ("gemini-chat", "G17", "model", "gemini-3.8-flash"),
    ("gpt", "R5", "input.4", DELETE),
    ("gpt", "R5", "input.4.type", "custom_tool_call_output"),
    ("gpt", "R7", "input.9", DELETE),
    ("gpt", "R8", "input.8", DELETE),
    ("gpt", "R9", "model", "gpt-other"),
    ("gpt", "R9", "input.1.content", [{"type": "reasoning_text", "text": "hmm"}]),
    ("gpt", "R10", "input.3.id", "call_1"),
    ("gpt", "R10", "input.1.encrypted_content", DELETE),
    ("gpt", "R11", "input.+0", {"type": "compaction", "encrypted_content": "gAAAAAB"}),
    ("gpt", "R12", "input.0.content.0.type", "output_text"),
    ("gpt", "R15", "previous_response_id", "resp_unknown"),
    ("gemini", "G10", "contents.2.parts", [{"text": "narration"}]),
    ("gemini", "G11", "contents.5", DELETE),
    ("gemini", "G11", "contents.5.parts", []),
    ("gemini", "G12", "contents.6", DELETE),
    ("gemini", "G13", "contents.0.parts.0.marker", True),
    ("gemini", "G17", "contents.1.parts.2.thoughtSignature", "c2lnbmF0dXJl"),
    ("gemini", "G17", "contents.1.parts.2.thoughtSignature", "not base64!"),
    ("gemini", None, "contents.1.parts.2.thoughtSignature", DELETE),
    ("converse", "B7", "messages.5", DELETE),
    ("converse", "B7", "messages.2.content.+0", {"text": "narration"}),
    ("converse", "B8", "messages.5.content.1", DELETE),
    ("converse", "B8", "messages.6.content.0.text", ""),
    ("converse", "B9", "toolConfig", DELETE),
    ("llama", "B10", "messages.2.content.+1", {"text": "narration"}),
    ("converse", "B11", "messages.6.content", [{"image": {}}] * 21),
    ("converse", "A20", "messages.0.content.0.text", "edited"),
    ("converse", "cache-point", "messages.6.content.+1", [{"document": {"format": "csv"}}, CACHE_POINT]),
    ("converse", None, "messages.6.content.+1", [{"document": {"format": "pdf"}}, CACHE_POINT]),
    ("gemini", "image-signature", "contents.5.parts.+9", INLINE),
    ("gemini", None, "contents.5.parts.+9", {**INLINE, "thoughtSignature": "skip_thought_signature_validator"}),
    ("gemini", None, "contents.6.parts.+9", INLINE),
    ("gemini", "image-format", "contents.6.parts.+9", {"inlineData": {"mimeType": "image/svg+xml", "data": ""}}),
    ("gpt", "image-format", "input.0.content.+1", {"type": "input_image", "image_url": SVG}),
    ("gpt", None, "input.0.content.+1", {"type": "input_image", "image_url": PNG}),
    ("gpt-chat", "image-format", "messages.7.content", [{"type": "image_url", "image_url": {"url": SVG}}]),
    ("converse", "image-format", "messages.6.content.+1", {"image": {"format": "svg"}}),
    ("opus", None, "messages.6.content.+1", PICTURE),
    ("deepseek", "text-only", "messages.3.content", [{"type": "image_url", "image_url": {"url": PNG}}]),
    ("deepseek-anthropic", "text-only", "messages.2.content.0.content", [PICTURE]),
    ("deepseek-responses", "text-only", "input.4.output", [{"type": "input_image", "image_url": PNG}]),
    ("opus", "citations", "messages.6.content.+0", [CITED, DOCUMENT]),
    ("opus", None, "messages.6.content.+0", [CITED, CITED]),
    ("gpt", "base64-prose", "input.0.content.0.text", f"It gave {CLIP}"),
    ("gpt", None, "input.4.output", [{"type": "input_audio", "audio_url": f"data:audio/wav;base64,{CLIP}"}]),
    ("gpt", "encrypted-part", "input.+10", {"type": "agent_message", "content": [SEALED]}),
    ("gpt", "R11", "input.+0", {"type": "compaction_summary", "encrypted_content": "gAAAAAB"}),
    ("gpt", "R11", "input.+0", {"type": "context_compaction", "encrypted_content": "gAAAAAB"}),
    ("gpt", "background", "background", True),
]


def edit(body, path, value):
    *parents, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    for step in parents:
        body = body[step]
    if value is DELETE:
        del body[last]
    elif str(last).startswith("+"):
        body[int(last) : int(last)] = value if isinstance(value, list) else [value]
    else:
        body[last] = value


def rule_broken(provider, request, *change):
    url, headers, sent = request
    body = json.loads(sent)
    if change:
        edit(body, *change)
    provider.handle("POST", url, headers, json.dumps(body).encode())
    refusal = provider.ledger[-1].refusal
    return refusal and refusal.rule


def next_request(provider, target):
    agent = Agent(provider.send)
    agent.run(target, "go")
    agent.prompt("more")
    return agent.request(target)


@pytest.mark.parametrize(
    ("name", "rule", "path", "value"), CASES, ids=[f"{name}-{rule}-{path}" for name, rule, path, _ in CASES]
)
def test_rule(provider, name, rule, path, value):
    if rule == "C19":
        provider.strict_template_hosts = {"api.openai.com", "ollama.test"}
    request = next_request(provider, (TARGETS | LOOKALIKES)[name])

    assert rule_broken(provider, request) is None
    assert rule_broken(provider, request, path, value) == rule


@pytest.mark.parametrize(("name", "rule"), [("opus", "A25"), ("gpt", "R9"), ("gemini", "G17"), ("openrouter", "C16")])
def test_seals_belong_to_one_account_unless_the_rule_is_waived(provider, name, rule):
    request = next_request(provider, TARGETS[name])
    provider.account = "second-account"
    assert rule_broken(provider, request) == rule

    provider.waived_rules.add(rule)
    assert rule_broken(provider, request) is None


def test_a_call_in_geminis_open_turn_needs_a_signature(provider):
    agent = Agent(provider.send)
    agent.run(TARGETS["gemini"], "go", max_steps=1)
    request, path = agent.request(TARGETS["gemini"]), "contents.1.parts.2.thoughtSignature"

    assert rule_broken(provider, request, path, DELETE) == "G14"
    assert rule_broken(provider, request, path, "skip_thought_signature_validator") is None


def test_the_cache_is_read_up_to_the_first_changed_block():
    provider = Provider(keep_bodies=False)
    request = next_request(provider, TARGETS["gpt-chat"])
    rule_broken(provider, request, "messages.3.content", "trimmed")
    first, second, *_, edited = provider.ledger

    assert first.usage.prompt < edited.usage.cache_read < second.usage.prompt
    assert (edited.raw, edited.body) == (None, None)
