"""What shifting needs to know about agents, hosts and older models."""

import re
from typing import Literal

from pydantic import Field

from wireprune.catalog.tables import AnyCase, Row, rows
from wireprune.model.history import Author
from wireprune.model.shifts import Adaptation

type RequestKind = Literal["turn", "compaction", "warm-up", "side"]


class AgentMarks(Row):
    name: str
    user_agent: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    kind: str = ""
    kinds: dict[str, RequestKind] = Field(default_factory=dict)
    sub_agent: dict[str, str] = Field(default_factory=dict)
    thread: str = ""
    prompt: str = ""
    picks_model: re.Pattern[str] | None = None
    resumes_with_last: bool = False
    leaves_websocket: bool = False
    families: tuple[AnyCase, ...] = ()

    def tells_apart(self, first: str, second: str) -> bool:
        found = [next((f for f in self.families if f.search(model)), None) for model in (first, second)]
        return None not in found and found[0] != found[1]


class Move(Row):
    dialect: str
    path: str
    to: str
    keeps_query: tuple[str, ...] = ()


class CrossHostRules(Row):
    request_headers: tuple[str, ...]
    reply_headers: tuple[str, ...]
    private_betas: re.Pattern[str]
    private_fields: tuple[str, ...]
    own_host_fields: tuple[str, ...]
    private_tools: tuple[str, ...]
    private_system: str
    host_bound: re.Pattern[str]
    free_form: frozenset[str]
    host_bound_fields: tuple[str, ...]
    misreports: tuple[str, ...]


class AdaptationRow(Row):
    name: Adaptation
    dialect: str
    model: AnyCase
    max_output: int | None = None
    keeps_adaptive: bool = False
    keeps_effects: bool = False
    drops_betas: re.Pattern[str]
    drops_fields: tuple[str, ...] = ()
    keeps_fields: tuple[str, ...] = ()
    keeps_tool_fields: tuple[str, ...] = ()


MARKS = rows("shifting.toml", "agent", AgentMarks)
(CROSS_HOST,) = rows("shifting.toml", "cross_host", CrossHostRules)
MARK_HEADERS = tuple(
    mark for row in MARKS if not row.metadata for mark in (row.kind, row.thread, row.prompt, *row.sub_agent) if mark
)
_UNKNOWN_AGENT = AgentMarks(name="this agent", source="none")
_MOVES = rows("shifting.toml", "move", Move)
_ADAPTATIONS = rows("shifting.toml", "adaptation", AdaptationRow)


def agent_of(user_agent: str) -> AgentMarks:
    return next((row for row in MARKS if user_agent.startswith(row.user_agent)), _UNKNOWN_AGENT)


def move_for(dialect: str, path: str) -> Move | None:
    return next((row for row in _MOVES if row.dialect == dialect and re.search(f"(?:{row.path})/?$", path)), None)


def can_change_host(dialect: str) -> bool:
    return any(row.dialect == dialect for row in _MOVES)


def surplus_ending(dialect: str, base_path: str) -> str:
    """The end of a base URL's path that a move would repeat, such as `/v1`."""
    added = (row.to.split("/") for row in _MOVES if row.dialect == dialect)
    endings = ("/".join(steps[:count]) for steps in added for count in (2, len(steps)))
    return next((ending for ending in endings if base_path.endswith(ending)), "")


def adaptation_for(target: Author, plain: bool | None) -> Adaptation:
    """For a new shift."""
    if plain:
        return "plain-2"
    allowed = (row for row in _ADAPTATIONS if row.keeps_effects and (plain is None or row.name != "plain-2"))
    return next(
        (row.name for row in allowed if row.dialect == target.dialect and row.model.search(target.model)), "current"
    )


def adaptation_row(name: Adaptation, dialect: str) -> AdaptationRow | None:
    return next((row for row in _ADAPTATIONS if (row.name, row.dialect) == (name, dialect)), None)
