"""Cuts a reply's bytes into events, wherever the network cut them. No I/O."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol

import orjson

from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.wire.braces import Braces

_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")
_DATA_LINES = re.compile(rb"\n(?:data:|(?=\{))(.*)")
_DECODER = json.JSONDecoder()


class Framing(Protocol):
    def feed(self, chunk: bytes) -> list[Any]: ...


class ServerSentEvents:
    """Parses server-sent events.

    An event is complete at the end of its data line, since some clients don't wait for the blank line.
    Bare JSON counts as an event too: Gemini breaks off a stream with its error in that form.
    """

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []  # the lines so far of an event that has several
        self._braces = Braces()

    def feed(self, chunk: bytes) -> list[Any]:
        if not self._partial and not self._data and chunk.endswith(b"\n"):
            try:  # nearly always, each data line is a whole event
                return list(map(orjson.loads, _DATA_LINES.findall(b"\n" + chunk)))
            except orjson.JSONDecodeError:
                pass
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0], self._partial = b"".join((*self._partial, lines[0])), []
        if rest:
            self._partial.append(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                events += self._take_data(line[5:])
            elif line.startswith((b" ", b"}") if self._data else b"{"):
                events += self._take_data(line)
            elif len(line) <= 1:
                self._data = []
        return events

    def _take_data(self, line: bytes) -> list[Any]:
        self._data.append(line)
        is_first = len(self._data) == 1
        if is_first or self._braces.close_in(line):
            with suppress(ValueError):  # [DONE], or data that goes on in the next line
                event, self._data = jsonio.loads(b"".join(self._data)), []
                return [event]
        if is_first:
            self._braces = Braces()
            self._braces.close_in(line)
        return []


class JsonValues:
    """A plain reply, a JSON array that arrives bit by bit, or one value per line."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._braces = Braces()
        self._is_malformed = False

    def feed(self, chunk: bytes) -> list[Any]:
        if self._is_malformed:
            return []
        self._pending += chunk
        if not self._braces.close_in(chunk):
            return []
        text, position, events = self._pending.decode(errors="surrogateescape"), 0, []
        with suppress(ValueError):
            while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
                event, position = _DECODER.raw_decode(text, gap.end())
                events.append(event)
        self._pending, self._is_malformed = bytearray(text[position:].encode(errors="surrogateescape")), not events
        return events


class AwsEvents:
    """Bedrock's binary frames. Checking their CRCs is left to the client."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Any]:
        self._pending += chunk
        events = []
        while len(self._pending) >= 12:
            total, header_length = struct.unpack_from(">II", self._pending)
            if total < header_length + 16:
                raise Unreadable("an event frame has an impossible length")
            if len(self._pending) < total:
                break
            frame = bytes(self._pending[:total])
            del self._pending[:total]
            try:
                events.append(_aws_event(frame[12 : 12 + header_length], frame[12 + header_length : -4]))
            except (ValueError, IndexError):
                raise Unreadable("an event frame is malformed") from None
        return events


def _aws_event(headers: bytes, content: bytes) -> Any:
    named = dict(_headers(headers))
    kind, payload = named.get(b":event-type", b"error").decode(), jsonio.loads(content or b"{}")
    if exception := named.get(b":exception-type"):
        payload = {"__type": exception.decode(), **jsonio.as_object(payload)}
    if kind == "chunk":  # InvokeModel wraps each of the model's own events
        return jsonio.loads(base64.b64decode(jsonio.string(jsonio.as_object(payload), "bytes")))
    return {"type": kind, kind: payload}


_FIXED_WIDTHS = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # the other types carry their length


def _headers(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        start, width = (0, _FIXED_WIDTHS[kind]) if kind in _FIXED_WIDTHS else (2, int.from_bytes(data[:2]))
        yield name, data[start : start + width]
        data = data[start + width :]


def framing_for(content_type: str, first_bytes: bytes) -> Framing:
    if "amazon.eventstream" in content_type:
        return AwsEvents()
    # The ChatGPT backend names no content type, and some servers name the wrong one.
    return JsonValues() if first_bytes.lstrip().startswith((b"{", b"[")) else ServerSentEvents()
