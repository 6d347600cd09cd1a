"""Models that have copied narration, or written a call as text, after they were sent narration."""

from wireprune.model.handoffs import Imitation
from wireprune.store.session_map import SessionMap


def read(session_map: SessionMap, model: str, conversation: int | None) -> Imitation:
    here = "SELECT 1 FROM imitations WHERE conversation = ? AND imitations.model = imitators.model"
    found = session_map.database.rows(f"SELECT EXISTS ({here}) FROM imitators WHERE model = ?", (conversation, model))
    if not found:
        return Imitation.NEVER
    return Imitation.HERE if found[0][0] else Imitation.ELSEWHERE


def write(session_map: SessionMap, model: str, conversation: int) -> None:
    database = session_map.database
    database.run("INSERT OR IGNORE INTO imitators (model) VALUES (?)", (model,))
    database.run("INSERT OR IGNORE INTO imitations (conversation, model) VALUES (?, ?)", (conversation, model))
    session_map.next_epoch(of_all=True)  # a checkpoint would skip the narrated turns
