"""Shifts, and what they depend on: each thread's last prompt, its last failure, and what the user asked for."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from wireprune.model.requests import LoggedRequest
from wireprune.model.shifts import (
    ANY_ACCOUNT,
    MAIN,
    Cooldown,
    Failure,
    ModelAccount,
    Order,
    Shift,
    ShiftState,
    ShiftUpdate,
    TargetFailure,
    Thread,
)
from wireprune.store import cooldowns, refusals, rows, upkeep
from wireprune.store.database import Database
from wireprune.store.rows import author_of
from wireprune.store.session_map import SessionMap

_COLUMNS = "thread, number, source, target, name, cause, rule, time, adaptation, state, size, pays_after"
# A failure is old news once its conversation has gone on. A title that is answered doesn't show that for the main line.
_IS_LAST_WORD = """NOT EXISTS (
    SELECT 1 FROM requests WHERE requests.conversation = failures.conversation AND requests.time > failures.time
    AND status BETWEEN 200 AND 299 AND (holds_turns OR thread != '')
)"""
# A proxy with no shift settings ends no stored shift, so a shift is also over once the model that it left has taken
# the conversation back. A sub-agent that stays on that model is told apart by making no switch.
_SOURCE_IS_BACK = """EXISTS (
    SELECT 1 FROM requests AS later, (
        SELECT max(id) AS last_shifted FROM requests WHERE conversation = shifts.conversation
        AND target = shifts.target AND time >= shifts.time AND status BETWEEN 200 AND 299
    )
    WHERE later.conversation = shifts.conversation AND later.target = shifts.source AND later.time > shifts.time
    AND status BETWEEN 200 AND 299 AND holds_turns AND (last_shifted IS NULL OR (switched AND later.id > last_shifted))
)"""
_HAS_LAPSED = f"CASE WHEN state = 'active' AND thread = '' AND source != target THEN {_SOURCE_IS_BACK} END"


class Overview(NamedTuple):
    shifts: dict[str, list[Shift]]  # by conversation, oldest first
    paused: frozenset[str]
    cooldowns: dict[ModelAccount, Cooldown]
    away: bool
    failures: dict[str, Failure]  # by conversation
    orders: dict[str, Order]  # by conversation


def find_conversation(database: Database, session: str, inherited: int | None) -> int | None:
    """The conversation that `conversation_for` would return, or None if it doesn't exist yet."""
    sql = "SELECT id FROM conversations WHERE name = ? OR (id = ? AND (minted OR ?)) ORDER BY name != ?"
    found = database.rows(sql, (session, inherited, not session, session))
    return int(found[0][0]) if found else None


def shift_state(database: Database, conversation: int | None, thread: str, *, dry: bool) -> ShiftState:
    sql = f"SELECT {_COLUMNS}, account FROM shifts WHERE conversation = ? AND dry = ? ORDER BY time, number"
    shifts = [_shift_of(row) for row in database.rows(sql, (conversation, dry))]
    sql = "SELECT thread, asked, prompt, prompts, paused FROM threads WHERE conversation = ? AND dry = ?"
    found = database.rows(f"{sql} AND thread IN (?, ?)", (conversation, dry, thread, MAIN))
    threads = {name: Thread(author_of(asked), prompt, n, bool(paused)) for name, asked, prompt, n, paused in found}
    sql = "SELECT time, targets FROM failures WHERE conversation = ? AND thread = ?"
    failures = [] if dry else database.rows(sql, (conversation, thread))
    sql = "SELECT target, obstacle FROM orders WHERE conversation = ?"
    orders = [] if dry or thread != MAIN else database.rows(sql, (conversation,))
    return ShiftState(
        thread=threads.get(thread, Thread())._replace(paused=any(each.paused for each in threads.values())),
        shifts=tuple(sorted((shift for shift in shifts if shift.thread == thread), key=lambda shift: shift.number)),
        cooldowns={} if dry else cooldowns.running(database),
        adaptations={shift.target: shift.adaptation for shift in reversed(shifts) if shift.name and shift.size},
        away=_is_away(database),
        failure=_failure_of(*failures[0]) if failures else None,
        order=Order(*orders[0]) if orders else None,
    )


def requests(database: Database, conversation: int | None) -> list[LoggedRequest]:
    found = database.named_rows("SELECT * FROM requests WHERE conversation = ? ORDER BY id", (conversation,))
    return [rows.request_of(row) for row in found]


def write(database: Database, conversation: int, change: ShiftUpdate) -> None:
    """Writes what changed in the shift state and no more, since other threads and processes share the cooldowns."""
    place, old, new = (conversation, change.dry), change.old, change.new
    if (thread := new.thread) != old.thread:
        insert = "INSERT OR REPLACE INTO threads (conversation, dry, thread, asked, prompt, prompts, paused)"
        values = (*place, change.thread, str(thread.asked), thread.prompt, thread.prompts, thread.paused)
        database.run(f"{insert} VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    if new.refusal:
        refusals.write(database, conversation, new.refusal)
    for shift in set(new.shifts) - set(old.shifts):
        insert = f"INSERT OR REPLACE INTO shifts (conversation, dry, {_COLUMNS}, account) VALUES (?{', ?' * 14})"
        database.run(insert, (*place, *_of_shift(shift)))
    cooldowns.write(database, old.cooldowns, new.cooldowns)
    if old.order and not new.order:
        database.run("DELETE FROM orders WHERE conversation = ? AND target = ?", (conversation, old.order.target))
    elif new.order and new.order != old.order:
        update = "UPDATE orders SET obstacle = ? WHERE conversation = ? AND target = ?"
        database.run(update, (new.order.obstacle, conversation, new.order.target))
    if old.failure and not new.failure:
        database.run("DELETE FROM failures WHERE conversation = ? AND thread = ?", (conversation, change.thread))
    elif new.failure and new.failure != old.failure:
        targets = orjson.dumps([tuple(target) for target in new.failure.targets]).decode()
        insert = "REPLACE INTO failures (conversation, thread, time, targets) VALUES (?, ?, ?, ?)"
        database.run(insert, (conversation, change.thread, new.failure.time, targets))


def order(database: Database, conversation: int, target: str) -> str:
    """Has the conversation's next request go to the target. Returns the conversation's name."""
    with database.transaction():
        database.run("REPLACE INTO orders (conversation, target) VALUES (?, ?)", (conversation, target))
        return str(database.rows("SELECT name FROM conversations WHERE id = ?", (conversation,))[0][0])


def has_move_to_provider(database: Database) -> bool:
    """Whether a move by hand to a target named PROVIDER/MODEL waits or holds, in any conversation."""
    holding = "SELECT 1 FROM shifts WHERE cause = 'manual' AND state IN ('pending', 'active') AND instr(name, '/')"
    return bool(database.rows(f"SELECT 1 FROM orders WHERE instr(target, '/') UNION ALL {holding} LIMIT 1"))


def latest_conversation(database: Database) -> int | None:
    """The one with the latest request, as for `wireprune status`."""
    found = database.rows("SELECT conversation FROM requests ORDER BY id DESC LIMIT 1")
    return int(found[0][0]) if found else None


def set_away(database: Database, away: bool) -> None:
    with database.transaction():
        database.run("DELETE FROM away")
        if away:
            database.run("INSERT INTO away (since) VALUES (?)", (time.time(),))


def reset(database: Database, conversation: int | None) -> int:
    """Ends shifts and lets rules fire again, in one conversation or for None in all. Returns how many ended."""
    chosen = "conversation = coalesce(?, conversation)"
    with database.transaction():
        holding = f"SELECT count(*) FROM shifts WHERE {chosen} AND state IN ('pending', 'active') AND NOT dry"
        ((count,),) = database.rows(holding, (conversation,))
        ended = (
            f"UPDATE shifts SET state = 'reset' WHERE {chosen} AND (cause = 'rule' OR state IN ('pending', 'active'))"
        )
        database.run(ended, (conversation,))
        database.run(f"UPDATE threads SET paused = 0 WHERE {chosen}", (conversation,))
        database.run(f"DELETE FROM failures WHERE {chosen}", (conversation,))
        database.run(f"DELETE FROM refusals WHERE {chosen}", (conversation,))
        count += len(database.rows(f"DELETE FROM orders WHERE {chosen} RETURNING 1", (conversation,)))
        database.run("DELETE FROM cooldowns")
        if conversation is None:
            database.run("DELETE FROM fits")  # what a target still refuses is learnt again
    return int(count)


def overview(folder: Path, conversation: str | None = None) -> Overview:
    """Shifts that a request has gone through, read without creating or changing a file."""
    with _readable(folder) as database:
        if not database:
            return Overview({}, frozenset(), {}, False, {}, {})
        chosen = (None if conversation is None else upkeep.find(SessionMap(database), conversation),)
        name = "(SELECT conversations.name FROM conversations WHERE id = conversation)"
        theirs = "conversation = coalesce(?, conversation) AND NOT dry"
        shifts: dict[str, list[Shift]] = {}
        is_old = database.version() < 3
        account = repr(ANY_ACCOUNT) if is_old else "account"
        sql = f"SELECT {name}, {_HAS_LAPSED}, {_COLUMNS}, {account} FROM shifts WHERE size AND {theirs}"
        for owner, has_lapsed, *row in database.rows(f"{sql} ORDER BY time, number", chosen):
            shift = _shift_of(row)
            shifts.setdefault(owner, []).append(shift._replace(state="returned") if has_lapsed else shift)
        paused = database.rows(f"SELECT {name} FROM threads WHERE paused AND {theirs}", chosen)
        theirs = "conversation = coalesce(?, conversation)"
        sql = (
            f"SELECT {name}, time, targets FROM failures WHERE {theirs} AND {_IS_LAST_WORD} ORDER BY thread = '', time"
        )
        failures = [] if is_old else database.rows(sql, chosen)
        orders = [] if is_old else database.rows(f"SELECT {name}, target, obstacle FROM orders WHERE {theirs}", chosen)
        return Overview(
            shifts=shifts,
            paused=frozenset(owner for (owner,) in paused),
            cooldowns=cooldowns.running(database),
            away=_is_away(database),
            failures={owner: _failure_of(when, targets) for owner, when, targets in failures},
            orders={owner: Order(*fields) for owner, *fields in orders},
        )


@contextmanager
def _readable(folder: Path) -> Iterator[Database | None]:
    if not upkeep.has_map(folder):
        yield None
        return
    with closing(Database(folder, read_only=True)) as database:
        yield database if database.version() >= 2 else None


def _failure_of(when: float, targets: str) -> Failure:
    return Failure(when, tuple(TargetFailure(*target) for target in orjson.loads(targets)))


def _is_away(database: Database) -> bool:
    return bool(database.rows("SELECT 1 FROM away"))


def _shift_of(row: Any) -> Shift:
    thread, number, source, target, name, cause, rule, when, adaptation, state, size, pays_after, account = row
    return Shift(
        thread=thread,
        number=number,
        source=author_of(source),
        target=author_of(target),
        name=name,
        cause=cause,
        rule=rule,
        time=when,
        adaptation=adaptation,
        state=state,
        size=size,
        pays_after=pays_after,
        account=account,
    )


def _of_shift(shift: Shift) -> tuple[Any, ...]:
    what = (shift.thread, shift.number, str(shift.source), str(shift.target), shift.name, shift.cause, shift.rule)
    return (*what, shift.time, shift.adaptation, shift.state, shift.size, shift.pays_after, shift.account)
