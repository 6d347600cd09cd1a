"""Reads a pin as well as this release can, since a later one may share the map and store values that it lacks."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args, get_origin

import orjson

from wireprune.model.decisions import NEWEST_NARRATION, Cut, Decision, Format, Verbatim
from wireprune.store import rows

_NEAREST = Format(NEWEST_NARRATION, "inline", 6000, 1500, 500, "", "if_empty", strict_order=False)


class Reading(NamedTuple):
    decision: Decision | None  # None for an unknown kind of fate: the turn is then planned afresh
    is_exact: bool


@lru_cache(1024)
def read(format_: str | None, cuts: str, flags: int) -> Reading:
    stored = _fields(format_)
    known = {name: value for name, value in stored.items() if _is_known(name, value)}
    nearest = orjson.dumps(_NEAREST._asdict() | known).decode() if format_ else None
    letters = "".join(letter if letter.lower() in rows.CUTS.values() else rows.CUTS[Cut.TRIMMED] for letter in cuts)
    decision = rows.decision_of(nearest, letters, flags)
    _, cuts_read, flags_read = rows.of_decision(decision)
    is_exact = known == stored and bool(stored) == bool(format_) and (cuts_read, flags_read) == (cuts, flags)
    return Reading(None if isinstance(decision, Verbatim) and not is_exact else decision, is_exact)


def _fields(format_: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := orjson.loads(format_ or ""), dict):
            return fields
    return {}


def _is_known(name: str, value: Any) -> bool:
    if name == "version":
        return value in range(1, NEWEST_NARRATION + 1)
    kind: Any = Format.__annotations__.get(name)
    if not kind:
        return False
    return value in get_args(kind) if get_origin(kind) is Literal else isinstance(value, kind)
