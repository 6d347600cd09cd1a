"""Saves model flows as the agent sent them, without credentials."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from mitmproxy import exceptions, http, io

from wireprune.proxy.recording import Recording
from wireprune.proxy.runtime import Runtime
from wireprune.support.errors import UserError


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
        self._recordings: dict[http.HTTPFlow, Recording] = {}
        self.tap = _ReplyTap(self._recordings, self._add_frame)

    def request(self, flow: http.HTTPFlow) -> None:
        with self._runtime.fail_open():
            if flow not in self._recordings and (self._runtime.route(flow) or self._runtime.fetched(flow)):
                shifts = self._runtime.gateway and self._runtime.gateway.shifts
                self._recordings[flow] = Recording(flow, shifts.keys.values() if shifts else ())

    def response(self, flow: http.HTTPFlow) -> None:
        if not flow.websocket:
            self._finish(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and (frame := flow.websocket.messages[-1]).from_client and not frame.injected:
            self._add_frame(flow)

    def _add_frame(self, flow: http.HTTPFlow) -> None:
        if (recording := self._recordings.get(flow)) and flow.websocket:
            with self._runtime.fail_open():
                self._save(recording.add_frame(flow, flow.websocket.messages[-1]))

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        self._finish(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        self._finish(flow)

    def done(self) -> None:
        for flow in list(self._recordings):
            self._finish(flow)
        self._file.close()

    def _finish(self, flow: http.HTTPFlow) -> None:
        if recording := self._recordings.pop(flow, None):
            with self._runtime.fail_open():
                self._save(recording.rest(flow))

    def _save(self, copy: http.HTTPFlow | None) -> None:
        if copy:
            try:
                io.FlowWriter(self._file).add(copy)
                self._file.flush()
            except OSError as error:
                self._runtime.warn(f"the recording is incomplete: {error.strerror}")


class _ReplyTap:
    """Sees what the agent gets, and so no attempt that failed."""

    def __init__(self, recordings: dict[http.HTTPFlow, Recording], add_frame: Callable[[http.HTTPFlow], None]) -> None:
        self._recordings, self._add_frame = recordings, add_frame

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow in self._recordings and flow.response and (relay := flow.response.stream):
            chunks = self._recordings[flow].chunks

            def keep(chunk: bytes) -> bytes | Iterable[bytes]:
                chunks.append(chunk)
                return relay(chunk) if callable(relay) else chunk

            flow.response.stream = keep

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and not (frame := flow.websocket.messages[-1]).from_client and not frame.dropped:
            self._add_frame(flow)
