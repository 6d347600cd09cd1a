"""OpenAI Responses, over HTTP and WebSocket."""

from tests.double.dialects.responses_events import events
from tests.double.exchange import Block, Call, Refusal, Refused
from tests.double.wire import arguments_text, parsed_arguments, text_of, without

__all__ = ["count", "events", "read", "reply", "side_of", "type_of", "whole_request"]

CREATED = 1_790_000_000
ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "web_search_call": "ws",
    "apply_patch_call": "apc",
    "image_generation_call": "ig",
}


def type_of(item):
    return item.get("type") or ("message" if "role" in item else "item_reference")


def side_of(item):
    kind = type_of(item)
    if kind == "message":
        return "system" if item["role"] == "developer" else item["role"]
    return "assistant" if kind in {"reasoning", "program"} or kind.endswith("_call") else "user"


def whole_request(exchange):
    body, host = exchange.body, exchange.route.host
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    stored = exchange.memory.stored_items
    items = [stored.get((host, item["id"]), item) if type_of(item) == "item_reference" else item for item in items]
    if previous := body.get("previous_response_id"):
        held = (exchange.socket_histories or {}).get(previous) or exchange.memory.histories.get((host, previous))
        if held is None:
            message = f"Previous response with id '{previous}' not found."
            raise Refused(Refusal("R15", message, code="previous_response_not_found", param="previous_response_id"))
        signer, earlier = held
        items = (earlier if signer == exchange.signer else _without_reasoning(earlier)) + items
    return {**body, "input": items}


def _without_reasoning(items):
    """The client cannot remove held reasoning that this model can't read, so the server does (R9)."""
    return [without(item, "id") for item in items if type_of(item) != "reasoning"]


def _tools(tools, namespace=None):
    for tool in tools or []:
        if tool.get("type") == "namespace":
            yield from _tools(tool["tools"], tool["name"])
        else:
            yield Block("tools", "tool", {"namespace": namespace, **tool}, value=tool.get("name"))


def read(body):
    yield from _tools(body.get("tools"))
    if body.get("instructions"):
        yield Block("system", "text", body["instructions"], value=body["instructions"])
    for index, item in enumerate(body["input"]):
        kind, side = type_of(item), side_of(item)
        nulls = [key for key, value in item.items() if value is None]  # Codex echoes reasoning with `content: null`.
        wire = without(item, "id", "status", "internal_chat_message_metadata_passthrough", *nulls)
        if kind == "message":
            yield Block(side, "other", item["role"], index)
            for part in _parts(item["content"]):
                yield Block(
                    side, "text" if "text" in part else "other", part.get("text", part), index, part.get("text")
                )
        elif kind in {"additional_tools", "tool_search_output"}:
            yield from _tools(item.get("tools"))
        elif kind.endswith("_call"):
            args = parsed_arguments(item.get("arguments", item.get("input", item.get("action"))))
            yield Block(
                side, "call", wire, index, Call(item.get("call_id", item.get("id")), item.get("name", kind), args)
            )
        elif kind.endswith("_output"):
            output = item.get("output")
            yield Block(side, "result", {**wire, "output": _parts(output)}, index, text_of(output))
        else:
            yield Block(side, "reasoning" if kind == "reasoning" else "other", wire, index)


def _parts(content):
    if isinstance(content, list):
        return [without(part, "prompt_cache_breakpoint") for part in content]
    return [{"type": "input_text", "text": content}]


def count(exchange, tokens):
    return {"object": "response.input_tokens", "input_tokens": tokens}


def reply(exchange, say, usage):
    body, compacting = exchange.body, exchange.route.action == "compact"
    if compacting or any(type_of(item) == "compaction_trigger" for item in body["input"][-1:]):
        kept = [item for item in body["input"] if compacting and item.get("role") == "user"]
        sealed = exchange.mint.seal(exchange.backend)
        output = [*kept, {"id": exchange.mint.id("cmp_", 48), "type": "compaction", "encrypted_content": sealed}]
    else:
        output = [item | _own_id(exchange) for item in _output(exchange, say)]
    response = {
        "id": exchange.mint.id("resp_", 48),
        "object": "response.compaction" if compacting else "response",
        "created_at": CREATED,
        "status": "incomplete" if say.at_limit else "completed",
        "background": bool(body.get("background")),
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if say.at_limit else None,
        "model": exchange.model,
        "output": output,
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "previous_response_id": body.get("previous_response_id"),
        "store": body.get("store", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": 0},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt + usage.output,
        },
    }
    _remember(exchange, response)
    return response


def _own_id(exchange):
    """Where a host puts an id of its own in place of the model's."""
    if exchange.vendor == "copilot":  # Long, and good on one connection only (C17).
        return {"id": exchange.mint.seal(exchange.backend, bytes(260))}
    return {"id": exchange.mint.id("item_")} if "relay" in exchange.traits else {}


def _remember(exchange, response):
    memory, host, output = exchange.memory, exchange.route.host, response["output"]
    if output and type_of(output[0]) == "reasoning" and "encrypted_content" in output[0]:
        memory.reasoning_of.update({(host, item["id"]): output[0]["id"] for item in output[1:]})
    history = exchange.signer, exchange.body["input"] + output
    if exchange.socket_histories is not None:
        exchange.socket_histories[response["id"]] = history
    if response["store"] is not False:
        memory.histories[host, response["id"]] = history
        memory.stored_items.update({(host, item["id"]): item for item in output if "id" in item})


def _output(exchange, say):
    mint = exchange.mint
    in_the_clear = exchange.vendor in {"deepseek", "kimi", "mimo"}  # They demand it back, so they always give it.
    if say.thinking is not None or (in_the_clear and (say.text or say.calls)):
        item = {"id": mint.id("rs_", 48), "type": "reasoning", "summary": []}
        if in_the_clear:  # R9
            yield item | {"content": [{"type": "reasoning_text", "text": say.thinking or "Thinking."}]}
        else:
            summary = [{"type": "summary_text", "text": say.thinking}] if say.thinking else []
            yield item | {"summary": summary, "encrypted_content": mint.seal(exchange.signer)}
    for query in say.searches:
        yield {
            "id": mint.id("ws_", 48),
            "type": "web_search_call",
            "status": "completed",
            "action": {"type": "search", "query": query},
        }
    if say.text:
        part = {"type": "output_text", "annotations": [], "logprobs": [], "text": say.text}
        phase = "commentary" if say.calls else "final_answer"
        yield {
            "id": mint.id("msg_", 48),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "phase": phase,
            "content": [part],
        }
    for item in say.extras:
        yield {"id": mint.id(ID_PREFIXES.get(item["type"], "item") + "_", 48), **item}
    namespaces = {block.value: block.wire["namespace"] for block in exchange.blocks if block.kind == "tool"}
    for call in say.issue_calls(mint, "call_"):
        if isinstance(call.args, str):
            item = {"id": mint.id("ctc_", 48), "type": "custom_tool_call", "input": call.args}
        else:
            item = {"id": mint.id("fc_", 48), "type": "function_call", "arguments": arguments_text(call.args)}
        if namespaces.get(call.name) not in {None, "functions"}:
            item["namespace"] = namespaces[call.name]
        yield item | {"status": "completed", "call_id": call.id, "name": call.name}
