"""Gemini's Interactions API, also on Vertex. Each step of `input` is an entry."""

from collections import defaultdict

from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.model.requests import Usage
from wireprune.support.jsonio import Json, child, children, dumps, number, objects, string, without
from wireprune.wire import readable
from wireprune.wire.dialects.base import (
    ANY_NAME,
    CallNames,
    CallNaming,
    Content,
    Dialect,
    ReplyBuilder,
    RequestFields,
    parse_arguments,
    result_part,
    structured,
)
from wireprune.wire.dialects.gemini import NO_SIGNATURE
from wireprune.wire.readable import describe

_ROLES = {"user_input": Role.USER, "model_output": Role.ASSISTANT}
_KINDS = {"text": Kind.TEXT, "image": Kind.IMAGE, "audio": Kind.CLIP, "video": Kind.CLIP, "document": Kind.DOCUMENT}
_IMAGE_FORMATS = ("png", "jpeg", "webp", "heic", "heif", "gif", "bmp", "tiff")
_ECHOED = ("user_input", "system_input", "function_result")  # a reply can list these before the model's own steps
_UNDER_WAY = ("queued", "in_progress")


def _is_output(step: Json) -> bool:
    if step.get("type") == "model_output":
        return any(part.get("text") != "" for part in objects(step, "content"))
    return step.get("type") not in _ECHOED


class InteractionsReply(ReplyBuilder):
    urgent_words = (b"step.stop", b'"interaction')

    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[int, Json] = {}
        self._text: defaultdict[int, list[str]] = defaultdict(list)
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)

    def is_content(self, event: Json) -> bool:
        if event.get("event_type") == "step.delta":
            return child(event, "delta").get("text") != ""
        steps = [child(event, "step")] if "step" in event else objects(child(event, "interaction") or event, "steps")
        return any(map(_is_output, steps))

    def take(self, event: Json) -> None:
        index = number(event, "index")
        match event.get("event_type"):
            case "step.start":
                self._steps[index] = child(event, "step")
            case "step.delta":
                self._take_delta(index, child(event, "delta"))
            case "step.stop" if string(self._steps.get(index, {}), "type").endswith("_call"):
                self.end_call(index)
            case "interaction.created" | "interaction.completed":
                self._take_interaction(child(event, "interaction"))
            case "error":
                self.error = event
            case None if "status" in event:
                self._take_interaction(event)
                if event["status"] in _UNDER_WAY:
                    self.defer()

    def _take_delta(self, index: int, delta: Json) -> None:
        match string(delta, "type"):
            case "text":
                self._text[index].append(string(delta, "text"))
            case "arguments_delta":
                self._arguments[index].append(string(delta, "arguments"))
            case kind if index in self._steps and (kind == "thought_signature" or kind.endswith(("_call", "_result"))):
                self._steps[index] = self._steps[index] | without(delta, "type")

    def _take_interaction(self, interaction: Json) -> None:
        self.id = string(interaction, "id") or self.id
        self.raw_usage = child(interaction, "usage") or self.raw_usage
        if steps := children(interaction, "steps"):
            start = max((index + 1 for index, step in enumerate(steps) if step.get("type") in _ECHOED), default=0)
            self._steps = dict(enumerate(steps[start:]))
            self._text.clear()
            self._arguments.clear()
        status = string(interaction, "status")
        if status == "failed":
            self.error = self.error or interaction.get("errors") or status
        elif status and status not in _UNDER_WAY:
            self.finish(status)

    def usage(self) -> Usage:
        counts = self.raw_usage
        prompt = number(counts, "total_input_tokens") + number(counts, "total_tool_use_tokens")
        output = number(counts, "total_output_tokens") + number(counts, "total_thought_tokens")
        return Usage.from_total(prompt, number(counts, "total_cached_tokens"), 0, output)

    def entries(self) -> list[Json]:
        return [self._whole(index, step) for index, step in self._steps.items()]

    def call_entry(self, place: int) -> Json:
        return self._whole(place, self._steps.get(place, {}))

    def _whole(self, index: int, step: Json) -> Json:
        if text := "".join(self._text.get(index, ())):
            return {**step, "content": [*children(step, "content"), {"type": "text", "text": text}]}
        if arguments := "".join(self._arguments.get(index, ())):
            return {**step, "arguments": parse_arguments(arguments)}
        return step


class Interactions(Dialect):
    history_paths = (("input",),)
    output_limits = (("generation_config", "max_output_tokens"),)
    reply = InteractionsReply
    merges_neighbours = False  # a step holds one kind of thing, and any may follow its like
    call_names = CallNames(ANY_NAME, 128)

    def read_fields(self, fields: Json) -> RequestFields:
        previous = string(fields, "previous_interaction_id")
        return RequestFields(
            model=string(fields, "model", "agent").removeprefix("models/"),
            preamble=(fields.get("tools"), fields.get("system_instruction")),
            prompt=string(fields, "input") or string(child(fields, "input"), "text"),
            is_delta=bool(previous or string(fields, "cached_content")),
            previous_reply=previous,
        )

    def error_event(self, error: Json) -> Json:
        return {"event_type": "error", "error": error}

    def read(self, node: Json) -> Entry:
        kind = string(node, "type")
        if kind in _ROLES:
            return Entry(_ROLES[kind], [_content(block) for block in children(node, "content")], node)
        if kind in _KINDS:  # a single prompt can be given as content, with no step around it
            return Entry(Role.USER, [_content(node)], node)
        if kind == "thought":
            return Entry(Role.ASSISTANT, [Part(Kind.REASONING, node, signatures=(string(node, "signature"),))], node)
        if kind == "function_result":
            return Entry(Role.TOOL, [_result(node, server_side=False)], node)
        if kind.endswith("_result"):
            return Entry(Role.ASSISTANT, [_signed(_result(node, server_side=True))], node)
        if kind.endswith("_call"):
            return Entry(Role.ASSISTANT, [_signed(_call(node, kind))], node)
        return Entry(Role.SYSTEM, [Part(Kind.OTHER, node, name=kind)], node)

    def write(self, entry: Entry, reasoning_field: ReasoningField | None) -> Json:
        step = entry.node or {"type": "model_output" if entry.role is Role.ASSISTANT else "user_input"}
        blocks: list[Json] = [part.node or {"type": "text", "text": part.text} for part in entry.parts]
        return {**step, "content": blocks} if step["type"] in _ROLES else blocks[0]

    def rewrite_call(self, call: Part, repair: CallNaming) -> Json:
        return {"type": "function_call", "id": repair.id, "name": repair.name, "arguments": call.arguments or {}}

    def rewrite_result(self, result: Part, repair: CallNaming, content: Content | None) -> Json:
        step: Json = result.node | {"call_id": repair.id, "name": repair.name}
        if content:
            text = [{"type": "text", "text": content.text}] if content.text else []
            tools = result.survivor["added_tools"] if result.survivor else []
            step["result"] = [*text, *(part.node for part in content.media), *tools]
        return step

    def stand_in_reasoning(self, entry: Entry) -> Entry | None:
        """A turn that holds a call or an image must open with a signed thought."""
        if not any(part.kind in (Kind.CALL, Kind.IMAGE) for part in entry.parts):
            return None
        step = {"type": "thought", "signature": NO_SIGNATURE}
        return Entry(Role.ASSISTANT, [Part(Kind.REASONING, step)], step, dumps(step))

    def attachment(self, part: Part, format_: Format) -> Part | None:
        image_format = string(part.node, "mime_type").removeprefix("image/") if part.kind is Kind.IMAGE else ""
        return part if not image_format or image_format in _IMAGE_FORMATS else None


def _content(block: Json) -> Part:
    return Part(_KINDS.get(string(block, "type"), Kind.OTHER), block, string(block, "text"))


def _signed(part: Part) -> Part:
    if signature := string(part.node, "signature"):
        part.signatures, part.bare = (signature,), without(part.node, "signature")
    return part


def _call(node: Json, kind: str) -> Part:
    name, server_side = string(node, "name") or kind.removesuffix("_call"), kind != "function_call"
    arguments = node.get("arguments")
    return Part(Kind.CALL, node, id=string(node, "id"), name=name, arguments=arguments, server_side=server_side)


def _result(node: Json, *, server_side: bool) -> Part:
    value, tools = node.get("result"), []
    if isinstance(value, list):
        blocks = [item if isinstance(item, dict) else {"type": "text", "text": describe(item)} for item in value]
        tools = [block for block in blocks if block.get("type") == "function"]
        content = [_content(block) for block in blocks if block not in tools]
        content += (Part(Kind.TEXT, text=readable.LOADED_TOOL.format(name=string(tool, "name"))) for tool in tools)
    elif isinstance(value, dict):
        content = [structured(dumps(value).decode())]
    else:
        content = [Part(Kind.TEXT, text=describe(value))]
    return result_part(
        node,
        content,
        id=string(node, "call_id"),
        name=string(node, "name"),
        failed=bool(node.get("is_error")),
        server_side=server_side,
        # The result is what loads these tools, so their definitions go on without it.
        survivor={"type": "system_input", "added_tools": tools} if tools else None,
    )
