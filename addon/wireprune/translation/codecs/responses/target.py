"""A target that speaks OpenAI Responses: writes its requests, and reads its replies."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from wireprune.support.jsonio import Json, child, children, number, string, without
from wireprune.translation import efforts
from wireprune.translation.codecs import openai
from wireprune.translation.codecs.fields import arguments_json, flagged_text, present
from wireprune.translation.codecs.reader import ReplyReader
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Call, Heard, Media, Prompt, Reasoning, Result, Said, Text
from wireprune.wire.dialects.base import FILLER
from wireprune.wire.dialects.responses import ResponsesReply

_LEAST_LIMIT = 16
_FILLER = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": FILLER}]}


def write_prompt(prompt: Prompt, profile: Profile) -> Json:
    tools = [{"type": "function", **openai.write_function(tool)} for tool in prompt.tools]
    choice: Json | str = "" if prompt.tool_choice == "auto" else prompt.tool_choice
    if prompt.forced_tool:
        choice = {"type": "function", "name": prompt.forced_tool.name}
    shape: Json = {"type": "json_object"} if prompt.wants_json else {}
    if prompt.output_schema:
        shape = {"type": "json_schema", **openai.write_schema(prompt)}
    return present(
        model=profile.model,
        stream=prompt.streams,
        store=False,
        include=["reasoning.encrypted_content"] if profile.thinks_by else None,
        max_output_tokens=max(prompt.output_limit, _LEAST_LIMIT) if prompt.output_limit else None,
        reasoning=present(effort=efforts.common(prompt.effort)),
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        text=present(format=shape),
        tool_choice=choice if tools else None,
        parallel_tool_calls=False if tools and not prompt.allows_parallel_calls else None,
        tools=tools,
        instructions="\n\n".join(prompt.system),
    )


def write_said(parts: Sequence[Said], profile: Profile) -> list[Json]:
    """An item that keeps its id needs the reasoning that it came with."""
    has_reasoning = any(isinstance(part, Reasoning) for part in parts)
    items = [_item(part, keeps_id=has_reasoning) for part in parts]
    return [_FILLER, *items] if profile.wants_reasoning and not has_reasoning else items


def write_heard(parts: Sequence[Heard], profile: Profile) -> list[Json]:
    contents = openai.user_messages([part for part in parts if not isinstance(part, Result)], profile)
    return [
        *(_heard(part) for part in parts if isinstance(part, Result)),
        *({"type": "message", "role": "user", "content": list(map(_heard, each))} for each in contents),
    ]


def _item(part: Said, *, keeps_id: bool) -> Json:
    if isinstance(part, Reasoning):
        return part.native
    native = (part.native or {}) if keeps_id else without(part.native or {}, "id")
    if isinstance(part, Call):
        return {
            "type": "function_call",
            **native,
            "call_id": part.id,
            "name": part.name,
            "arguments": arguments_json(part),
        }
    message = {"type": "message", **native, "role": "assistant"}
    if "id" not in native:
        return message | {"content": part.text}
    return message | {"status": "completed", "content": [{"type": "output_text", "text": part.text, "annotations": []}]}


def _heard(part: Heard) -> Json:
    match part:
        case Text():
            return {"type": "input_text", "text": part.text}
        case Media() if part.is_image:
            return {"type": "input_image", "image_url": part.as_url, "detail": "auto"}
        case Media():
            return {"type": "input_file", **openai.write_file(part)}
        case Result():
            text = flagged_text(part)
            content: list[Heard] = [Text(text), *part.media] if text else [*part.media]
            output = list(map(_heard, content)) if part.media else text
            return {"type": "function_call_output", "call_id": part.id, "output": output}


class Reader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._done = Counter[str]()  # items by type; some hosts skip the events of some, or change their ids
        self._open_calls = 0
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)  # deltas, by the place of their item
        self._streamed = 0  # characters that came as deltas, and that no finished message has yet accounted for

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._say(string(event, "delta"))
                self._streamed += len(string(event, "delta"))
            case "response.function_call_arguments.delta":
                self._arguments[number(event, "output_index")].append(string(event, "delta"))
            case "response.output_item.added":
                self.is_withholding |= child(event, "item").get("type") != "message"
                self._open_calls += child(event, "item").get("type") == "function_call"
            case "response.output_item.done":
                self._take_item(child(event, "item"), number(event, "output_index"))
            case "response.completed" | "response.done":
                self._take_response(child(event, "response"))
            case "response.incomplete":
                self._take_response(child(event, "response") | {"status": "incomplete"})
            case "response.failed" | "error":
                self._fail(event)
            case None if "output" in event or event.get("error"):
                self._take_response(event)

    def _take_item(self, item: Json, place: int) -> None:
        self._done[string(item, "type")] += 1
        self._open_calls -= item.get("type") == "function_call"
        match item.get("type"):
            case "message":
                whole = "".join(string(part, "text", "refusal") for part in children(item, "content"))
                self._say(whole[self._streamed :])  # all of it, where there were no deltas
                self._streamed = max(self._streamed - len(whole), 0) if whole else 0
                if self._text:
                    self._end_text(present(id=item.get("id"), phase=item.get("phase")))
            case "reasoning" if item.get("encrypted_content") or item.get("content"):  # nothing is stored for an id
                self._add(Reasoning(present(**without(item, "status")) | {"summary": item.get("summary") or []}))
            case "function_call" if item.get("status") == "incomplete":
                self._has_cut_call = True
            case "function_call":
                deltas = "".join(self._arguments.pop(place, ()))
                arguments, native = item.get("arguments") or deltas, present(id=item.get("id"))
                self._call(string(item, "call_id"), string(item, "name"), arguments, native)
            case str(kind) if kind != "reasoning":
                self.left_out.add(f"an item of type {kind}")

    def _take_response(self, response: Json) -> None:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            return self._fail(response)
        to_skip = self._done.copy()
        for place, item in enumerate(children(response, "output")):
            to_skip[kind := string(item, "type")] -= 1
            if to_skip[kind] < 0:
                self._take_item(item, place)
        self._has_cut_call |= self._open_calls > 0
        counts = ResponsesReply()
        counts.raw_usage = child(response, "usage")
        self.usage = counts.usage()
        self.reasoning_tokens = number(child(counts.raw_usage, "output_tokens_details"), "reasoning_tokens")
        if response.get("status") == "incomplete":
            is_filtered = child(response, "incomplete_details").get("reason") == "content_filter"
            self.stop_reason = "refusal" if is_filtered else "length"
        return self._stop()
