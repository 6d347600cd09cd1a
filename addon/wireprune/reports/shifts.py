"""Shifts, for `shift status`, `status` and `stats`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from wireprune.model.shifts import MAIN, NEVER, SIDE, Shift
from wireprune.shifting import phrases
from wireprune.store.shifts import Overview
from wireprune.support.jsonio import Json


def as_json(shift: Shift) -> Json:
    return {
        "time": _moment(shift.time).isoformat(timespec="seconds"),
        "from": shift.source._asdict(),
        "to": shift.target._asdict(),
        "target": shift.name or None,
        "agent": {MAIN: "main", SIDE: "side"}.get(shift.thread, "sub"),
        "cause": shift.cause,
        "rule": shift.rule or None,
        "state": shift.state,
        "pays_after": "never" if shift.pays_after == NEVER else shift.pays_after,
    }


def as_sentence(shift: Shift) -> str:
    ending = "It holds" if shift.holds else f"It ended: {phrases.ENDINGS[shift.state]}"
    return f"{_moment(shift.time).astimezone():%Y-%m-%d %H:%M}: shift from {phrases.described(shift)}. {ending}."


def in_brief(shift: Shift) -> str:
    return f"shifted from {shift.source.model} ({phrases.cause(shift)}; {phrases.payback(shift)})"


def in_force(shifts: Sequence[Shift]) -> Shift | None:
    return next((shift for shift in reversed(shifts) if shift.holds and shift.thread == MAIN), None)


def overview_lines(overview: Overview) -> list[str]:
    holding = [f"{name}: shift from {phrases.described(shift)}" for name, shift in _holding(overview)]
    paused = (f"{name}: rules rest since you chose a model" for name in sorted(overview.paused))
    cooling = (
        f"{author.model} cools down until {_moment(until).astimezone():%H:%M} ({phrases.CAUSES[cause]})"
        for author, (until, cause) in overview.cooldowns.items()
    )
    return [*(holding or ["No shift holds."]), *paused, *cooling, *(["You are away."] if overview.away else [])]


def overview_json(overview: Overview) -> Json:
    cooldowns = [
        {**author._asdict(), "until": _moment(until).isoformat(timespec="seconds"), "cause": cause}
        for author, (until, cause) in overview.cooldowns.items()
    ]
    shifts = [{"conversation": name, **as_json(shift)} for name, shift in _holding(overview)]
    return {"shifts": shifts, "paused": sorted(overview.paused), "cooldowns": cooldowns, "afk": overview.away}


def _holding(overview: Overview) -> Iterator[tuple[str, Shift]]:
    return ((name, shift) for name, shifts in overview.shifts.items() for shift in shifts if shift.holds)


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
