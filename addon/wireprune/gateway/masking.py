"""Hides a target's key where its host quotes it in an error after content has begun.

Content stays as it is, even if it holds the key. The mask is as long as the key, so a stated length still holds.
"""

from wireprune.support.jsonio import child
from wireprune.wire.dialects.base import parse_arguments
from wireprune.wire.errors import is_error


class KeyMask:
    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._mask = b"[key]".ljust(len(key), b"*")[: len(key)]
        self._beginnings = tuple(self._key[:size] for size in range(1, len(key)))
        self._passed = bytearray()  # what has gone on of the line that is open
        self._held = b""  # the rest of that line, once it may hold the key

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        end = data.rfind(b"\n") + 1
        whole, rest = data[:end], data[end:]
        if self._key in whole:
            whole = b"".join(map(self._masked, whole.splitlines(keepends=True)))
        if end:
            self._passed.clear()
        if rest and (self._key in rest or rest.endswith(self._beginnings)):
            self._held = rest
            return whole
        self._held = b""
        self._passed += rest
        return whole + rest

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held and self._masked(held)

    def _masked(self, end_of_line: bytes) -> bytes:
        line, self._passed = self._passed + end_of_line, bytearray()
        event = parse_arguments(line.removeprefix(b"data:").decode(errors="replace"))
        is_content = isinstance(event, dict) and not (is_error(event) or is_error(child(event, "response")))
        return end_of_line if is_content else end_of_line.replace(self._key, self._mask)
