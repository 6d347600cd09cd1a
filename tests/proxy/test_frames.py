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
        self._flow.websocket.messages.append(
            WebSocketMessage(1, from_client, json.dumps({"type": kind, **fields}).encode())
        )
        self._relay.websocket_message(self._flow)
        return json.loads(self._flow.websocket.messages[-1].content)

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
