"""Reads and writes sealed turns. A request that is not translated never comes here."""

from wireprune.model.sealed import SealedTurn
from wireprune.store.database import Database


def read(database: Database, digest: bytes) -> bytes | None:
    found = database.rows("SELECT box FROM sealed WHERE digest = ?", (digest,))
    return bytes(found[0][0]) if found else None


def write(database: Database, reply: int, sealed: SealedTurn) -> None:
    database.run("REPLACE INTO sealed (digest, turn, box) VALUES (?, ?, ?)", (sealed.digest, reply, sealed.box))
