"""The parts of mitmproxy's private API that stream.py, chunks.py, websocket.py and outbound.py in proxy/ rely on.

Each row names one, so that a version which has changed it fails here by name. How they behave is tested through real
proxies, by the modules with the mark: run all with `pytest -m mitmproxy_contract` before raising the pin.
"""

import inspect
import pkgutil
import re
import tomllib

import pytest
from mitmproxy.version import VERSION

from tests.rig import ROOT

pytestmark = pytest.mark.mitmproxy_contract

LAYERS = "mitmproxy.proxy.layers"
HTTP, EVENTS, SOCKET = f"{LAYERS}.http:", f"{LAYERS}.http._events:", f"{LAYERS}.websocket:"

# What the loop calls, builds or overrides, with the parameters that it passes or takes.
SIGNATURES = {
    HTTP + "HttpStream.make_server_connection": "self",
    HTTP + "HttpStream.handle_protocol_error": "self event",
    HTTP + "HttpStream.start_response_stream": "self",
    HTTP + "Http1Client.read_body": "self event",
    HTTP + "Http1Client.mark_done": "self request response",
    HTTP + "HttpStream.state_done": "self _",
    HTTP + "HttpStream.state_uninitialized": "self _",
    HTTP + "GetHttpConnection": "address tls via transport_protocol",
    HTTP + "GetHttpConnection.connection_spec_matches": "self connection",
    HTTP + "GetHttpConnectionCompleted": "command reply",
    HTTP + "SendHttp": "event connection",
    EVENTS + "RequestHeaders": "stream_id request end_stream replay_flow",
    EVENTS + "RequestData": "stream_id data",
    EVENTS + "RequestTrailers": "stream_id trailers",
    EVENTS + "RequestEndOfMessage": "stream_id",
    EVENTS + "RequestProtocolError": "stream_id message code",
    EVENTS + "ResponseHeaders": "stream_id response end_stream",
    EVENTS + "ResponseData": "stream_id data",
    EVENTS + "ResponseTrailers": "stream_id trailers",
    EVENTS + "ResponseEndOfMessage": "stream_id",
    EVENTS + "ResponseProtocolError": "stream_id message code",
    "mitmproxy.proxy.commands:RequestWakeup": "delay",
    "mitmproxy.proxy.events:Wakeup": "command",
    SOCKET + "WebsocketLayer": "context flow",
    SOCKET + "WebsocketLayer.relay_messages": "self event",
    SOCKET + "WebsocketLayer.done": "self _",
    SOCKET + "WebsocketConnection.send2": "self event",
    SOCKET + "WebsocketMessageHook": "flow",
    SOCKET + "Fragmentizer": "fragments is_text",
    SOCKET + "Fragmentizer.msg": "self data message_finished",
}

# Where mitmproxy must use a name, and why the loop needs it to.
USES = [
    (HTTP + "HttpLayer.make_stream", "HttpStream(", "the subclass is installed under that global name"),
    (HTTP + "HttpClient", "Http1Client(", "the subclass is installed under that global name"),
    (HTTP + "Http1Client.read_body", "ReceiveHttp(self.ReceiveData(", "those commands are joined"),
    (HTTP + "Http1Client.read_body", "raise NotImplementedError(", "a reply with trailers is ended there"),
    (HTTP + "HttpLayer.event_to_child", "self.streams[", "each attempt's stream id is registered there"),
    (HTTP + "HttpLayer.event_to_child", "self.command_sources[", "a finished stream's timers are detached there"),
    (HTTP + "HttpLayer.event_to_child", "command.blocking", "a connection is asked for without pausing the stream"),
    (HTTP + "HttpLayer.get_connection", "self.connections", "a failed connection is forgotten there"),
    (HTTP + "HttpLayer.get_connection", "connection.error", "a failed connection is forgotten by clearing it"),
    (HTTP + "HttpStream.state_consume_request_body", "self.make_server_connection()", "the loop begins there"),
    (HTTP + "HttpStream._handle_event", "self.server_state(", "the agent's reply is fed to that state"),
    (HTTP + "HttpStream.handle_protocol_error", "self.client_state", "a hang-up is kept from the server through it"),
    (HTTP + "HttpStream.flow_done", "websocket.WebsocketLayer(", "the subclass is installed under that global name"),
    (EVENTS + "ErrorCode", "CANCEL =", "an attempt is cancelled with it"),
    (EVENTS + "ErrorCode", "GENERIC_SERVER_ERROR =", "a reply is broken off with it"),
    ("mitmproxy.proxy.layer:Layer.handle_event", "self._handle_event(", "the loop replaces that handler"),
    ("mitmproxy.proxy.layer:Layer.handle_event", "blocking is True", "any other value must not pause the stream"),
    (SOCKET + "WebsocketLayer.start", "self.client_ws =", "frames are sent to the agent through it"),
    (SOCKET + "WebsocketLayer.start", "self.server_ws =", "later attempts are sent through it"),
    (SOCKET + "WebsocketLayer.relay_messages", "Fragmentizer(", "the subclass is installed under that global name"),
    (SOCKET + "WebsocketLayer.relay_messages", "CloseConnection(ws.conn)", "held frames are sent at that command"),
    (f"{LAYERS}.http._http1:Http1Client.send", "request.copy()", "a target's key must survive that copy"),
    ("mitmproxy.http:HTTPFlow.get_state", "self.request.get_state()", "a target's key is hidden there"),
]


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"mitmproxy {VERSION} has no {name}, which the attempt loop uses.", pytrace=False)


@pytest.mark.parametrize(("name", "expected"), SIGNATURES.items())
def test_a_signature_is_unchanged(name, expected):
    found = " ".join(inspect.signature(find(name)).parameters)

    assert found == expected, f"In mitmproxy {VERSION}, {name} takes ({found}). The attempt loop expects ({expected})."


@pytest.mark.parametrize(("name", "words", "reason"), USES)
def test_mitmproxy_still_goes_through_what_the_loop_replaces(name, words, reason):
    is_used = words in inspect.getsource(find(name))

    assert is_used, f"In mitmproxy {VERSION}, {name} no longer has `{words}`. The attempt loop needs it: {reason}."


def test_the_pin_allows_only_the_minor_version_that_is_tested():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    major, minor = map(int, re.findall(r"\d+", VERSION)[:2])

    assert f"mitmproxy>={major}.{minor},<{major}.{minor + 1}" in dependencies
