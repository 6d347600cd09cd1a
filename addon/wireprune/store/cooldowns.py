"""Cooldowns, each of one model for one account. They are timed by uptime, since the wall clock may jump."""

import time
from collections.abc import Mapping
from typing import Any

from wireprune.model.shifts import ANY_ACCOUNT, Cooldown, ModelAccount
from wireprune.store.database import Database
from wireprune.store.rows import author_of
from wireprune.support import uptime

_LONGEST_OF_VERSION_2 = 86400


def salt(database: Database) -> bytes:
    """For the digests of accounts. A MemoryMap has one of its own, and after it the file's if that can be read."""
    return bytes(database.rows("SELECT value FROM salt ORDER BY rowid DESC LIMIT 1")[0][0])


def running(database: Database) -> dict[ModelAccount, Cooldown]:
    """Each ends at a time that is given by the wall clock as it stands now."""
    rows = database.named_rows("SELECT * FROM cooldowns")
    return {_key(row): Cooldown(time.time() + left, row["cause"]) for row in rows if (left := _seconds_left(row)) > 0}


def write(database: Database, old: Mapping[ModelAccount, Cooldown], new: Mapping[ModelAccount, Cooldown]) -> None:
    if old == new:
        return
    over = {_key(row) for row in database.named_rows("SELECT * FROM cooldowns") if _seconds_left(row) <= 0}
    for author, account in (old.keys() - new.keys()) | over:
        database.run("DELETE FROM cooldowns WHERE author = ? AND account = ?", (str(author), account))
    for (author, account), (until, cause) in new.items() - old.items():
        length = until - time.time()
        database.run(
            "REPLACE INTO cooldowns (author, account, until, cause, length, boot, uptime) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (str(author), account, until, cause, length, uptime.boot(), uptime.seconds()),
        )


def _key(row: Mapping[str, Any]) -> ModelAccount:
    return ModelAccount(author_of(row["author"]), row.get("account", ANY_ACCOUNT))


def _seconds_left(row: Mapping[str, Any]) -> float:
    """A report reads a map of version 2 as it is, and its rows have only `until`."""
    length = row.get("length", _LONGEST_OF_VERSION_2)
    if row.get("boot") == uptime.boot():
        left = length - (uptime.seconds() - row["uptime"])
    else:
        left = row["until"] - time.time()
    # More than its length is left only if the clock has gone back. Ending it early costs one refused request.
    return float(left) if left <= length else 0.0
