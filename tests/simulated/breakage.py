"""The kinds of broken turn, and an agent that keeps them in its history and sends them back."""

import base64
import json
from dataclasses import replace

from tests.simulated.agent import Agent
from tests.simulated.habits import Habits
from tests.simulated.history import Call, Result, Turn

ICON = base64.b64encode(b"\0\0\1\0" + bytes(range(92))).decode()
SHOWS_ICON = "The icon is attached."
_NOTHING = "<nothing>"
_EMPTY_ITEMS = {
    "responses": {"type": "message", "role": "assistant", "content": []},
    "interactions": {"type": "model_output", "content": []},
}


class Unanswered(Call):
    """The agent was killed before it had a result."""


class FollowedByStray(Call):
    """After its result comes one whose call the agent has lost."""


def _on_last_call(change):
    return lambda turn: replace(turn, calls=(*turn.calls[:-1], change(turn.calls[-1], turn.calls[0])))


def _with(**fields):
    return _on_last_call(lambda call, _: replace(call, **fields))


# Each takes a turn with at least two calls. The first call stays sound.
BREAKS = {
    "arguments": _on_last_call(lambda call, _: replace(call, args=json.dumps(call.args)[:-9])),
    "no name": _with(name=""),
    "long name": _with(name="wc -l " + "logs/export.log " * 20),
    "odd id": _on_last_call(lambda call, _: replace(call, id=f"{call.local_id} #1", local_id=f"{call.local_id} #1")),
    "repeated id": _on_last_call(lambda call, first: replace(call, id=first.id, local_id=first.local_id)),
    "no result": _on_last_call(lambda call, _: Unanswered(**vars(call))),
    "no call": _on_last_call(lambda call, _: FollowedByStray(**vars(call))),
    "empty turn": lambda turn: Turn(author=turn.author),
    "blank text": lambda turn: replace(turn, text=" \n"),
    "image": _with(result=Result(SHOWS_ICON)),
}


def stray_result_of(call):
    return f"A stray result after {call.args['path']}"


class CarelessHabits(Habits):
    def result_order(self, calls):
        answered = [call for call in super().result_order(calls) if not isinstance(call, Unanswered)]
        strays = (
            Call(call.id and "call_lost", "lost", {}, result=Result(stray_result_of(call)))
            for call in calls
            if isinstance(call, FollowedByStray)
        )
        return (*answered, *strays)


class CarelessAgent(Agent):
    """It needs CarelessHabits."""

    def request(self, target, *, stream=True):
        writer = self.fork(self.session_id)
        if target.dialect in _EMPTY_ITEMS:  # a turn with nothing in it would have no item at all
            writer.history = [replace(each, text=_NOTHING) if _is_empty(each) else each for each in self.history]
        url, headers, sent = Agent.request(writer, target, stream=stream)
        body = json.loads(sent, object_hook=lambda node: with_image(node, target.dialect, ICON))
        if target.dialect in _EMPTY_ITEMS:
            body["input"] = [_EMPTY_ITEMS[target.dialect] if _NOTHING in str(item) else item for item in body["input"]]
        return url, headers, json.dumps(body).encode()


def _is_empty(entry):
    return isinstance(entry, Turn) and not (entry.text or entry.calls or entry.thought)


def with_image(node, dialect, data, format_="png"):
    """The node with an image, if it is a result that says SHOWS_ICON."""
    text, media_type = {"type": "text", "text": SHOWS_ICON}, f"image/{format_}"
    url = f"data:{media_type};base64,{data}"
    if node.get("content") == SHOWS_ICON:
        if dialect == "ollama":
            return node | {"images": [data]}
        if dialect == "chat":
            return node | {"content": [text, {"type": "image_url", "image_url": {"url": url}}]}
        source = {"type": "base64", "media_type": media_type, "data": data}
        return node | {"content": [text, {"type": "image", "source": source}]}
    if node.get("output") == SHOWS_ICON and dialect == "responses":
        return node | {"output": [text | {"type": "input_text"}, {"type": "input_image", "image_url": url}]}
    if node.get("response") == {"output": SHOWS_ICON}:
        return node | {"parts": [{"inlineData": {"mimeType": media_type, "data": data}}]}
    if node.get("result") == [text]:
        return node | {"result": [text, {"type": "image", "mime_type": media_type, "data": data}]}
    if node.get("content") == [{"text": SHOWS_ICON}]:
        return node | {"content": [*node["content"], {"image": {"format": format_, "source": {"bytes": data}}}]}
    return node
