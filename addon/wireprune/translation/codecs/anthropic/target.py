"""A target that speaks Anthropic Messages: writes its requests, and reads its replies."""

from collections import defaultdict
from collections.abc import Sequence

from wireprune.support.jsonio import Json, child, children, number, string
from wireprune.translation import efforts, schemas
from wireprune.translation.codecs.fields import present
from wireprune.translation.codecs.reader import ReplyReader
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Call, Heard, Media, Omitted, Prompt, Reasoning, Result, Said, Text
from wireprune.wire.dialects.anthropic import AnthropicReply
from wireprune.wire.dialects.base import FILLER

_MARKER = {"cache_control": {"type": "ephemeral"}}
_DEFAULT_LIMIT, _LEAST_BUDGET = 32_000, 1024
_DELTA_FIELDS = {"thinking_delta": "thinking", "signature_delta": "signature", "input_json_delta": "partial_json"}


def write_prompt(prompt: Prompt, profile: Profile) -> Json:
    limit = prompt.output_limit or min(_DEFAULT_LIMIT, profile.max_output)
    tools = [present(name=t.name, description=t.description, input_schema=t.schema) for t in prompt.tools]
    system: list[Json] = [{"type": "text", "text": text} for text in prompt.system]
    if preamble := system or tools:
        preamble[-1] |= _MARKER
    thinking = _thinking(prompt, profile, limit)
    shape = prompt.output_schema and {"type": "json_schema", "schema": schemas.for_claude(prompt.output_schema)}
    effort = prompt.effort if profile.thinks_by == "effort" and prompt.effort != "none" else ""
    return present(
        model=profile.model,
        max_tokens=limit,
        stream=prompt.streams,
        thinking=thinking,
        output_config=present(effort=effort, format=shape),
        temperature=prompt.temperature and min(prompt.temperature, 1),
        top_p=prompt.top_p if prompt.temperature is None else None,  # Claude takes only one of the two
        top_k=prompt.top_k,
        stop_sequences=[sequence for sequence in prompt.stop_sequences if sequence.strip()],
        tool_choice=_tool_choice(prompt) if tools else None,
        tools=tools,
        system=system,
    )


def write_said(parts: Sequence[Said], profile: Profile) -> list[Json]:
    blocks = [_block(part) for part in parts if not isinstance(part, Text) or part.text.strip()]
    if profile.wants_reasoning and not any(isinstance(part, Reasoning) for part in parts):
        blocks.insert(0, {"type": "thinking", "thinking": FILLER, "signature": ""})
    return [{"role": "assistant", "content": blocks}]


def write_heard(parts: Sequence[Heard], profile: Profile) -> list[Json]:
    return [{"role": "user", "content": list(map(_block, parts))}]


def marked(entry: Json) -> Json:
    *blocks, last = entry["content"]
    return {**entry, "content": [*blocks, last | _MARKER]}


def _thinking(prompt: Prompt, profile: Profile, limit: int) -> Json | None:
    if prompt.effort in ("", "none") or prompt.tool_choice == "required":  # Claude can't think before a forced call
        return None
    if profile.thinks_by == "effort":
        return {"type": "adaptive"}
    budget = efforts.budget(prompt.effort, limit)
    can_think = budget >= _LEAST_BUDGET and not prompt.is_in_foreign_loop
    return {"type": "enabled", "budget_tokens": budget} if can_think else None


def _tool_choice(prompt: Prompt) -> Json | None:
    if prompt.tool_choice == "none":
        return {"type": "none"}
    choice: Json = {"type": "any" if prompt.tool_choice == "required" else "auto"}
    if prompt.forced_tool:
        choice = {"type": "tool", "name": prompt.forced_tool.name}
    if not prompt.allows_parallel_calls:
        choice["disable_parallel_tool_use"] = True
    return None if choice == {"type": "auto"} else choice


def _block(part: Said | Heard) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Reasoning():
            return part.native
        case Call():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case Result():
            content = [_block(inner) for inner in part.content if not isinstance(inner, Omitted)]
            if part.failed and not content:
                content = [{"type": "text", "text": "Error"}]  # Claude refuses a failure with no content
            return present(type="tool_result", tool_use_id=part.id, content=content, is_error=part.failed or None)
        case Media():
            inline = {"type": "base64", "media_type": part.mime_type, "data": part.data}
            source = {"type": "url", "url": part.url} if part.url else inline
            return {"type": "image" if part.is_image else "document", "source": source}


class Reader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}  # those that are open
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts = AnthropicReply()
        self._bare_call: Json | None = None  # one with no arguments, which may yet prove to be cut by the limit

    def take(self, event: Json) -> None:
        index = number(event, "index")
        match event.get("type"):
            case "content_block_delta":
                delta = child(event, "delta")
                if field := _DELTA_FIELDS.get(string(delta, "type")):
                    self._deltas[index, field].append(string(delta, field))
                else:
                    self._say(string(delta, "text"))
            case "content_block_start":
                self._start_block(index, child(event, "content_block"))
            case "content_block_stop":
                self._end_block(index)
            case "message_start":
                self._count(child(event, "message"))
            case "message_delta":
                self._end_message(event, string(child(event, "delta"), "stop_reason"))
            case "message_stop":
                self._end_message(event, "" if self.stop_reason else "end_turn")
                self._stop()
            case _ if event.get("error"):
                self._fail(event)
            case _ if "content" in event:
                for place, block in enumerate(children(event, "content")):
                    self._start_block(place, block)
                    self._end_block(place)
                self._end_message(event, string(event, "stop_reason") or "end_turn", is_plain=True)
                self._stop()

    def _start_block(self, index: int, block: Json) -> None:
        self._release_bare_call()
        self._blocks[index] = block
        self.is_withholding |= block.get("type") != "text"
        self._say(string(block, "text"))

    def _end_block(self, index: int) -> None:
        block = self._blocks.pop(index, {})
        joined = {field: "".join(self._deltas.pop((index, field), ())) for field in _DELTA_FIELDS.values()}
        match block.get("type"):
            case "text":
                self._end_text()
            case "thinking":
                self._add(
                    Reasoning(block | {key: string(block, key) + joined[key] for key in ("thinking", "signature")})
                )
            case "redacted_thinking":
                self._add(Reasoning(block))
            case "tool_use" if arguments := joined["partial_json"] or block.get("input"):
                self._call(string(block, "id"), string(block, "name"), arguments)
            case "tool_use":
                self._bare_call = block
            case str(kind):
                self.left_out.add(f"a block of type {kind}")

    def _release_bare_call(self) -> None:
        if block := self._bare_call:
            self._bare_call = None
            self._call(string(block, "id"), string(block, "name"), {})

    def _end_message(self, event: Json, reason: str, *, is_plain: bool = False) -> None:
        self._count(event)
        if not reason:
            return
        self._take_stop_reason(reason)
        self._has_cut_call |= any(block.get("type") == "tool_use" for block in self._blocks.values())
        if self.stop_reason == "end":
            self._release_bare_call()
        elif is_plain and event["content"] and event["content"][-1].get("type") == "tool_use" and not self._bare_call:
            # A plain reply shows a cut call as a valid object that lacks its last arguments.
            self._parts, self.events = self._parts[:-1], self.events[:-1]

    def _count(self, holder: Json) -> None:
        self._counts.raw_usage |= {key: count for key, count in child(holder, "usage").items() if count}
        self.usage = self._counts.usage()
