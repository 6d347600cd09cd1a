"""Reads a mitmproxy flow file or a HAR, as far as it can be read."""

import base64
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pydantic_core
from mitmproxy import exceptions, http, io
from mitmproxy.io.har import request_to_flow
from mitmproxy.websocket import WebSocketData, WebSocketMessage
from wsproto.frame_protocol import Opcode

from wireprune.reports import phrases
from wireprune.support.errors import UserError

_NEITHER = "is neither a mitmproxy flow file nor a HAR"
_LAST_TOKEN = re.compile(r"[\w\\.+-]{0,12}\s*")  # part of a number, a keyword or an escape
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, AssertionError, OverflowError, RecursionError)


class Capture:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.progress = 0.0  # the share of the file that has been read
        self.fault = ""  # why part of the file could not be read

    def flows(self) -> Iterator[http.HTTPFlow]:
        try:
            with self.path.open("rb") as file:
                start = file.peek(16)[:16]
                if not start:
                    self._fail("is empty")
                elif start.partition(b":")[0].isdigit():  # a flow file begins with the length of its first flow
                    yield from self._saved_flows(file)
                else:
                    yield from self._har_flows(file.read())
        except OSError as error:
            raise UserError(f"can't read {self.path}: {error.strerror}") from None

    def _fail(self, cause: str) -> None:
        self.fault = self.fault or f"{self.path} {cause}"

    def _saved_flows(self, file: BinaryIO) -> Iterator[http.HTTPFlow]:
        size, whole = os.fstat(file.fileno()).st_size, 0
        try:
            for flow in io.FlowReader(file).stream():
                whole, self.progress = whole + 1, file.tell() / size if size else 0.0
                if isinstance(flow, http.HTTPFlow):
                    yield flow
        except (exceptions.FlowReadException, MemoryError, *_MALFORMED) as error:
            # Mitmproxy gives one message for all of these faults, so the cause tells them apart. A cut-off file shows
            # as a read past its end.
            cause = error.__cause__
            if isinstance(cause, IndexError) or (cause and "length prefix" in str(cause) and not file.read(1)):
                self._fail(f"is cut off after {phrases.count(whole, 'whole flow')}")
            elif "version" in str(error):
                self._fail(f"is in a format that this mitmproxy can't read: {str(error)[:200]}")
            else:
                self._fail(f"is damaged after {phrases.count(whole, 'whole flow')}" if whole else _NEITHER)

    def _har_flows(self, raw: bytes) -> Iterator[http.HTTPFlow]:
        entries = self._har_entries(raw)
        for number, entry in enumerate(entries, 1):
            self.progress = number / len(entries)
            try:
                flow = _har_flow(entry)
            except (exceptions.OptionsError, *_MALFORMED) as error:
                cause = f"has no {error}" if isinstance(error, KeyError) else "is malformed"
                self._fail(f"has entries that were skipped: the first is entry {number}, which {cause}")
            else:
                yield flow

    def _har_entries(self, raw: bytes) -> list[Any]:
        try:
            document = json.loads(raw)
        except (ValueError, RecursionError) as error:
            return self._entries_before(error, raw)
        match document:
            case {"log": {"entries": list(entries)}}:
                return entries
        self._fail("is JSON, but not a HAR: it has no log.entries")
        return []

    def _entries_before(self, error: Exception, raw: bytes) -> list[Any]:
        readable = error.doc[: error.pos] if isinstance(error, json.JSONDecodeError) else raw
        try:
            entries = list(pydantic_core.from_json(readable, allow_partial=True)["log"]["entries"][:-1])
        except _MALFORMED:
            entries = []
        if not entries and b'"log"' not in raw[:256]:
            self._fail(_NEITHER)
        elif _ran_off_the_end(error):
            self._fail(f"is cut off after {phrases.count(len(entries), 'whole entry', 'whole entries')}")
        else:
            self._fail(f"is not valid JSON: {error}")
        return entries


def _ran_off_the_end(error: Exception) -> bool:
    if isinstance(error, json.JSONDecodeError):
        return error.msg.startswith("Unterminated") or bool(_LAST_TOKEN.fullmatch(error.doc, error.pos))
    return isinstance(error, UnicodeDecodeError) and error.end == len(error.object)


def _har_flow(entry: Any) -> http.HTTPFlow:
    flow = request_to_flow(entry)
    content = entry["response"]["content"]
    if flow.response and not content.get("encoding"):
        try:
            (flow.response.content or b"").decode()
        except UnicodeDecodeError:  # mitmproxy takes an event stream for Latin-1, and browsers don't
            flow.response.content = content["text"].encode(errors="replace")
    if frames := entry.get("_webSocketMessages"):  # Chrome and mitmproxy write these, but mitmproxy doesn't read them
        flow.websocket = WebSocketData(messages=[_har_frame(frame) for frame in frames])
    return flow


def _har_frame(frame: Any) -> WebSocketMessage:
    is_text = frame["opcode"] == Opcode.TEXT
    content = frame["data"].encode(errors="backslashreplace") if is_text else base64.b64decode(frame["data"])
    return WebSocketMessage(Opcode.TEXT if is_text else Opcode.BINARY, frame["type"] == "send", content)
