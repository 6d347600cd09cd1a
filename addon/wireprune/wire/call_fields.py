"""Where each dialect keeps a call's id, name and arguments, so that one can change while all else stays."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from wireprune.model.history import Part
from wireprune.support import jsonio
from wireprune.support.jsonio import Json


class CallFields(NamedTuple):
    id: str
    arguments: str
    result_id: str
    result: Callable[[Part, str], Json]  # a result for a call, with this text
    types: tuple[str | None, ...]  # of the calls that the agent answers, and that have these fields
    holders: tuple[str, ...] = ()  # keys of an inner object that has the name and arguments
    result_holders: tuple[str, ...] = ()
    id_is_inner: bool = False
    arguments_are_text: bool = False
    needs_arguments: bool = True
    results_are_entries: bool = True  # and not blocks of a user's entry

    def covers(self, call: Part) -> bool:
        return not call.server_side and call.node.get("type") in self.types

    def name_of(self, call: Part) -> str:
        """As it stands on the wire. A dialect may read a call that has none under its type."""
        return jsonio.string(_inner(call.node, self.holders), "name")

    def arguments_of(self, call: Part) -> Any:
        """As they stand on the wire."""
        return _inner(call.node, self.holders).get(self.arguments)

    def has_sound_arguments(self, call: Part) -> bool:
        if "custom" in call.node.get("type", ""):  # its input is free text
            return True
        given = self.arguments_of(call)
        if given is None:
            return not self.needs_arguments
        if isinstance(given, str):
            return self.arguments_are_text and isinstance(call.arguments, dict) and not has_bare_constant(given)
        return not self.arguments_are_text and isinstance(call.arguments, dict)

    def with_arguments(self, call: Part, arguments: Json) -> Part:
        value = jsonio.dumps(arguments).decode() if self.arguments_are_text else arguments
        return replace(call, arguments=arguments, node=_with(call.node, self.holders, self.arguments, value))

    def with_name(self, call: Part, name: str) -> Part:
        return replace(call, name=name, node=_with(call.node, self.holders, "name", name))

    def with_id(self, call: Part, id_: str) -> Part:
        return replace(call, id=id_, node=_with(call.node, self.holders if self.id_is_inner else (), self.id, id_))

    def without_blanks(self, result: Part, filler: str) -> Part:
        """The same result, unless it has a blank block, or lacks the content that it must have."""
        content = _inner(result.node, self.result_holders).get("content", ...)
        if isinstance(content, list) and any(map(_is_blank_block, content)):
            content = [block for block in content if not _is_blank_block(block)] or [{**content[0], "text": filler}]
        elif content is None or (result.failed and content == ""):
            content = filler
        else:
            return result
        return replace(result, node=_with(result.node, self.result_holders, "content", content))

    def following(self, result: Part, old: Part, new: Part) -> Part:
        """A result whose call has changed from `old` to `new`."""
        node = result.node
        if new.id != old.id:
            node = _with(node, self.result_holders, self.result_id, new.id)
        for key in ("name", "tool_name") if new.name != old.name else ():
            if key in _inner(node, self.result_holders):
                node = _with(node, self.result_holders, key, new.name)
        return result if node is result.node else replace(result, node=node)


def has_bare_constant(arguments: str) -> bool:
    """Whether JSON text holds NaN or Infinity. Python's parser takes those, and a provider's may not."""
    found: list[str] = []
    with suppress(ValueError, RecursionError):
        if "NaN" in arguments or "Infinity" in arguments:
            json.loads(arguments, parse_constant=found.append)
    return bool(found)


def _is_blank_block(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(text := block.get("text"), str) and not text.strip()


def _inner(node: Json, holders: tuple[str, ...]) -> Json:
    return jsonio.child(node, *holders) or node


def _with(node: Json, holders: tuple[str, ...], key: str, value: Any) -> Json:
    holder = next((holder for holder in holders if isinstance(node.get(holder), dict)), None)
    return {**node, holder: {**node[holder], key: value}} if holder else {**node, key: value}


def _anthropic_result(call: Part, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call.id, "content": text}


def _chat_result(call: Part, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call.id, "content": text}


def _responses_result(call: Part, text: str) -> Json:
    return {"type": f"{call.node['type']}_output", "call_id": call.id, "output": text}


def _gemini_result(call: Part, text: str) -> Json:
    return {"functionResponse": ({"id": call.id} if call.id else {}) | {"name": call.name, "response": {"error": text}}}


def _interactions_result(call: Part, text: str) -> Json:
    return {"type": "function_result", "call_id": call.id, "name": call.name, "result": text}


def _converse_result(call: Part, text: str) -> Json:
    return {"toolResult": {"toolUseId": call.id, "content": [{"text": text}]}}


def _ollama_result(call: Part, text: str) -> Json:
    return {"role": "tool", "content": text, "tool_name": call.name} | ({"tool_call_id": call.id} if call.id else {})


CALL_FIELDS = {
    "anthropic": CallFields("id", "input", "tool_use_id", _anthropic_result, ("tool_use",), results_are_entries=False),
    "chat": CallFields(
        *("id", "arguments", "tool_call_id", _chat_result, ("function", "custom", None)),
        holders=("function", "custom"),
        arguments_are_text=True,
    ),
    "responses": CallFields(
        *("call_id", "arguments", "call_id", _responses_result, ("function_call", "custom_tool_call")),
        arguments_are_text=True,
    ),
    "gemini": CallFields(
        *("id", "args", "id", _gemini_result, (None,)),
        holders=("functionCall", "function_call"),
        result_holders=("functionResponse", "function_response"),
        id_is_inner=True,
        needs_arguments=False,
        results_are_entries=False,
    ),
    "interactions": CallFields("id", "arguments", "call_id", _interactions_result, ("function_call",)),
    "converse": CallFields(
        *("toolUseId", "input", "toolUseId", _converse_result, (None,)),
        holders=("toolUse",),
        result_holders=("toolResult",),
        id_is_inner=True,
        results_are_entries=False,
    ),
    "ollama": CallFields(
        *("id", "arguments", "tool_call_id", _ollama_result, ("function", None)),
        holders=("function",),
        needs_arguments=False,
    ),
}
