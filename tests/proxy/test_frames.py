"""Orders of WebSocket frames that the double doesn't produce."""

import json

import pytest
from mitmproxy import connection, http
from mitmproxy.websocket import WebSocketData, WebSocketMessage

from tests.cases.handoff import PROMPT, RESPONSES, gpt
from wireprune.proxy.frames import FrameRelay

CALL = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "read", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": CALL["call_id"], "output": "text"}


class Socket:
    def __init__(self, wire):
        self._flow = http.HTTPFlow(
            connection.Client(peername=("", 0), sockname=("", 0)), connection.Server(address=None)
        )
        self._flow.request, self._flow.websocket = http.Request.make("GET", RESPONSES), WebSocketData()
        self._relay = FrameRelay(wire.runtime)
        self._relay.websocket_start(self._flow)

    def frame(self, kind, from_client=False, **fields):
        return json.loads(self.raw(json.dumps({"type": kind, **fields}).encode(), from_client))

    def raw(self, content, from_client):
        self._flow.websocket.messages.append(WebSocketMessage(1, from_client, content))
        self._relay.websocket_message(self._flow)
        return self._flow.websocket.messages[-1].content

    def create(self, *items, **fields):
        return self.frame("response.create", True, **gpt(*items, **fields))["input"]

    def reply(self, reply_id, *output, ending="completed", **fields):
        self.frame("response.created", response={"id": reply_id}, **fields)
        self.frame(f"response.{ending}", response={"id": reply_id, "output": output}, **fields)


@pytest.mark.parametrize(("model", "kept"), [("gpt-5.5", True), ("other", False)])
@pytest.mark.parametrize("adopt", [False, True])
def test_the_successor_of_a_steered_reply_has_its_author(adopt, model, kept, wire):
    wire.configure(adopt=adopt)
    socket, begun, steer = Socket(wire), {"role": "assistant", "content": "Starting."}, PROMPT | {"content": "Read."}
    socket.create(PROMPT)
    socket.frame("response.steer", True, previous_response_id="resp_1", input=[steer])
    socket.reply("resp_1", begun, ending="incomplete")
    socket.reply("resp_2", CALL)

    assert (CALL in socket.create(PROMPT, begun, steer, CALL, RESULT, model=model)) == kept


def test_a_late_second_ending_does_not_end_the_retry(wire):
    socket = Socket(wire)
    socket.create(PROMPT)
    socket.frame("response.created", response={"id": "resp_1"})
    socket.frame("error", error={"code": "server_error"})
    socket.create(PROMPT, model="fallback")
    socket.frame("response.failed", response={"id": "resp_1", "error": {"code": "server_error"}})
    socket.reply("resp_2", CALL)

    assert CALL not in socket.create(PROMPT, CALL, RESULT)


def test_interleaved_streams_keep_their_own_authors(wire):
    socket = Socket(wire)
    socket.create(PROMPT, model="first", stream_id="a")
    socket.create(PROMPT, model="second", stream_id="b")
    socket.reply("resp_2", CALL, stream_id="b")
    socket.reply("resp_1", stream_id="a")

    assert CALL in socket.create(PROMPT, CALL, RESULT, model="second")
    assert CALL not in socket.create(PROMPT, CALL, RESULT, model="first")


NESTED = json.loads("[" * 450 + "]" * 450)
UNREADABLE = {
    "no model": {"model": "", "input": [PROMPT]},
    "no objects": {"model": "second", "input": ["text"], "metadata": {"stream_id": "other"}},
    "too deep": {"model": "second", "input": [PROMPT | {"content": NESTED}]},
}


def authors(wire):
    return [author.split()[-1] for (author,) in wire.rows("SELECT author FROM turns ORDER BY id")]


@pytest.mark.parametrize("fields", UNREADABLE.values(), ids=UNREADABLE)
@pytest.mark.parametrize("stream", [{}, {"stream_id": 'a "b"'}], ids=["default", "named"])
def test_the_reply_to_an_unreadable_frame_is_no_other_models(stream, fields, wire):
    socket = Socket(wire)
    socket.create(PROMPT, model="first", **stream)
    socket.reply("resp_1", **stream)
    socket.frame("response.create", True, **fields, **stream)
    socket.reply("resp_2", CALL, ending="incomplete", **stream)
    socket.reply("resp_3", **stream)  # its successor, after a steer
    socket.create(PROMPT, model="third")
    socket.reply("resp_4")

    assert authors(wire) == ["first", "third"]


def test_a_frame_that_the_server_could_not_read_holds_no_place(wire):
    socket = Socket(wire)
    socket.raw(b'{"type": "response.create", "stream_id": "a", "input": [', from_client=True)
    socket.frame("error", error={"code": "invalid_json"})
    socket.create(PROMPT, model="next", stream_id="a")
    socket.reply("resp_1", CALL, stream_id="a")

    assert authors(wire) == ["next"]


def test_an_unreadable_frames_second_ending_does_not_end_the_next_reply(wire):
    socket = Socket(wire)
    socket.frame("response.create", True, **UNREADABLE["no model"])
    socket.frame("response.created", response={"id": "resp_1"})
    socket.frame("error", error={"code": "server_error"})
    socket.create(PROMPT, model="next")
    socket.frame("response.failed", response={"id": "resp_1", "error": {"code": "server_error"}})
    socket.reply("resp_2", CALL)

    assert CALL not in socket.create(PROMPT, CALL, RESULT)


def test_an_unreadable_ending_still_ends_its_reply(wire):
    socket = Socket(wire)
    socket.create(PROMPT, model="first")
    socket.raw(b'{"type": "response.completed", "response": {"output": [', from_client=False)
    socket.create(PROMPT, model="second")
    socket.reply("resp_2", CALL)

    assert authors(wire) == ["first", "second"]
