"""Shifts, for `shift status`, `status` and `stats`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from wireprune.model.shifts import MAIN, NEVER, SIDE, Failure, Order, Shift
from wireprune.shifting import phrases
from wireprune.shifting.outages import COOLDOWN_S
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
    ending = "It is still active" if shift.holds else f"It ended: {phrases.ENDINGS[shift.state]}"
    return f"{_moment(shift.time).astimezone():%Y-%m-%d %H:%M}: shift from {phrases.described(shift)}. {ending}."


def in_brief(shift: Shift) -> str:
    return f"shifted from {shift.source.model} ({phrases.cause(shift)}; {phrases.payback(shift)})"


def ends_at(shift: Shift, overview: Overview) -> float | None:
    """When the model that a fallback left has cooled down. None if no cooldown runs."""
    cooldown = overview.cooldowns.get(shift.left) if shift.is_fallback else None
    return cooldown.until if cooldown else None


def until(shift: Shift, overview: Overview) -> str:
    if shift.cause == "context":
        return "until the history has shrunk"
    if not shift.is_fallback:
        return "until `wireprune shift reset`" if shift.cause == "manual" else ""
    when = ends_at(shift, overview)
    if shift.cause == "failure" and not when and 0 <= time.time() - shift.time < COOLDOWN_S:
        when = shift.time + COOLDOWN_S
    return f"until {_clock(when)}" if when else "until the next prompt"


def until_json(shift: Shift, overview: Overview) -> str | None:
    when = ends_at(shift, overview)
    return _moment(when).isoformat(timespec="seconds") if when else None


def failure_json(failure: Failure) -> Json:
    targets = [
        {"target": each.name or None, "model": each.model or None, "cause": each.kind, "problem": each.problem}
        for each in failure.targets
    ]
    return {"time": _moment(failure.time).isoformat(timespec="seconds"), "targets": targets}


def ordered(order: Order) -> str:
    if order.obstacle:
        return f"can't move to target {order.target!r} yet ({order.obstacle})"
    return f"moves to target {order.target!r} at its next request"


def in_force(shifts: Sequence[Shift]) -> Shift | None:
    return next((shift for shift in reversed(shifts) if shift.holds and shift.thread == MAIN), None)


def overview_lines(overview: Overview) -> list[str]:
    failed = (
        f"{name}: at {_clock(failure.time)} {phrases.all_failed(failure.targets)}"
        for name, failure in overview.failures.items()
    )
    holding = [
        f"{name}: shift from {phrases.described(shift)} {until(shift, overview)}".rstrip()
        for name, shift in _holding(overview)
    ]
    holding += (f"{name}: {ordered(order)}" for name, order in overview.orders.items())
    paused = (
        f"{name}: rules are paused since you chose a model. `wireprune shift reset` resumes them"
        for name in sorted(overview.paused)
    )
    accounts = Counter(author for author, _ in overview.cooldowns)
    cooling = (
        f"{author.model} is avoided until {_clock(end)} ({phrases.CAUSES[cause]})"
        + (f", for account {account[:6]}" if accounts[author] > 1 and account else "")
        for (author, account), (end, cause) in overview.cooldowns.items()
    )
    away = ["You are away."] if overview.away else []
    return [*failed, *(holding or ["No shift is active."]), *paused, *cooling, *away]


def overview_json(overview: Overview) -> Json:
    cooldowns = [
        author._asdict() | {"until": _moment(end).isoformat(timespec="seconds"), "cause": cause, "account": who or None}
        for (author, who), (end, cause) in overview.cooldowns.items()
    ]
    shifts = [{"conversation": name, **as_json(shift)} for name, shift in _holding(overview)]
    return {
        "shifts": shifts,
        "paused": sorted(overview.paused),
        "cooldowns": cooldowns,
        "afk": overview.away,
        "failures": [{"conversation": name, **failure_json(failure)} for name, failure in overview.failures.items()],
        "moves": [
            {"conversation": name, "target": order.target, "obstacle": order.obstacle or None}
            for name, order in overview.orders.items()
        ],
    }


def _holding(overview: Overview) -> Iterator[tuple[str, Shift]]:
    return ((name, shift) for name, shifts in overview.shifts.items() for shift in shifts if shift.holds)


def _clock(when: float) -> str:
    local = _moment(when).astimezone()
    return f"{local:%H:%M}" if local.date() == _moment(time.time()).astimezone().date() else f"{local:%b %d %H:%M}"


def _moment(when: float) -> datetime:
    return datetime.fromtimestamp(when, UTC)
