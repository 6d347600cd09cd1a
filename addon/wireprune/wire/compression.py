"""Decompression piece by piece, up to a limit. mitmproxy's own takes whole bodies of any size."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from wireprune.support.errors import Unreadable
from wireprune.support.limits import MAX_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _zlib() -> Any:
    return zlib.decompressobj(zlib.MAX_WBITS | 32)


_FRAMED: dict[str, Callable[[], Any]] = {"gzip": _zlib, "deflate": _zlib, "zstd": zstd.ZstdDecompressor}


class Decompressor:
    def __init__(self, encoding: str, limit: int = MAX_BYTES) -> None:
        self._encoding, self._room = encoding.strip().lower() or "identity", limit
        if self._encoding not in (*_FRAMED, "br", "identity"):
            raise Unreadable(f"its content encoding, {self._encoding[:20]!r}, is unknown")
        self._engine: Any = brotli.Decompressor() if self._encoding == "br" else None

    @property
    def is_needed(self) -> bool:
        return self._encoding != "identity"

    @property
    def is_over_limit(self) -> bool:
        return self._room < 0

    def feed(self, chunk: bytes) -> bytes:
        chunk = self.feed_to_limit(chunk)
        if self._room < 0:
            raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB")
        return chunk

    def feed_to_limit(self, chunk: bytes) -> bytes:
        """What lies past the limit is left out."""
        try:
            if self._encoding == "br":
                chunk = self._engine.process(chunk, output_buffer_limit=self._room + 1)
            elif self._encoding != "identity":
                chunk = self._frames(chunk)
        except (zlib.error, zstd.ZstdError, brotli.error):
            raise Unreadable(f"it is not valid {self._encoding}") from None
        room, self._room = self._room, self._room - len(chunk)
        return chunk[:room]

    def _frames(self, chunk: bytes) -> bytes:
        pieces, room = [], self._room + 1
        while room and (chunk if self._engine else chunk.strip()):
            self._engine = engine = self._engine or _FRAMED[self._encoding]()
            pieces.append(engine.decompress(chunk, room))
            room, chunk = room - len(pieces[-1]), engine.unused_data
            if engine.eof:
                self._engine = None
        return b"".join(pieces)
