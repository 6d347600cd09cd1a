"""The conversations that a host has refused on policy."""

from collections.abc import Iterable

import orjson

from wireprune.model.shifts import PolicyRefusal
from wireprune.store.database import Database


def write(database: Database, conversation: int, refusal: PolicyRefusal) -> None:
    database.run(
        "INSERT OR IGNORE INTO refusals (conversation, host, prompt) VALUES (?, ?, ?)", (conversation, *refusal)
    )


def hosts(database: Database, conversation: int | None, continued: int | None) -> set[str]:
    """Those that refused the conversation, or the one that it goes on from."""
    found = database.rows("SELECT host FROM refusals WHERE conversation IN (?, ?)", (conversation, continued))
    return {host for (host,) in found}


def conversation_with(database: Database, prompts: Iterable[int]) -> int | None:
    """With no session id and no reply yet, a conversation is known only by the prompt that was refused."""
    sql = """SELECT conversation FROM refusals JOIN conversations ON id = conversation
        WHERE minted AND prompt IN (SELECT value FROM json_each(?))"""
    found = database.rows(sql, (orjson.dumps(list(prompts)).decode(),))
    return int(found[0][0]) if found else None
