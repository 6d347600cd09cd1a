"""Reads a provider's error. Many echo the request, whose words must never pass for the provider's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wireprune.catalog.errors import HISTORY, INVALID, ErrorKind, ErrorRule, known_refusal, says_invalid
from wireprune.catalog.failures import Signs, failure_kind
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, objects, string
from wireprune.wire.waits import stated_wait

_CODE_KEYS = frozenset(("code", "type", "status", "reason", "error_code", "error_type", "status_code", "__type"))
_MESSAGE_KEYS = frozenset(
    (
        *(
            "error",
            "errors",
            "innererror",
            "inner_error",
            "response",
            "metadata",
            "raw",
            "detail",
            "details",
            "violations",
        ),
        *("message", "Message", "msg", "description", "param", "loc", "quotaId", "quota_limit"),
        *("base_resp", "status_msg", "choices"),
    )
)
_REPLY_KEYS = frozenset(("type", "event_type", "id", "choices", "candidates"))
_ECHO = re.compile(r"""(\binput_value=|['"]input['"]: ).*""")  # pydantic's, where a server made a string of it
_CODE_IN_MESSAGE = re.compile(r"^\[(\d{4})\]|[a-z] \((\d{4})\)$")  # as z.ai and MiniMax write it
_MAX_MESSAGE, _MAX_DEPTH = 20_000, 8
_BESIDE, _QUOTES = 4, ("'", '"', "`")
_ID = re.compile(r"\b[a-z]{2,10}_[A-Za-z0-9_-]{12,}")
COMPOUND_NAME = re.compile(r"_|[a-z][A-Z]")  # such a name can't be mistaken for a word of the sentence
_LONG_WAIT_S = 900  # a rate limit that lasts so long is a quota


@dataclass(frozen=True, slots=True)
class UpstreamError:
    """Any failure of an attempt: a status, an error inside a stream, or a dead connection."""

    kind: ErrorKind
    status: int = 0  # 0 if it came with none
    message: str = ""
    rule: ErrorRule | None = None  # the known wording of a refused history
    parameter: str = ""  # the field outside the history that it names
    item: int | None = None  # the index of the sent history's entry that it names
    ids: frozenset[str] = frozenset()  # the ids in the request that it names
    wait: float | None = None  # in seconds, as the provider asks
    may_have_arrived: bool = False  # the connection broke after the request had left
    is_timeout: bool = False  # wireprune stopped waiting, and the provider might yet have answered

    @property
    def blames_history(self) -> bool:
        return self.kind == "invalid" and not self.parameter

    @property
    def may_hide_flaw(self) -> bool:
        """A server may fail on a broken turn, or call a request too large for the sake of one image."""
        return self.kind in ("server", "context") and not self.is_timeout

    @property
    def is_unknown(self) -> bool:
        """A refusal that says neither what is wrong nor where."""
        return self.blames_history and not (self.rule or self.item is not None or self.ids)

    @property
    def gist(self) -> tuple[int, str]:
        """The same for two errors that differ only in their ids and numbers."""
        return self.status, re.sub(r"\S*\d\S*", "", self.message)[:200]


def read_error(status: int, error: Any, request: bytes, fields: Json, headers: Mapping[str, str]) -> UpstreamError:
    """`error` is a body, or an event of a stream. `fields` are the request's, outside its history."""
    said = [(key, _ECHO.sub("", text[:_MAX_MESSAGE])) for key, text in _strings("message", error, _MAX_DEPTH)]
    codes = _codes(said, headers)
    # An error inside a 200 often gives its status as a code.
    implied_status = status or min((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), default=0)
    message = " ".join(text for _, text in said)[:_MAX_MESSAGE]

    is_echo = partial(_is_echo, request)
    read_wait = partial(stated_wait, error if isinstance(error, bytes) else jsonio.dumps(error), message, headers)
    signs = Signs(implied_status, codes, headers, message, read_wait(is_limit=False))
    may_quote_request = implied_status in (0, *INVALID)
    kind = failure_kind(signs, is_echo if may_quote_request else lambda _: False)
    if kind == "policy":
        return UpstreamError(kind, status, message)
    rule = known_refusal(status, message, is_echo)
    # If the user has pasted a known refusal, its words pick no repair, but a 500 with them is still a refusal.
    rule_ignoring_echo = known_refusal(status, message, lambda _: False) if status not in INVALID else None
    is_invalid = implied_status in INVALID or (not implied_status and says_invalid(codes))
    if not (rule or rule_ignoring_echo or (is_invalid and not kind)):
        wait = read_wait(is_limit=kind in ("rate", "quota"))
        if kind == "rate" and (wait or 0) >= _LONG_WAIT_S:
            kind = "quota"
        by_status: ErrorKind = "other" if 0 < implied_status < 500 else "server"
        return UpstreamError(kind or by_status, implied_status, message, wait=wait)

    place = HISTORY.item.search(message)
    ids = frozenset(id_ for id_ in _ID.findall(message)[:8] if re.search(r"\d", id_) and f'"{id_}"'.encode() in request)
    parameter = "" if rule or place or ids else _named_parameter(said, fields)
    return UpstreamError("invalid", status, message, rule, parameter, int(place[1]) if place else None, ids)


def is_error(event: Json) -> bool:
    """For an event or a whole body under a 200, in the forms that hosts use whatever their dialect."""
    if event.get("error") or event.get("success") is False or child(event, "base_resp").get("status_code"):
        return True
    if event.get("object") == "error" or event.get("type") in ("error", "response.failed", "response.error"):
        return True
    is_bare_message = string(event, "message", "msg", "detail") and _REPLY_KEYS.isdisjoint(event)
    return bool(is_bare_message) or any(choice.get("error") for choice in objects(event, "choices"))


def _codes(said: list[tuple[str, str]], headers: Mapping[str, str]) -> frozenset[str]:
    codes = {text for key, text in said if key in _CODE_KEYS}
    codes |= {found[1] or found[2] for _, text in said if (found := _CODE_IN_MESSAGE.search(text))}
    codes.add(headers.get("x-amzn-errortype", "").partition(":")[0])
    return frozenset(form.lower() for code in codes for form in (code, code.partition(".")[0]) if form)


def _named_parameter(said: list[tuple[str, str]], fields: Json) -> str:
    """The request's field that the error names. In doubt none, so that the agent's own history is still tried."""
    sentences = [text for key, text in said if key not in _CODE_KEYS]
    if any(map(HISTORY.words.search, sentences)):
        return ""
    nested = (name for value in fields.values() if isinstance(value, dict) for name in value)
    names = [name for name, value in fields.items() if value != []]  # the history stands there as an empty list
    for name in (*names, *nested):
        word = re.escape(name)
        marked = rf"""^{word}\b|['"`]{word}['"`.\[]|\b{word}(:|\.\w|\[)|(parameter|field|argument|for):? {word}\b"""
        if any(re.search(rf"\b{word}\b" if COMPOUND_NAME.search(name) else marked, text) for text in sentences):
            return name
    return ""


def _is_echo(request: bytes, match: re.Match[str]) -> bool:
    """Whether the error quotes these words from the request: it holds them too, with the characters on one side."""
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
