"""Reads a provider's error. Many echo the request, whose words must never pass for the provider's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wireprune.catalog.errors import INVALID, ErrorKind, ErrorRule, failure_kind, known_refusal, says_invalid
from wireprune.support import jsonio

_CODE_KEYS = frozenset(("code", "type", "status", "reason", "error_code", "__type"))
_MESSAGE_KEYS = frozenset(
    (
        *("error", "errors", "innererror", "response", "metadata", "raw", "detail", "details", "violations"),
        *("message", "Message", "msg", "description", "param", "loc", "quotaId"),
    )
)
_ECHO = re.compile(r"""(\binput_value=|['"]input['"]: ).*""")  # pydantic's, where a server made a string of it
_MAX_MESSAGE, _MAX_DEPTH = 20_000, 8
_BESIDE, _QUOTES = 4, ("'", '"', "`")


@dataclass(frozen=True, slots=True, eq=False)
class UpstreamError:
    status: int  # 0 for an error within a stream
    message: str
    codes: frozenset[str]
    headers: Mapping[str, str]  # by lower-case name
    known: ErrorRule | None
    failure: ErrorKind | None
    is_invalid: bool  # the provider won't take this request, and might take another view of it
    original: object = None  # whatever the proxy needs to relay it later, as it came

    @property
    def is_in_stream(self) -> bool:
        return not self.status

    @property
    def is_passing(self) -> bool:
        """It says nothing about the request."""
        return self.failure in ("rate", "quota", "overload") or (self.status == 401 and not self.is_invalid)

    @property
    def gist(self) -> tuple[int, str]:
        """The same for two errors that differ only in their ids and numbers."""
        return self.status, re.sub(r"\S*\d\S*", "", self.message)[:200]


def read_error(
    status: int, error: Any, request: bytes, headers: Mapping[str, str] | None = None, original: object = None
) -> UpstreamError:
    """`error` is a body, or an event of a stream."""
    headers = headers or {}
    said = list(_strings("message", error, _MAX_DEPTH))
    codes = {text.lower() for key, text in said if key in _CODE_KEYS}
    codes |= {headers["x-amzn-errortype"].partition(":")[0].lower()} if "x-amzn-errortype" in headers else set()
    message = " ".join(_ECHO.sub("", text[:_MAX_MESSAGE]) for _, text in said)[:_MAX_MESSAGE]

    is_echo = partial(_is_echo, request)
    known = known_refusal(status, message, is_echo)
    failure = None if known else failure_kind(status, message, frozenset(codes), is_echo)
    # A user may have pasted the very error. It then picks no rung, but still admits its status.
    doubted = known_refusal(status, message, lambda _: False) if status not in INVALID else None
    says_so = status in INVALID or (not status and says_invalid(frozenset(codes)))
    is_invalid = bool(known or doubted) or (says_so and not failure)
    return UpstreamError(
        status, message, frozenset(codes), headers, known, None if is_invalid else failure, is_invalid, original
    )


def _is_echo(request: bytes, match: re.Match[str]) -> bool:
    """The request holds the words too, with what stands on one side of them. Or they stand in quotes."""
    message, start, end = match.string, match.start(), match.end()
    before, after = message[max(0, start - _BESIDE) : start], message[end : end + _BESIDE]
    is_quoted = before.endswith(_QUOTES) and after.startswith(_QUOTES)
    spans = (
        [match[0]] if is_quoted or not (before or after) else [before and before + match[0], after and match[0] + after]
    )
    # It may be quoted as text, or as the JSON that it came in.
    return any(jsonio.dumps(s)[1:-1] in request or s.encode(errors="replace") in request for s in spans if s)


def _strings(key: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Only under keys that hold the provider's own words. A gateway nests its upstream's error as a string."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = jsonio.loads(value)
        except (ValueError, RecursionError):
            depth = 0
    if isinstance(value, str | int):
        yield key, str(value)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _strings(key, item, depth - 1)
    elif isinstance(value, dict) and depth:
        for name, item in value.items():
            if name in _CODE_KEYS or name in _MESSAGE_KEYS:
                yield from _strings(name, item, depth - 1)
