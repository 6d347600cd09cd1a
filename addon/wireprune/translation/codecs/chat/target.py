"""A target that speaks Chat Completions: writes its requests, and reads its replies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wireprune.catalog import models
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, children, number, objects, string, without
from wireprune.translation.codecs import openai
from wireprune.translation.codecs.fields import arguments_json, flagged_text, object_in, present
from wireprune.translation.codecs.reader import ReplyReader
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Call, Heard, Media, Prompt, Reasoning, Result, Said, Text
from wireprune.wire.dialects.base import FILLER
from wireprune.wire.dialects.chat import ChatReply, stop_reason
from wireprune.wire.dialects.gemini import NO_SIGNATURE
from wireprune.wire.errors import is_error

_REASONING_TEXTS = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_opaque")
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")
_JOINED_DETAILS = ("text", "summary", "thinking")
_BESIDE_CALLS = ("extra_content", "provider_specific_fields")  # where hosts put Gemini's signatures


def write_prompt(prompt: Prompt, profile: Profile) -> Json:
    functions = map(openai.write_function, prompt.tools)
    tools = [{"type": "function", "function": f if f["strict"] else without(f, "strict")} for f in functions]
    choice: Json | str = "" if prompt.tool_choice == "auto" else prompt.tool_choice
    if prompt.forced_tool:
        choice = {"type": "function", "function": {"name": prompt.forced_tool.name}}
    shape: Json = {"type": "json_object"} if prompt.wants_json else {}
    if prompt.output_schema:
        shape = {"type": "json_schema", "json_schema": openai.write_schema(prompt)}
    return present(
        model=profile.model,
        stream=prompt.streams,
        stream_options={"include_usage": True} if prompt.streams else None,
        **{profile.defaults.limit_field: prompt.output_limit or None},
        reasoning_effort="" if prompt.effort == "none" else prompt.effort,
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        stop=prompt.stop_sequences,
        response_format=shape,
        tool_choice=choice if tools else None,
        parallel_tool_calls=False if tools and not prompt.allows_parallel_calls else None,
        tools=tools,
        messages=[{"role": "system", "content": "\n\n".join(prompt.system)}] if prompt.system else [],
    )


def write_said(parts: Sequence[Said], profile: Profile) -> list[Json]:
    calls = [_call(part) for part in parts if isinstance(part, Call)]
    text = "\n\n".join(part.text for part in parts if isinstance(part, Text))
    message: Json = {"role": "assistant", "content": text or None}
    for part in parts:
        if isinstance(part, Reasoning):
            message |= part.native
    if profile.wants_reasoning:  # an empty field is accepted only on a message with no calls
        message.setdefault("reasoning_content", FILLER if calls or profile.reasoning_field == "filler" else "")
    elif profile.reasoning_field == "absent":
        message.pop("reasoning_content", None)
    if calls and models.wants_signed_calls(profile.author):
        calls[0].setdefault("extra_content", {"google": {"thought_signature": NO_SIGNATURE}})
    return [message | present(tool_calls=calls)]


def write_heard(parts: Sequence[Heard], profile: Profile) -> list[Json]:
    results = [part for part in parts if isinstance(part, Result)]
    contents = openai.user_messages([part for part in parts if not isinstance(part, Result)], profile)
    return [
        *({"role": "tool", "tool_call_id": result.id, "content": flagged_text(result)} for result in results),
        *({"role": "user", "content": _content(each)} for each in contents),
    ]


def _content(parts: list[Text | Media]) -> str | list[Json]:
    """A list only for media, since some servers take only a string."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    return "\n\n".join(texts) if len(texts) == len(parts) else list(map(_part, parts))


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": arguments_json(call)}
    return {"id": call.id, "type": "function", "function": function, **(call.native or {})}


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": part.as_url}}
    return {"type": "file", "file": openai.write_file(part)}


@dataclass(slots=True)
class _OpenCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    native: Json = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        arguments = "".join(self.pieces)
        return bool(arguments.strip()) and object_in(arguments) is not None


class Reader(ReplyReader):
    """Pieces of parallel calls may interleave, so no call is complete before the choice is."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int, _OpenCall] = {}
        self._thoughts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: defaultdict[str, list[Json]] = defaultdict(list)
        self._counts = ChatReply()

    def take(self, event: Json) -> None:
        if event.get("error") or (("base_resp" in event or not event.get("choices")) and is_error(event)):
            return self._fail(event)
        choice = next((choice for choice in children(event, "choices") if not choice.get("index")), {})
        if usage := child(event, "usage") or child(choice, "usage") or child(child(event, "x_groq"), "usage"):
            self._counts.raw_usage = usage
            self.usage = self._counts.usage()
            self.reasoning_tokens = number(child(usage, "completion_tokens_details"), "reasoning_tokens")
        self._take_delta(child(choice, "delta", "message"))
        reason = stop_reason(event, choice) if choice.get("finish_reason") else ""
        if choice.get("error"):
            self._fail(choice)
        elif reason or ("message" in choice and "delta" not in choice):
            self._take_stop_reason(reason)
            self._end_calls(only_whole=True)
        return None

    def take_end(self, last_bytes: bytes, *, is_broken: bool) -> None:
        if (self.stop_reason and not is_broken) or last_bytes.rstrip().endswith(b"[DONE]"):
            self._end_calls(only_whole=False)
            self._stop()

    def turn(self) -> list[Said]:
        reasoning: Json = {key: "".join(pieces) for key, pieces in self._thoughts.items()}
        reasoning |= {key: list(map(dict, details)) for key, details in self._details.items()}  # they may still grow
        return [Reasoning(reasoning), *super().turn()] if reasoning else super().turn()

    def _take_delta(self, delta: Json) -> None:
        self._say(string(delta, "content", "refusal"))
        for part in objects(delta, "content"):
            self._say(string(part, "text"))
            self.is_withholding |= part.get("type") == "thinking"  # Mistral's form
            if "text" not in part and part.get("type") != "thinking":
                self.left_out.add(f"a part of type {string(part, 'type')}")
        self.left_out.update(filter(delta.get, ("images", "audio")))
        for key in _REASONING_TEXTS:
            if thought := string(delta, key):
                self._thoughts[key].append(thought)
        for key in _REASONING_LISTS:
            for detail in objects(delta, key):
                self._take_detail(self._details[key], detail)
        legacy = [{"function": call}] if (call := child(delta, "function_call")) else []
        for piece in children(delta, "tool_calls") or legacy:
            self._take_piece(piece)
        self.is_withholding |= bool(self._thoughts or self._details or self._calls)

    def _take_detail(self, details: list[Json], piece: Json) -> None:
        """A block of reasoning streams in pieces of one type and index, and its signature comes last."""
        last = details[-1] if details else {}
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if is_same and not last.get("signature") and (key := next((k for k in _JOINED_DETAILS if k in last), None)):
            last |= present(**piece) | {key: string(last, key) + string(piece, key)}
        else:
            details.append(piece)

    def _take_piece(self, piece: Json) -> None:
        """Some hosts give no index, or 0 to every call, so a new id starts a new call."""
        id_, function, index = string(piece, "id"), child(piece, "function"), number(piece, "index")
        name, arguments = string(function, "name"), function.get("arguments")
        call = self._by_index.get(index)
        if id_ and not (call and call.id in ("", id_)):
            is_resumed = not name or "index" not in piece
            call = next((other for other in self._calls if other.id == id_ and is_resumed), None)
        if call and name and (arguments or name != call.name) and call.is_whole:
            call = None  # a new call that has neither an id nor an index of its own
        if not call:
            self._calls.append(call := _OpenCall(id_))
        self._by_index[index] = call
        call.id, call.name = call.id or id_, name if name.startswith(call.name) else call.name + name
        if arguments or arguments == {}:
            call.pieces.append(arguments if isinstance(arguments, str) else jsonio.dumps(arguments).decode())
        call.native |= {key: piece[key] for key in _BESIDE_CALLS if piece.get(key)}

    def _end_calls(self, *, only_whole: bool) -> None:
        """Some hosts give a reason with every chunk, so a call that is not yet whole waits for the body's end."""
        while self._calls:
            call = self._calls[0]
            arguments = "".join(call.pieces)
            if only_whole and not call.is_whole:
                return
            del self._calls[0]
            self._by_index = {index: other for index, other in self._by_index.items() if other is not call}
            if arguments.strip() or (call.name and self.stop_reason in (None, "end")):
                self._call(call.id, call.name, arguments, call.native)
