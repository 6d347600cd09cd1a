"""What `--record` keeps out of its file, and when it writes."""

import gzip
import json

import brotli
import pytest
from mitmproxy import connection, http, io
from mitmproxy.websocket import WebSocketData, WebSocketMessage

from tests.cases.handoff import PROMPT, RESPONSES, gpt
from wireprune.proxy.offline import OfflineProxy
from wireprune.proxy.saver import FlowSaver

SECRET = "s3cr3t-0123456789"
URL = f"https://tools.test/mcp?user=me&key={SECRET}"
MCP = {"type": "mcp", "server_label": "docs", "server_url": URL, "headers": {"X-Team": SECRET}}
CALL = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "read", "arguments": "{}"}


class Recorder:
    def __init__(self, wire, path):
        self.saver, self._path = FlowSaver(path, wire.runtime), path

    def begin(self, method, body=b"", headers=None):
        flow = http.HTTPFlow(connection.Client(peername=("", 0), sockname=("", 0)), connection.Server(address=None))
        flow.request = http.Request.make(method, RESPONSES, body, headers or {})
        self.saver.request(flow)
        return flow

    def exchange(self, body, reply=b"{}", *, headers=None, coding=None, status=200):
        flow = self.begin("POST", body if isinstance(body, bytes) else json.dumps(body).encode(), headers)
        flow.response = http.Response.make(status)
        flow.response.headers.update({"content-encoding": coding} if coding else {})
        flow.response.raw_content, flow.response.stream = None, bytes
        self.saver.tap.responseheaders(flow)
        for start in range(0, len(reply), 7):
            flow.response.stream(reply[start : start + 7])
        self.saver.response(flow)
        return self.flows()[-1]

    def open_socket(self):
        self.socket = self.begin("GET")
        self.socket.response, self.socket.websocket = http.Response.make(101), WebSocketData()
        self.saver.response(self.socket)

    def frame(self, kind, from_client=False, **fields):
        content = json.dumps({"type": kind, **fields}).encode()
        self.socket.websocket.messages.append(WebSocketMessage(1, from_client, content))
        self.saver.websocket_message(self.socket)
        self.saver.tap.websocket_message(self.socket)

    def flows(self):
        with self._path.open("rb") as file:
            return list(io.FlowReader(file).stream())

    def frames_saved(self):
        return [len(flow.websocket.messages) for flow in self.flows()]


@pytest.fixture
def recorder(wire, tmp_path):
    yield (recorder := Recorder(wire, path := tmp_path / "recorded.flows"))
    recorder.saver.done()
    assert SECRET.encode() not in path.read_bytes()


def gemini_tool(**tool):
    return {"tools": [tool]}


def azure_source(**parameters):
    return {"data_sources": [{"type": "azure_search", "parameters": parameters}]}


TRANSPORT = {"name": "docs", "streamableHttpTransport": {"url": URL, "headers": {"X-Team": SECRET}}}
SHAPES = [
    {"tools": [MCP | {"authorization": SECRET}]},
    {"input": [{"type": "tool_search_output", "tools": [MCP]}]},
    {"tools": [{"type": "shell", "environment": {"network_policy": {"domain_secrets": [{"value": SECRET}]}}}]},
    {"mcp_servers": [{"type": "url", "url": URL, "authorization_token": SECRET}]},
    {"input": [{"added_tools": [{"type": "mcp_server", "url": URL}]}], "webhook_config": {"uris": [URL]}},
    {"fallback_credit_token": {"token": SECRET}},
    {"api_key": SECRET, "extra_headers": {"X-Team": SECRET}},
    azure_source(authentication={"type": "api_key", "key": SECRET}),
    azure_source(authentication={"type": "connection_string", "connection_string": SECRET}),
    azure_source(embedding_dependency={"authentication": {"type": "access_token", "access_token": SECRET}}),
    {"dataSources": [{"parameters": {"key": SECRET, "embeddingKey": SECRET}}]},
    gemini_tool(mcpServers=[TRANSPORT]),
    {"request": gemini_tool(mcp_servers=[TRANSPORT])},
    {"generateContentRequest": gemini_tool(mcpServers=[TRANSPORT])},
    gemini_tool(googleMaps={"authConfig": {"apiKey": SECRET}}),
    gemini_tool(parallelAiSearch={"api_key": SECRET}),
    gemini_tool(retrieval={"externalApi": {"apiAuth": {"apiKeyConfig": {"apiKeyString": SECRET}}}}),
    {"environment": {"env": {"A": {"value": SECRET}}, "network": {"allowlist": [{"transform": [{"X": SECRET}]}]}}},
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_secret_leaves_a_request_and_a_reply(shape, recorder):
    assert json.loads(recorder.exchange(shape).request.content).keys() == shape.keys()
    assert (
        json.loads(recorder.exchange({}, json.dumps(shape, indent=1).encode()).response.content).keys() == shape.keys()
    )


@pytest.mark.parametrize(
    ("coding", "pack"), [(None, bytes), ("gzip", gzip.compress), ("br", brotli.compress)], ids=["plain", "gzip", "br"]
)
def test_a_secret_leaves_a_stream(coding, pack, recorder):
    event = json.dumps({"type": "response.created", "response": {"id": "resp_1", "tools": [MCP]}})
    stream = f"event: response.created\r\ndata: {event}\r\n\r\ndata: [DONE]\r\n\r\n".encode()

    saved = recorder.exchange({}, pack(stream), coding=coding).response.content

    assert SECRET.encode() not in saved
    assert json.loads(saved.splitlines()[1].removeprefix(b"data:"))["response"]["id"] == "resp_1"
    assert saved.endswith(b"}\r\n\r\ndata: [DONE]\r\n\r\n")


@pytest.mark.parametrize(
    ("body", "headers", "echo"),
    [
        ({}, {"authorization": f"Bearer {SECRET}"}, SECRET),
        ({}, {"x-goog-api-key": SECRET}, SECRET),
        ({"tools": [{"server_url": URL}]}, {}, URL.replace("&", "\\u0026")),
        ({"tools": [{"server_url": URL}]}, {}, f"the key {SECRET}"),
        (
            {"tools": [{"server_url": f"https://tools.test/{SECRET}/mcp"}]},
            {},
            f"https:\\/\\/tools.test\\/{SECRET}\\/mcp",
        ),
    ],
)
def test_a_secret_leaves_an_error_that_quotes_it(body, headers, echo, recorder):
    error = f'{{"error": {{"message": "Refused: {echo}."}}}}'.encode()

    saved = recorder.exchange(body, error, headers=headers, status=401)

    assert "redacted" in json.loads(saved.response.content)["error"]["message"]


def test_a_body_that_cannot_be_checked_is_left_out(recorder):
    saved = recorder.exchange(json.dumps({"tools": [MCP]}).encode()[:-1], SECRET.encode(), coding="unheard-of")

    assert (saved.request.content, saved.response.content) == (b"", b"")


def test_the_conversation_and_its_tools_keep_their_bytes(recorder):
    schema = {"properties": {"url": {"type": "string"}, "headers": {"description": "Sent too"}}}
    arguments = {"url": "https://example.test/", "headers": {"accept": "anything"}, "tools": [{"url": "x"}]}
    body = {
        "tools": [{"input_schema": schema}, {"parameters": schema}, {"functionDeclarations": [{"response": schema}]}],
        "messages": [{"content": [{"type": "tool_use", "input": arguments}]}],
        "input": [{"type": "function_call", "arguments": arguments}],
    }
    raw = json.dumps(body, indent=3).encode()

    saved = recorder.exchange(raw, packed := gzip.compress(raw), coding="gzip", headers={"x-api-key": "anything"})

    assert (saved.request.raw_content, saved.response.raw_content) == (raw, packed)


def test_a_socket_is_written_as_its_requests_are_answered_and_replays(recorder):
    recorder.open_socket()
    result = {"type": "function_call_output", "call_id": CALL["call_id"], "output": "text"}
    for number, request in enumerate((gpt(PROMPT), gpt(PROMPT, CALL, result) | {"model": "other"})):
        recorder.frame("response.create", True, **request, tools=[MCP])
        recorder.frame("response.created", response={"id": f"resp_{number}", "tools": [MCP]})
        assert recorder.frames_saved() == [3] * number
        recorder.frame("response.completed", response={"id": f"resp_{number}", "output": [CALL][number:]})
    recorder.saver.websocket_end(recorder.socket)

    assert recorder.frames_saved() == [3, 3]
    with OfflineProxy() as proxy:
        for flow in recorder.flows():
            proxy.play(flow)
    assert CALL not in json.loads(flow.websocket.messages[0].content)["input"]


def test_a_socket_is_not_cut_while_a_reply_is_owed(recorder):
    recorder.open_socket()
    for stream in "ab":
        recorder.frame("response.create", True, stream_id=stream)
    recorder.frame("error", stream_id="a")
    recorder.frame("response.failed", stream_id="a")
    recorder.frame("response.steer", True)
    for kind in ("incomplete", "created", "completed"):
        recorder.frame(f"response.{kind}", stream_id="b")
    assert recorder.frames_saved() == []
    recorder.frame("response.create", True)
    recorder.saver.websocket_end(recorder.socket)

    assert recorder.frames_saved() == [8, 1]
