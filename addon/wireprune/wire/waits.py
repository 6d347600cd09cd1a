"""How long a provider asks to be left alone."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from email.utils import parsedate_to_datetime

from wireprune.catalog.waits import WAITS, WaitRule

_MAX_BODY, _MAX_VALUE = 20_000, 60
# A JSON field, also inside a string. Its value may be a protobuf Duration.
_FIELD = re.compile(r'"([\w-]{1,60})\\*":\s*(?:\{\s*"seconds":\s*)?(?:\\*"([^"\\]{1,60})|([\d.]{1,30}))')
# What may stand before a value: punctuation, or the start of an IETF RateLimit header that shows no room.
_LEAD = re.compile(r"^(.*\b(r|remaining)=0[;,] ?(t|reset)=|[ ~:]+)")
_NUMBER = r"\d{1,16}(?:\.\d+)?"
_UNITS = {
    "ms|millisecond|毫秒": 0.001,
    "s|sec|second|秒": 1,
    "m|min|minute|分钟|分": 60,
    "h|hr|hour|小时": 3600,
    "d|day|天": 86400,
    "week": 604800,
}
_UNIT_S = {unit: seconds for units, seconds in _UNITS.items() for unit in units.split("|")}
_SPAN = re.compile(rf"({_NUMBER}) ?({'|'.join(_UNIT_S)})s?(?![a-z])(?:,? ?(?:and )?)", re.IGNORECASE | re.ASCII)
_CLOCK_SPAN = re.compile(r"(\d\d):(\d\d):(\d\d)\b")
_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:T| at | )(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|GMT|[+-]\d\d:?\d\d)?")
_UNIX_S, _UNIX_MS = 1e9, 1e12  # a number above these is a moment
_BEIJING = timezone(timedelta(hours=8))


def stated_wait(body: bytes, message: str, headers: Mapping[str, str], *, is_limit: bool) -> float | None:
    """In seconds. `headers` are by lower-case name. `is_limit` says that the error is about rate or quota."""
    text = f"{body[:_MAX_BODY].decode(errors='replace')}\n{message}"  # the body may have the words in \u escapes
    named = {name.lower(): quoted or bare for name, quoted, bare in _FIELD.findall(text)} | dict(headers)
    for row in WAITS:
        if is_limit or not row.gauges:
            waits = (_seconds(value, name) for name, value in _values(row, named, text))
            if found := [wait for wait in waits if wait is not None]:
                return max(0.0, *found)
    return None


def _values(row: WaitRule, named: Mapping[str, str], text: str) -> Iterator[tuple[str, str]]:
    """Each with its name, or the words before it."""
    for name, value in named.items():
        if row.names and row.names.fullmatch(name) and not _has_room(row, name, named):
            yield name, value
    for wording in row.wordings:
        for match in wording.finditer(text):
            yield match[0].rstrip(" :="), text[match.end() : match.end() + _MAX_VALUE]


def _has_room(row: WaitRule, name: str, named: Mapping[str, str]) -> bool:
    limit = re.sub(r"(-(ms|after|at|seconds))+$", "", name)
    readings = ((named.get(limit.replace("reset", gauge)), used_up) for gauge, used_up in row.gauges.items())
    return any(reading is not None and not used_up.fullmatch(reading) for reading, used_up in readings)


def _seconds(value: str, name: str) -> float | None:
    """Reads the start of the value."""
    value = _LEAD.sub("", value)
    if date := _ISO_DATE.match(value):
        return _until_iso(*date.groups())
    if name.endswith(" in") and (clock := _CLOCK_SPAN.match(value)):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    total, position = 0.0, 0
    while span := _SPAN.match(value, position):
        total, position = total + float(span[1]) * _UNIT_S[span[2].lower()], span.end()
    if position:
        return total
    if bare := re.match(rf'({_NUMBER})(?:$|[,;"\\)]|\.(?!\d))', value):
        number = float(bare[1])
        if number > _UNIX_S:
            return (number / 1000 if number > _UNIX_MS else number) - time.time()
        return number / 1000 if name.lower().endswith("ms") else number
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return None


def _until_iso(day: str, clock: str, zone: str | None) -> float | None:
    """z.ai names no zone, and means Beijing's. If that moment has passed, the provider must mean another."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(f"{day}T{clock}{'Z' if zone in ('UTC', 'GMT') else zone or ''}")
        if moment.tzinfo:
            return moment.timestamp() - time.time()
        waits = (moment.replace(tzinfo=guess).timestamp() - time.time() for guess in (_BEIJING, UTC))
        return next((wait for wait in waits if wait > 0), None)
    return None
