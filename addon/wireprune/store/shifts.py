"""Shifts, and what they depend on: each thread's last prompt, cooldowns, and whether the user is away."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest
from wireprune.model.shifts import MAIN, Cooldown, Shift, ShiftState, ShiftUpdate, Thread
from wireprune.store import rows, upkeep
from wireprune.store.database import Database
from wireprune.store.rows import author_of
from wireprune.store.session_map import SessionMap

_COLUMNS = "thread, number, source, target, name, cause, rule, time, adaptation, state, size, pays_after"


class Overview(NamedTuple):
    shifts: dict[str, list[Shift]]  # by conversation, oldest first
    paused: frozenset[str]
    cooldowns: dict[Author, Cooldown]
    away: bool


def find_conversation(database: Database, session: str, inherited: int | None) -> int | None:
    """The conversation that `conversation_for` would return, or None if it doesn't exist yet."""
    sql = "SELECT id FROM conversations WHERE name = ? OR (id = ? AND (minted OR ?)) ORDER BY name != ?"
    found = database.rows(sql, (session, inherited, not session, session))
    return int(found[0][0]) if found else None


def shift_state(database: Database, conversation: int | None, thread: str, now: float, *, dry: bool) -> ShiftState:
    sql = f"SELECT {_COLUMNS} FROM shifts WHERE conversation = ? AND dry = ? ORDER BY time, number"
    shifts = [_shift_of(row) for row in database.rows(sql, (conversation, dry))]
    sql = "SELECT thread, asked, prompt, prompts, paused FROM threads WHERE conversation = ? AND dry = ?"
    found = database.rows(f"{sql} AND thread IN (?, ?)", (conversation, dry, thread, MAIN))
    threads = {name: Thread(author_of(asked), prompt, n, bool(paused)) for name, asked, prompt, n, paused in found}
    return ShiftState(
        thread=threads.get(thread, Thread())._replace(paused=any(each.paused for each in threads.values())),
        shifts=tuple(sorted((shift for shift in shifts if shift.thread == thread), key=lambda shift: shift.number)),
        cooldowns={} if dry else _cooldowns(database, now),
        adaptations={shift.target: shift.adaptation for shift in reversed(shifts) if shift.name and shift.size},
        away=_is_away(database),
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
    for shift in set(new.shifts) - set(old.shifts):
        insert = f"INSERT OR REPLACE INTO shifts (conversation, dry, {_COLUMNS}) VALUES (?{', ?' * 13})"
        database.run(insert, (*place, *_of_shift(shift)))
    for author in old.cooldowns.keys() - new.cooldowns.keys():
        database.run("DELETE FROM cooldowns WHERE author = ?", (str(author),))
    for author, cooldown in new.cooldowns.items() - old.cooldowns.items():
        insert = "INSERT OR REPLACE INTO cooldowns (author, until, cause) VALUES (?, ?, ?)"
        database.run(insert, (str(author), cooldown.until, cooldown.cause))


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
        database.run("DELETE FROM cooldowns")
    return int(count)


def overview(folder: Path, conversation: str | None = None) -> Overview:
    """Shifts that a request has gone through, read without creating or changing a file."""
    with _readable(folder) as database:
        if not database:
            return Overview({}, frozenset(), {}, False)
        chosen = (None if conversation is None else upkeep.find(SessionMap(database), conversation),)
        name = "(SELECT conversations.name FROM conversations WHERE id = conversation)"
        theirs = "conversation = coalesce(?, conversation) AND NOT dry"
        shifts: dict[str, list[Shift]] = {}
        sql = f"SELECT {name}, {_COLUMNS} FROM shifts WHERE size AND {theirs} ORDER BY time, number"
        for owner, *row in database.rows(sql, chosen):
            shifts.setdefault(owner, []).append(_shift_of(row))
        paused = database.rows(f"SELECT {name} FROM threads WHERE paused AND {theirs}", chosen)
        cooldowns = _cooldowns(database, time.time())
        return Overview(shifts, frozenset(owner for (owner,) in paused), cooldowns, _is_away(database))


@contextmanager
def _readable(folder: Path) -> Iterator[Database | None]:
    if not upkeep.has_map(folder):
        yield None
        return
    with closing(Database(folder, read_only=True)) as database:
        yield database if database.version() >= 2 else None


def _cooldowns(database: Database, now: float) -> dict[Author, Cooldown]:
    found = database.rows("SELECT author, until, cause FROM cooldowns WHERE until > ?", (now,))
    return {author_of(author): Cooldown(until, cause) for author, until, cause in found}


def _is_away(database: Database) -> bool:
    return bool(database.rows("SELECT 1 FROM away"))


def _shift_of(row: Any) -> Shift:
    thread, number, source, target, name, cause, rule, when, adaptation, state, size, pays_after = row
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
    )


def _of_shift(shift: Shift) -> tuple[Any, ...]:
    what = (shift.thread, shift.number, str(shift.source), str(shift.target), shift.name, shift.cause, shift.rule)
    return (*what, shift.time, shift.adaptation, shift.state, shift.size, shift.pays_after)
