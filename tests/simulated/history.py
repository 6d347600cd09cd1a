"""An agent's history, in no dialect. Entries are frozen, so forks can share them."""

from dataclasses import dataclass
from typing import NamedTuple


class Target(NamedTuple):
    dialect: str  # anthropic, chat, responses, gemini, interactions, converse or ollama.
    host: str  # With a port if need be. A cloud's host selects that cloud's form of the API.
    model: str
    scheme: str = "https"


@dataclass(frozen=True)
class Prompt:
    text: str


@dataclass(frozen=True)
class Thought:
    text: str = ""
    signature: str | None = None
    item_id: str | None = None


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Call:
    id: str | None
    name: str
    args: dict
    item_id: str | None = None
    local_id: str | None = None  # The agent's own invention, for when the provider's id is absent or unwanted.
    result: Result | None = None


@dataclass(frozen=True)
class Turn:
    """One reply, with the results of its calls."""

    text: str = ""
    thought: Thought | None = None
    calls: tuple[Call, ...] = ()
    item_id: str | None = None
    author: Target | None = None
