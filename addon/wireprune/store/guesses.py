"""Reads and writes the guesses that replies carry. A request with no guess never comes here."""

from collections.abc import Iterable, Sequence

import orjson

from wireprune.model.decisions import Decision
from wireprune.model.guesses import GuessState, StoredGuess
from wireprune.store import rows
from wireprune.store.database import Database


def read(database: Database, replies: Sequence[int]) -> StoredGuess | None:
    """The guess that these replies, oldest first, were written under. A later reply's decision wins."""
    if not replies:
        return None
    sql = "SELECT requests, next_test, time, unreadable, flaws FROM guesses WHERE turn = ?"
    found = database.rows(sql, (replies[-1],))
    if not found:
        return None
    ((requests, next_test, time, unreadable, flaws),) = found
    sql = "SELECT earlier, format, cuts, flags FROM json_each(?) CROSS JOIN guessed_decisions ON turn = value"
    decided = database.rows(f"{sql} ORDER BY key", (orjson.dumps(list(replies)).decode(),))
    return StoredGuess(
        GuessState(requests, next_test, time, frozenset(orjson.loads(unreadable)), frozenset(orjson.loads(flaws))),
        {turn: rows.decision_of(*columns) for turn, *columns in decided},
    )


def write(database: Database, reply: int, state: GuessState, decisions: Iterable[tuple[int, Decision]]) -> None:
    database.run("UPDATE turns SET under_guess = 1 WHERE id = ?", (reply,))
    database.run("UPDATE turns SET led_to_guess = 1 WHERE id = (SELECT parent FROM turns WHERE id = ?)", (reply,))
    database.run(
        "REPLACE INTO guesses (turn, requests, next_test, time, unreadable, flaws) VALUES (?, ?, ?, ?, ?, ?)",
        (reply, state.requests, state.next_test, state.time, _listed(state.unreadable), _listed(state.flaws)),
    )
    database.run_each(
        "REPLACE INTO guessed_decisions (turn, earlier, format, cuts, flags) VALUES (?, ?, ?, ?, ?)",
        [(reply, turn, *rows.of_decision(decision)) for turn, decision in decisions],
    )


def _listed(keys: frozenset[int]) -> str:
    return orjson.dumps(sorted(keys)).decode()
