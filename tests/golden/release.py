"""A release's folder, as the tests read it. make.py says what is in it."""

import gzip
import hashlib
import json
import sqlite3
from contextlib import closing

from tests.double.exchange import Answer
from tests.rig import wireprune

STATE = "<state>"  # stands for the state folder, which a recall marker names
HISTORY_KEYS = ("messages", "input", "contents")


def history_key(body):
    return next(key for key in HISTORY_KEYS if key in body)


def files(folder):
    return sorted((path for path in folder.glob("*.json") if path.name != "stats.json"), key=lambda path: path.stem)


def exchanges(path):
    """Those of one file, each with its whole `given` and `sent` body."""
    history = []
    for exchange in json.loads(path.read_text(encoding="utf-8")):
        history = history[: exchange["keeps"]] + exchange["adds"]
        fields, key = exchange["fields"], history_key(exchange["fields"])
        yield exchange | {"given": fields | {key: history}, "sent": fields | {key: exchange.get("sent", history)}}


def answer(exchange):
    reply = exchange["reply"]
    content = reply if isinstance(reply, str) else json.dumps(reply)
    return Answer(200, {}, [content.encode()], cut=exchange.get("cut", False))


def send(wire, exchange, reply, refusal=None):
    """Returns the bytes that went upstream last, with STATE for the state folder. The first view gets `refusal`."""
    bodies = []

    def upstream(_method, _url, _headers, body):
        bodies.append(body)
        return refusal if refusal and body == bodies[0] else reply

    wire.exchange(exchange["url"], exchange["headers"], json.dumps(exchange["given"]).encode(), upstream)
    assert not refusal or bodies[-1] != bodies[0], f"{exchange['name']}: the refusal was not repaired"
    return wire.flows[-1].request.raw_content.replace(str(wire.state).encode(), STATE.encode())


def checksum(sent):
    return hashlib.sha256(sent).hexdigest()[:16]


def restore_map(folder, state):
    script = gzip.decompress((folder / "sessions.sql.gz").read_bytes()).decode().replace(STATE, str(state))
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        database.executescript("PRAGMA synchronous = OFF;" + script)


def rows(state, sql):
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        return database.execute(sql).fetchall()


def counted(state):
    """The figures of `wireprune stats --json` that no price list decides."""
    done = wireprune(state, "stats", "--json", "--set", f"state={state}")
    assert done.returncode == 0, done.stderr
    stats = json.loads(done.stdout)
    conversations = [
        [
            conversation["id"],
            *_counts(conversation["totals"]),
            [_values(s, "request", "model", "hit_rate_first", "hit_rate_later") for s in conversation["switches"]],
            [_values(move, "request", "model", "by", "entry") for move in conversation["prefix_moves"]],
        ]
        for conversation in stats["conversations"]
    ]
    models = [_values(model, "dialect", "provider", "model") + _counts(model["totals"]) for model in stats["models"]]
    return {"totals": _counts(stats["totals"]), "models": sorted(models), "conversations": sorted(conversations)}


def _counts(totals):
    return [
        *_values(totals, "requests", "switches", "results_trimmed"),
        *_values(totals["reported"], "input", "cache_read", "cache_write", "output"),
        totals["estimated"]["tokens_removed"],
        totals["left_out"]["without_usage"],
    ]


def _values(holder, *keys):
    return [holder[key] for key in keys]
