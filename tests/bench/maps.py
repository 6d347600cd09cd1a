"""A session map that is crowded with other conversations."""

import time

from wireprune.store.database import Database

_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
_KEYS = f"json_array({', '.join(['random()'] * 7)})"
_PRINT = "CAST(json_array(json_array(random()), json_array(random()), random(), 50, random(), 1, 1) AS BLOB)"
_TURNS_EACH = 100
_WIDTHS = {"turns": 10, "decisions": 5, "requests": 20}  # Later columns keep their defaults.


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
