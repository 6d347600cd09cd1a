"""Takes credentials out of one flow's bodies: by their place, and then by value wherever they are echoed. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from wireprune.catalog.secrets import ENVELOPES, SCHEMAS, SECRETS, plain
from wireprune.support import jsonio
from wireprune.support.jsonio import Json

REDACTED = "redacted"
_SECRET_NAME = re.compile(r"(?i)auth|key|token|secret|passw|cookie|credential|connection.?string|url$|endpoint")
# Values too plain to be secrets. Redacting a dummy key such as `anything` would damage the conversation's text.
_HARMLESS = re.compile(r".{0,7}|[a-z_ -]{0,15}")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")
_IN_A_URL = re.compile(r"(?:[?&][^=&]*(?i:auth|key|token|secret|sig|code)[^=&]*=|//[^/:@]*:(?=[^/]*@))([^&#@]+)")
_LINE_OF_JSON = re.compile(rb"(?m)^((?:data:)? *)(\{.*\})")


class Redactor:
    def __init__(self) -> None:
        self._echoes: set[bytes] = set()

    def note(self, name: str, value: str) -> None:
        """Notes a header, parameter or field that is left out. If it is a secret, its echoes are redacted too."""
        if not _SECRET_NAME.search(name):
            return
        for secret in (_SCHEME.sub("", value), *_IN_A_URL.findall(value)):
            if not _HARMLESS.fullmatch(secret):
                spelt = json.dumps(secret)[1:-1]
                forms = (secret, spelt, spelt.replace("/", r"\/"), spelt.replace("&", r"\u0026"))
                self._echoes.update(form.encode(errors="replace") for form in forms)

    def request(self, body: bytes) -> bytes:
        """The request body without secrets. Empty if it is broken JSON, in which secrets can't be found."""
        try:
            return self._without_echoes(self._document(body))
        except (ValueError, RecursionError):
            return b"" if b"{" in body else self._without_echoes(body)

    def reply(self, body: bytes) -> bytes:
        """The reply body without secrets. It may be one JSON document, or a stream with one on each line."""
        try:
            body = self._document(body)
        except (ValueError, RecursionError):
            body = _LINE_OF_JSON.sub(self._line, body)
        return self._without_echoes(body)

    def _line(self, line: re.Match[bytes]) -> bytes:
        with suppress(ValueError, RecursionError):
            return line[1] + self._document(line[2])
        return line[0]

    def _document(self, raw: bytes) -> bytes:
        document = json.loads(raw)
        places = list(_in_envelope(document))
        for holder, key in places:
            holder[key] = self._blanked(holder[key], key)
        return jsonio.dumps(document) if places else raw

    def _blanked(self, value: Any, name: str) -> Any:
        """The value with its strings redacted. Its shape and its `type` fields are kept."""
        if isinstance(value, dict):
            return {
                key: item if key == "type" else self._blanked(item, name if key == "value" else key)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._blanked(item, name) for item in value]
        if isinstance(value, str):
            self.note(name, value)
            return REDACTED
        return value

    def _without_echoes(self, body: bytes) -> bytes:
        for echo in sorted(self._echoes, key=len, reverse=True):
            body = body.replace(echo, REDACTED.encode().ljust(len(echo), b"*"))  # binary frames state a length
        return body


def _in_envelope(value: Any) -> Iterator[tuple[Json, str]]:
    for node, key, name in _fields(value):
        if name in SECRETS[""]:
            yield node, key
        elif name in ENVELOPES:
            yield from _in_envelope(node[key])
        elif name in SECRETS:
            yield from _under(name, node[key])


def _under(holder: str, value: Any) -> Iterator[tuple[Json, str]]:
    for node, key, name in _fields(value):
        if name in SECRETS[holder]:
            yield node, key
        elif name not in SCHEMAS.get(holder, ()):
            yield from _under(holder, node[key])


def _fields(value: Any) -> Iterator[tuple[Json, str, str]]:
    """Yields (object, key, plain key) for each non-empty field of an object, or of each object in a list."""
    for node in value if isinstance(value, list) else [value]:
        if isinstance(node, dict):
            yield from ((node, key, plain(key)) for key, item in node.items() if item)
