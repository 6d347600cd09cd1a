"""Saves model flows as the agent sent them, without credentials."""

import json
import os
from dataclasses import replace
from pathlib import Path

from mitmproxy import connection, exceptions, http, io
from mitmproxy.websocket import WebSocketData, WebSocketMessage

from wireprune.catalog.agents import TELLING_HEADERS
from wireprune.proxy import signing
from wireprune.proxy.runtime import RECORDED, Runtime
from wireprune.support import jsonio
from wireprune.support.errors import UserError

# Any other header could be some gateway's credential.
_KEPT_HEADERS = {
    *TELLING_HEADERS,
    *("host", "user-agent", "content-type", "content-encoding", "content-length", "connection", "upgrade"),
    *("anthropic-version", "anthropic-beta", "openai-beta"),
}
_KEPT_PARAMETERS = ("alt", "beta", "api-version")
# Remote MCP servers are declared in the body, with their tokens in any of these.
_SERVER_SECRETS = ("authorization", "authorization_token", "headers", "server_url", "url")


class FlowSaver:
    """It goes before the relays, and `tap` after them."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        try:
            if path.is_file():
                with path.open("rb") as file:
                    next(iter(io.FlowReader(file).stream()), None)
                path.chmod(0o600)
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")
        except (exceptions.FlowReadException, ValueError):
            raise UserError(f"can't record to {path}: it exists, and is not a flow file") from None
        except OSError as error:
            raise UserError(f"can't record to {path}: {error.strerror}") from None
        self._runtime = runtime
        self._copies: dict[http.HTTPFlow, http.HTTPFlow] = {}
        self.tap = _ReplyTap(self._copies)

    def request(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if self._runtime.route(flow):
                client = connection.Client(peername=("", 0), sockname=("", 0), proxy_mode=flow.client_conn.proxy_mode)
                copy = http.HTTPFlow(client, connection.Server(address=None))
                copy.request, copy.metadata[RECORDED] = _without_credentials(flow.request), True
                self._copies[flow] = copy

    def response(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and flow in self._copies:
            self._copies[flow].websocket = WebSocketData()
        else:
            self._save(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if (copy := self._copies.get(flow)) and copy.websocket and flow.websocket:
            last = flow.websocket.messages[-1]
            copy.websocket.messages.append(WebSocketMessage(last.type, last.from_client, _redacted(last.content)))

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        if (copy := self._copies.get(flow)) and copy.websocket and flow.websocket:
            copy.websocket = replace(flow.websocket, messages=copy.websocket.messages)  # or it replays as an error
        self._save(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        self._save(flow)

    def done(self) -> None:
        for flow in list(self._copies):
            self._save(flow)
        self._file.close()

    def _save(self, flow: http.HTTPFlow) -> None:
        if copy := self._copies.pop(flow, None):
            streamed = self.tap.chunks.pop(flow, [])
            if flow.response:
                copy.response = flow.response.copy()
                copy.response.headers = _kept(flow.response.headers)
                copy.response.raw_content = flow.response.raw_content or b"".join(streamed)
            copy.error = flow.error
            try:
                io.FlowWriter(self._file).add(copy)
                self._file.flush()
            except OSError as error:
                self._runtime.warn(f"the recording is incomplete: {error.strerror}")


class _ReplyTap:
    def __init__(self, recorded: dict[http.HTTPFlow, http.HTTPFlow]) -> None:
        self._recorded = recorded
        self.chunks: dict[http.HTTPFlow, list[bytes]] = {}

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow in self._recorded and flow.response and callable(relay := flow.response.stream):
            chunks = self.chunks[flow] = []

            def keep(chunk: bytes) -> bytes:
                chunks.append(chunk)
                relay(chunk)
                return chunk

            flow.response.stream = keep


def _kept(headers: http.Headers) -> http.Headers:
    return http.Headers(
        (name, value) for name, value in headers.fields if name.decode("latin-1").lower() in _KEPT_HEADERS
    )


def _redacted(body: bytes) -> bytes:
    try:
        request = json.loads(body)
        holders = [request, request.get("response") or {}, *filter(_is_object, request.get("input") or ())]
        servers = [s for holder in holders for key in ("tools", "mcp_servers") for s in holder.get(key) or ()]
    except (ValueError, RecursionError, AttributeError, TypeError):
        return body
    secrets = [(server, key) for server in filter(_is_object, servers) for key in _SERVER_SECRETS if server.get(key)]
    secrets += [(request, "api_key")] if "api_key" in request else []
    for holder, key in secrets:
        holder[key] = "redacted"
    return jsonio.dumps(request) if secrets else body


def _is_object(value: object) -> bool:
    return isinstance(value, dict)


def _without_credentials(request: http.Request) -> http.Request:
    copy = request.copy()
    copy.headers = _kept(request.headers)
    if signing.is_signed(request):
        copy.headers["authorization"] = "AWS4-HMAC-SHA256 redacted"  # so that a replay treats it the same
    if request.query:
        copy.query = [(name, value) for name, value in request.query.items() if name in _KEPT_PARAMETERS]
    body = copy.get_content(strict=False) or b""
    if (redacted := _redacted(body)) != body:
        copy.content = redacted
    return copy
