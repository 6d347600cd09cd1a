"""Checking the map, and forgetting conversations. A conversation goes whole or not at all."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import orjson

from wireprune.store import files
from wireprune.store.database import WAIT_S, Database
from wireprune.store.files import FILE_NAME
from wireprune.store.session_map import SessionMap
from wireprune.support.errors import StateError, UserError

_DAY_S = 86400
_FAMILIES_AT_ONCE = 16
_ROOM_NEEDED = 2**20
_IN_CHOSEN = "IN (SELECT value FROM json_each(?))"
_THEIR_TURNS = f"IN (SELECT id FROM turns WHERE conversation {_IN_CHOSEN})"
_DELETIONS = (
    "DELETE FROM keys WHERE (key, turn) IN "
    f"(SELECT k.value, turns.id FROM turns, json_each(turns.keys) AS k WHERE conversation {_IN_CHOSEN})",
    *(
        f"DELETE FROM {table} WHERE turn {_THEIR_TURNS}"
        for table in ("decisions", "branch_decisions", "guesses", "guessed_decisions", "traces", "sealed")
    ),
    *(
        f"DELETE FROM {table} WHERE conversation {_IN_CHOSEN}"
        for table in (
            "turns",
            "requests",
            "recalled",
            "unreadable",
            "flaws",
            "imitations",
            "refusals",
            "shifts",
            "threads",
            "failures",
            "orders",
        )
    ),
    f"DELETE FROM conversations WHERE id {_IN_CHOSEN}",
)


def has_map(folder: Path) -> bool:
    try:
        return (folder / FILE_NAME).exists()
    except OSError as error:
        raise UserError(f"can't read the state folder {folder}: {error.strerror}") from None


def existing_map(folder: Path) -> SessionMap:
    """An empty one in memory where there is no file, so that looking creates nothing."""
    return SessionMap(Database(folder if has_map(folder) else None))


def check(folder: Path) -> int:
    """Raises UserError unless the map is sound and can be written. Returns how many conversations it holds.

    It changes nothing, since a proxy of an older release may be using the map.
    """
    if not has_map(folder):
        return 0
    path = folder / FILE_NAME
    with closing(Database(folder, read_only=True)) as database:
        database.check_pages()
        count = database.rows("SELECT count(*) FROM conversations")[0][0] if database.version() else 0
    for file in (path, *files.companions(path)):
        if file.exists() and not os.access(file, os.W_OK):
            raise UserError(f"{file} is read-only. Run `chmod 600` on it")
    if shutil.disk_usage(folder).free < _ROOM_NEEDED:
        raise UserError(f"the disk with {folder} is full. Make room, or choose another folder with --state")
    if files.is_locked(path, WAIT_S):
        raise UserError(f"the session map {path} is locked by another program")
    return int(count)


def find(session_map: SessionMap, name: str) -> int:
    """A conversation by its id, or by a start of it that no other has."""
    sql = "SELECT id, name FROM conversations WHERE substr(name, 1, length(?)) = ? ORDER BY name LIMIT 2"
    rows = session_map.database.rows(sql, (name, name)) if name else []
    if not rows:
        raise UserError(f"there is no conversation {name!r}; `wireprune stats` lists them")
    if len(rows) > 1 and rows[0][1] != name:
        raise UserError(f"more than one conversation begins with {name!r}; give more of its id")
    return int(rows[0][0])


def forget(session_map: SessionMap, conversation: int | None) -> int:
    """One conversation, or with None all of them. Returns how many went."""
    count = _remove(session_map, "SELECT id FROM conversations WHERE id = coalesce(?, id)", conversation)
    _remove_orphans(session_map.database)
    if conversation is None:
        session_map.database.run("DELETE FROM imitators")
        session_map.database.run("DELETE FROM fits")
        _sweep_recalled(session_map, time.time())
    return count


def expire(session_map: SessionMap, days: int) -> int:
    """A few families at a time, since all streams wait meanwhile. It has finished when it returns 0."""
    stale = f"SELECT family FROM conversations GROUP BY family HAVING max(used) < ? LIMIT {_FAMILIES_AT_ONCE}"
    count = _remove(session_map, f"SELECT id FROM conversations WHERE family IN ({stale})", time.time() - days * _DAY_S)
    if count < _FAMILIES_AT_ONCE:
        _sweep_recalled(session_map, time.time() - _DAY_S)
    return count


def remove(session_map: SessionMap, conversations: list[int]) -> None:
    _remove(session_map, "SELECT value FROM json_each(?)", orjson.dumps(conversations).decode())


def delete_recalled(session_map: SessionMap, names: Iterable[str]) -> None:
    """Those of the files that no conversation has claimed."""
    if folder := session_map.database.folder:
        _delete_unused(session_map, [folder / "recall" / Path(name).name for name in names])


def _remove(session_map: SessionMap, choose: str, parameter: float | str | None) -> int:
    database = session_map.database
    if not database.rows(choose, (parameter,)):
        return 0
    with database.transaction():
        ids = [row[0] for row in database.rows(choose, (parameter,))]
        chosen = (orjson.dumps(ids).decode(),)
        recalled = database.rows(f"SELECT file FROM recalled WHERE conversation {_IN_CHOSEN}", chosen)
        is_shared = any(
            database.rows(f"SELECT 1 FROM {table} WHERE conversation {_IN_CHOSEN}", chosen)
            for table in ("unreadable", "flaws")
        )
        for deletion in _DELETIONS:
            database.run(deletion, chosen)
        session_map.next_epoch(of_all=is_shared)
    delete_recalled(session_map, (name for (name,) in recalled))
    return len(ids)


def _remove_orphans(database: Database) -> None:
    """Release 0.1.0 leaves some when a conversation is forgotten during a reply."""
    tables = database.tables()
    with database.transaction():
        for column, owners in (("conversation", "conversations"), ("turn", "turns")):
            for table in (table for table, columns in tables.items() if column in columns):
                database.run(f"DELETE FROM {table} WHERE {column} AND {column} NOT IN (SELECT id FROM {owners})")


def _sweep_recalled(session_map: SessionMap, before: float) -> None:
    """A crash can leave a file that no conversation has claimed."""
    if folder := session_map.database.folder:
        _delete_unused(session_map, list((folder / "recall").glob("*")), before)


def _delete_unused(session_map: SessionMap, recalled: list[Path], before: float = float("inf")) -> None:
    for file in recalled:
        try:
            used = session_map.database.rows("SELECT 1 FROM recalled WHERE file = ?", (file.name,))
            if not used and file.stat().st_mtime <= before:
                file.unlink()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise StateError(f"can't delete {file}: {error.strerror}") from None
