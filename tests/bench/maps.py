"""Session maps for the benchmark: one that knows a conversation, and one that is crowded with others."""

import time

from wireprune.engine import Engine
from wireprune.settings import Settings
from wireprune.store.database import Database
from wireprune.wire.parsing import Incoming

_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
_KEYS = f"json_array({', '.join(['random()'] * 7)})"
_PRINT = "CAST(json_array(json_array(random()), json_array(random()), random(), 50, random(), 1, 1) AS BLOB)"
_TURNS_EACH = 100


def teach(folders, conversation, size):
    """The first model works until the history has `size` bytes. It is the real code, without the sockets."""
    engines = [Engine(Settings(state=str(folder))) for folder in folders]
    body = b""
    while len(body) < size - 4000:
        path, body, reply = conversation.advance(conversation.dialect.models[0], small=len(body) > size - 15_000)
        for engine in engines:
            route = engine.router.route("127.0.0.1", 80, path, any_host=True)
            exchange = engine.follow(engine.prepare(Incoming(route, {}, body)))
            exchange.begin_reply(200)
            exchange.feed(b"".join(reply))
            exchange.close()
    for engine in engines:
        engine.close()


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
            database.run(f"{_NUMBERS} INSERT INTO {table} SELECT {row} FROM numbers", (turns,))
        database.run("INSERT INTO keys SELECT value, turns.id FROM turns, json_each(turns.keys) ORDER BY value")
    database.close()
