"""A coding conversation of a chosen size. Its results are slices of Python's own library: real code, on any machine."""

import json
import random
import sysconfig
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

TOOL_NAMES = ("read", "grep", "bash", "edit", "write", "glob")
SYSTEM = "You are a coding agent. Read before you edit, and run the tests afterwards. " * 60
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "Where to look. " * 20}}}


@cache
def _source():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(errors="replace") for file in files)


def _dump(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _event(value):
    name = f"event: {value['type']}\n".encode() if "type" in value else b""
    return b"%bdata: %b\n\n" % (name, _dump(value))


@dataclass
class Turn:
    text: str
    calls: list  # Of (id, name, arguments, result).
    signature: str


class WithIds:
    """Anthropic Messages, with signed thinking, and a cache marker that moves to each new result."""

    name, models = "with ids", ("claude-opus-4-6", "claude-sonnet-4-6")

    def prompt(self, text):
        return {"role": "user", "content": text}

    def entries(self, turn):
        results = [{"type": "tool_result", "tool_use_id": id_, "content": result} for id_, _, _, result in turn.calls]
        return {"role": "assistant", "content": self._blocks(turn)}, {"role": "user", "content": results}

    def request(self, model, entries):
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOL_NAMES]
        head = _dump({"model": model, "max_tokens": 8192, "stream": True, "system": SYSTEM, "tools": tools})
        last = entries[-1].replace(b'"}]}', b'","cache_control":{"type":"ephemeral"}}]}')
        return "/v1/messages", b'%b,"messages":[%b]}' % (head[:-1], b",".join([*entries[:-1], last]))

    def reply(self, turn):
        usage = {"input_tokens": 9, "output_tokens": 9}
        message = {"id": f"msg_{turn.signature[:24]}", "type": "message", "role": "assistant", "model": self.models[1]}
        events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
        for index, block in enumerate(self._blocks(turn)):
            if block["type"] == "thinking":
                start = {"type": "thinking", "thinking": ""}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
            elif block["type"] == "text":
                start = {"type": "text", "text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
            else:
                start = block | {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(block["input"]))]
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage})
        return [*map(_event, events), _event({"type": "message_stop"})]

    def _blocks(self, turn):
        thinking = {"type": "thinking", "thinking": "The next step is clear.", "signature": turn.signature}
        calls = [{"type": "tool_use", "id": id_, "name": name, "input": input_} for id_, name, input_, _ in turn.calls]
        return [thinking, {"type": "text", "text": turn.text}, *calls]


class WithoutIds:
    """Gemini with no ids and no signatures, so that every turn must be recognised by its content."""

    name, models = "without ids", ("gemini-2.5-pro", "gemini-2.5-flash")

    def prompt(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def entries(self, turn):
        results = [{"functionResponse": {"name": name, "response": {"output": out}}} for _, name, _, out in turn.calls]
        return {"role": "model", "parts": [{"text": turn.text}, *self._calls(turn)]}, {"role": "user", "parts": results}

    def request(self, model, entries):
        tools = [{"functionDeclarations": [{"name": name, "parameters": SCHEMA} for name in TOOL_NAMES]}]
        tail = _dump({"systemInstruction": {"parts": [{"text": SYSTEM}]}, "tools": tools})
        body = b'{"contents":[%b],%b' % (b",".join(entries), tail[1:])
        return f"/v1beta/models/{model}:streamGenerateContent?alt=sse", body

    def reply(self, turn):
        candidates = [{"content": {"role": "model", "parts": [{"text": piece}]}} for piece in _pieces(turn.text)]
        candidates.append({"content": {"role": "model", "parts": self._calls(turn)}, "finishReason": "STOP"})
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 9}
        return [_event({"candidates": [candidate], "usageMetadata": usage}) for candidate in candidates]

    def _calls(self, turn):
        return [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments, _ in turn.calls]


def chat_reply(turn):
    """The chunks of a turn, as a Chat target would stream it."""
    deltas = [{"role": "assistant", "reasoning_content": "The next step is clear."}]
    deltas += ({"content": piece} for piece in _pieces(turn.text))
    for index, (id_, name, arguments, _) in enumerate(turn.calls):
        calls = [{"id": id_, "type": "function", "function": {"name": name, "arguments": ""}}]
        calls += ({"function": {"arguments": piece}} for piece in _pieces(json.dumps(arguments)))
        deltas += ({"tool_calls": [{"index": index, **call}]} for call in calls)
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    head = {"id": f"chatcmpl-{turn.signature[:24]}", "object": "chat.completion.chunk", "created": 1, "model": "any"}
    events = [head | {"choices": [{"index": 0, **choice}]} for choice in choices]
    events.append(head | {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}})
    return [*map(_event, events), b"data: [DONE]\n\n"]


def _pieces(text):
    return [text[start : start + 12] for start in range(0, len(text), 12)]


class Conversation:
    def __init__(self, dialect, seed):
        self.dialect, self._rng = dialect, random.Random(f"{dialect.name} {seed}")
        self._entries = [_dump(dialect.prompt(f"Find and fix the fault in job {seed}."))]

    def grow(self, size):
        """Adds turns until a request has about this many bytes."""
        left = size - len(self.dialect.request("", self._entries)[1])
        while left > 4000:
            added = [*map(_dump, self.dialect.entries(self._turn(small=left < 15_000)))]
            self._entries += added
            left -= sum(map(len, added))

    @property
    def size(self):
        return sum(map(len, self._entries))

    def advance(self, model, *, small=False, events=0, calls=0):
        """The next request's path and body, and the chunks of its reply, which then joins the history."""
        turn = self.last_turn = self._turn(small, events, calls)
        path, body = self.dialect.request(model, self._entries)
        self._entries += map(_dump, self.dialect.entries(turn))
        return path, body, self.dialect.reply(turn)

    def keep_as_translated(self, call_ids):
        """The last turn becomes what an agent gets from a target of another dialect: no reasoning, and these ids."""
        calls = [(new, *rest) for new, (_, *rest) in zip(call_ids, self.last_turn.calls, strict=True)]
        said, heard = self.dialect.entries(replace(self.last_turn, calls=calls))
        self._entries[-2:] = map(_dump, (said | {"content": said["content"][1:]}, heard))

    def _turn(self, small, events=0, calls=0):
        rng = self._rng
        text = f"Next I will look at part {rng.randrange(999)} of the code, to see how it is used."
        made = [self._call(small) for _ in range(calls or (1 if small else rng.choice([1, 1, 1, 2])))]
        return Turn("twelve chars" * events or text, made, rng.randbytes(150).hex())

    def _call(self, small):
        rng = self._rng
        length = 300 if small else rng.choices([200, 1500, 5000, 12_000, 30_000], [35, 30, 20, 12, 3])[0]
        start = rng.randrange(len(_source()) - length)
        arguments = {"path": f"src/module_{rng.randrange(40)}.py"}
        return (
            f"toolu_01{rng.randbytes(11).hex()}",
            rng.choice(TOOL_NAMES),
            arguments,
            _source()[start : start + length],
        )
