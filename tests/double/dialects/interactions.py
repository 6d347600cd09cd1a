"""Gemini's Interactions API (G19): a flat list of steps, sent whole or added to one that the server holds."""

from tests.double.exchange import Block, Call, Refusal, Refused
from tests.double.wire import arguments_text, halves, text_of, without

CONTENT_TYPES = {"text", "image", "audio", "video", "document"}
SIDES = {"user_input": "user", "function_result": "user", "system_input": "system"}
PLACEHOLDER_THOUGHT = {"type": "thought", "signature": "skip_thought_signature_validator"}


def side_of(step):
    return SIDES.get(step["type"], "assistant")


def whole_request(exchange):
    body = exchange.body
    steps = _as_steps(body.get("input") or [])
    if previous := body.get("previous_interaction_id"):
        if (exchange.route.host, previous) not in exchange.memory.histories:
            raise Refused(Refusal("G19", "Requested entity was not found.", 404))
        signer, held = exchange.memory.histories[exchange.route.host, previous]
        if signer != exchange.signer:  # The client cannot mend held thoughts that this model can't read.
            held = [PLACEHOLDER_THOUGHT if step["type"] == "thought" else without(step, "signature") for step in held]
        steps = held + steps
    return {**body, "input": steps}


def _as_steps(given):
    if isinstance(given, str):
        given = {"type": "text", "text": given}
    items = [given] if isinstance(given, dict) else given
    return [{"type": "user_input", "content": items}] if items and items[0]["type"] in CONTENT_TYPES else items


def read(body):
    for tool in body.get("tools") or []:
        yield Block("tools", "tool", tool, value=tool.get("name"))
    if body.get("system_instruction"):
        yield Block("system", "text", body["system_instruction"], value=body["system_instruction"])
    for index, step in enumerate(body["input"]):
        kind, side = step["type"], side_of(step)
        if kind in {"user_input", "model_output"}:
            for part in step.get("content") or []:
                yield Block(side, "text" if part["type"] == "text" else "other", part, index, part.get("text"))
        elif kind.endswith("_call"):
            yield Block(side, "call", step, index, Call(step["id"], step.get("name", kind), step.get("arguments", {})))
        elif kind == "function_result":
            yield Block(side, "result", step, index, text_of(step["result"]))
        else:
            yield Block(side, "reasoning" if kind == "thought" else "other", step, index)


def reply(exchange, say, usage):
    interaction = {
        "id": exchange.mint.id("v1_", 48),
        "object": "interaction",
        "model": exchange.model,
        "status": "requires_action" if say.calls else "completed",
        "created": "2026-12-01T00:00:00Z",
        "updated": "2026-12-01T00:00:00Z",
        "steps": list(_steps(exchange, say)),
        "usage": {
            "total_input_tokens": usage.prompt,
            "total_cached_tokens": usage.cache_read,
            "total_output_tokens": usage.output,
            "total_thought_tokens": 0,
            "total_tokens": usage.prompt + usage.output,
        },
    }
    if exchange.body.get("store") is not False:
        history = exchange.body["input"] + interaction["steps"]
        exchange.memory.histories[exchange.route.host, interaction["id"]] = exchange.signer, history
    return interaction


def _steps(exchange, say):
    mint = exchange.mint
    summary = {"summary": [{"type": "text", "text": say.thinking}]} if say.thinking else {}
    yield {"type": "thought", "signature": mint.seal(exchange.signer), **summary}
    for query in say.searches:
        call_id, found = mint.id("", 8), [{"search_suggestions": f"About {query}"}]
        call = {"type": "google_search_call", "id": call_id, "arguments": {"queries": [query]}}
        result = {"type": "google_search_result", "call_id": call_id, "result": found}
        yield from ({**step, "signature": mint.seal(exchange.signer)} for step in (call, result))
    if content := [*([{"type": "text", "text": say.text}] if say.text else []), *say.extras]:
        yield {"type": "model_output", "content": content}
    for call in say.issue_calls(mint, "", 8):
        yield {"type": "function_call", "id": call.id, "name": call.name, "arguments": call.args}


def events(exchange, interaction):
    opening = {**without(interaction, "steps", "usage"), "status": "in_progress"}
    named = [
        ("interaction.created", {"interaction": opening}),
        ("interaction.status_update", {"interaction_id": interaction["id"], "status": "in_progress"}),
    ]
    for index, step in enumerate(interaction["steps"]):
        start, deltas = _start_and_deltas(step)
        named.append(("step.start", {"index": index, "step": start}))
        named += [("step.delta", {"index": index, "delta": delta}) for delta in deltas]
        named.append(("step.stop", {"index": index}))
    named.append(("interaction.completed", {"interaction": without(interaction, "steps")}))
    return [{**fields, "event_id": str(number), "event_type": name} for number, (name, fields) in enumerate(named)]


def _start_and_deltas(step):
    kind = step["type"]
    if kind == "thought":
        summary = [{"type": "thought_summary", "content": piece} for piece in _pieces(step.get("summary", []))]
        return {"type": kind}, [*summary, {"type": "thought_signature", "signature": step["signature"]}]
    if kind == "model_output":
        return {"type": kind}, list(_pieces(step["content"]))
    if kind == "function_call":
        pieces = halves(arguments_text(step["arguments"]))
        return {**step, "arguments": {}}, [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
    start = {**without(step, "arguments", "result"), "signature": ""}
    return start, [without(step, "id", "call_id")]


def _pieces(content):
    for part in content:
        yield from ({**part, "text": piece} for piece in halves(part["text"])) if "text" in part else [part]
