"""A request that travels in base64 inside another, as when Bedrock counts an InvokeModel body."""

import base64
from dataclasses import dataclass

from wireprune.support import jsonio
from wireprune.support.errors import Unreadable
from wireprune.support.jsonio import Json
from wireprune.wire.parsing import Incoming

_NEAR_THE_START = 64


@dataclass(frozen=True, slots=True)
class Envelope:
    inner: Incoming
    outer: Json
    at: tuple[str, ...]

    def around(self, body: bytes) -> bytes:
        return jsonio.dumps(_with(self.outer, self.at, base64.b64encode(body).decode()))


def envelope_of(incoming: Incoming) -> Envelope | None:
    endpoint = incoming.route.endpoint
    encoded = endpoint.encoded
    if not encoded or f'"{encoded.at[-2]}"'.encode() not in incoming.raw[:_NEAR_THE_START]:
        return None
    try:
        value = outer = jsonio.loads(incoming.raw)
        for key in encoded.at:
            value = value[key]
        raw = base64.b64decode(value)
    except (ValueError, LookupError, TypeError):
        raise Unreadable(f"it has no request in {'.'.join(encoded.at)}") from None
    endpoint = endpoint.model_copy(update={"dialect": encoded.dialect, "only_with": encoded.only_with, "encoded": None})
    return Envelope(Incoming(incoming.route._replace(endpoint=endpoint), incoming.headers, raw), outer, encoded.at)


def _with(node: Json, path: tuple[str, ...], value: str) -> Json:
    key, rest = path[0], path[1:]
    return {**node, key: _with(node[key], rest, value) if rest else value}
