"""Session maps that are crowded with other conversations."""

import sqlite3
import subprocess
import time
from contextlib import closing

from wireprune.store.database import Database
from wireprune.store.files import FILE_NAME

_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
_KEYS = f"json_array({', '.join(['random()'] * 7)})"
_PRINT = "CAST(json_array(json_array(random()), json_array(random()), random(), 50, random(), 1, 1) AS BLOB)"
_TURNS_EACH = 100
_WIDTHS = {"turns": 10, "decisions": 5, "requests": 20}  # Later columns keep their defaults.
_CREATE = "import pathlib, sys; from wireprune.store.database import Database; Database(pathlib.Path(sys.argv[1]))"


def crowd(folder, turns):
    """Rows of the real shapes and sizes, with random digests."""
    database, author = Database(folder), "'anthropic localhost claude-opus-4-6'"
    conversation, parent = f"(n - 1) / {_TURNS_EACH} + 1", f"iif((n - 1) % {_TURNS_EACH}, n - 1, NULL)"
    rows = {
        "turns": f"n, {conversation}, {parent}, {author}, 0, 0, random(), random(), {_PRINT}, {_KEYS}",
        "decisions": f"n, {author}, NULL, '', 0",
        "requests": f"n, {conversation}, {time.time()}, {author}, 200{', 0' * 13}, NULL, NULL",
    }
    with database.transaction():
        select = f"SELECT n, hex(randomblob(6)), 1, random(), {time.time()} FROM numbers"
        database.run(f"{_NUMBERS} INSERT INTO conversations {select}", (turns // _TURNS_EACH,))
        for table, row in rows.items():
            columns = ", ".join(database.tables()[table][: _WIDTHS[table]])
            database.run(f"{_NUMBERS} INSERT INTO {table} ({columns}) SELECT {row} FROM numbers", (turns,))
        database.run("INSERT INTO keys SELECT value, turns.id FROM turns, json_each(turns.keys) ORDER BY value")
    database.close()


def log_requests(programs, folder, requests):
    """In the format of the checkout that has these programs. Each conversation switches model halfway, with prices."""
    subprocess.run([programs / "python", "-c", _CREATE, folder], check=True)
    step, half = f"((n - 1) % {_TURNS_EACH})", _TURNS_EACH // 2
    is_pruned = f"({step} >= {half})"
    row = {
        "conversation": f"(n - 1) / {_TURNS_EACH} + 1",
        "time": f"{time.time()} - ({requests} - n) * 10",
        "target": f"'anthropic anthropic claude-' || iif({is_pruned}, 'sonnet', 'opus') || '-4-6'",
        "status": "iif(n % 97, 200, 529)",
        "switched": f"{step} = {half}",
        "bytes_given": f"60000 + 4000 * {step} + n % 991",
        "bytes_sent": f"60000 + 4000 * {step} + n % 991 - 150000 * {is_pruned}",
        "foreign_turns": f"{half} * {is_pruned}",
        "calls_removed": f"{half} * {is_pruned}",
        "results_whole": f"30 * {is_pruned}",
        "results_trimmed": f"20 * {is_pruned}",
        "results_dropped": "0",
        "input": "iif(n % 97, 3, NULL)",
        "cache_read": f"iif({step} % {half}, 14000 + 1000 * {step} - 37000 * {is_pruned}, 0)",
        "cache_write": f"iif({step} % {half}, 1000, 20000) + n % 251",
        "output": "100 + n % 401",
        "cache_write_1h": "0",
    }
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        select = f"SELECT n, hex(randomblob(6)), 1, n, {time.time()} FROM numbers"
        database.execute(f"{_NUMBERS} INSERT INTO conversations {select}", (-(-requests // _TURNS_EACH),))
        select = f"SELECT {', '.join(row.values())} FROM numbers"
        database.execute(f"{_NUMBERS} INSERT INTO requests ({', '.join(row)}) {select}", (requests,))
