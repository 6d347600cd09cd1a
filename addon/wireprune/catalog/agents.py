"""What agents put on the wire. A request doesn't say which agent sent it, so every row applies to all."""

from wireprune.catalog.tables import AnyCase, Row, rows


class Agent(Row):
    name: str
    session_headers: tuple[str, ...] = ()
    compaction_headers: tuple[str, ...] = ()
    compaction_items: tuple[str, ...] = ()
    asks_for_summary: AnyCase | None = None
    stamps: tuple[str, ...] = ()
    status_session: tuple[str, ...] = ()


AGENTS = rows("agents.toml", "agent", Agent)
SESSION_HEADERS = tuple(header for agent in AGENTS for header in agent.session_headers)
COMPACTION_HEADERS = tuple(header for agent in AGENTS for header in agent.compaction_headers)
COMPACTION_ITEMS = tuple(item for agent in AGENTS for item in agent.compaction_items)
STAMPS = tuple(stamp for agent in AGENTS for stamp in agent.stamps)
STATUS_SESSION_KEYS = tuple(key for agent in AGENTS for key in agent.status_session)
TELLING_HEADERS = (*SESSION_HEADERS, *COMPACTION_HEADERS)  # every header that wireprune reads


def asks_for_summary(prompt: str) -> bool:
    return any(agent.asks_for_summary.search(prompt) for agent in AGENTS if agent.asks_for_summary)
