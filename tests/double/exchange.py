"""The values that pass between the double's parts while it answers one request."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.double.mint import Mint
from tests.double.vendors import model_behind, vendor_of

# What a test can say of a host that its name does not tell.
TRAITS = {
    "llama.cpp",  # Refuses the order of roles with a 500.
    "text-only",  # Refuses images.
    "message-ids",  # Responses: refuses `output_text` in a message that has no id.
    "relay",  # Responses: issues `item_` ids, and takes any.
}


class Author(NamedTuple):
    dialect: str
    host: str
    model: str


class Call(NamedTuple):
    id: str | None
    name: str
    args: Any


class Usage(NamedTuple):
    input: int = 0  # Neither read from the cache nor reported as written to it.
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write


class Refusal(NamedTuple):
    rule: str
    message: str
    status: int = 400
    code: str | None = None
    param: str | None = None
    fields: dict | None = None  # More of the error object, or other values for its usual keys.


class Route(NamedTuple):
    dialect: str
    host: str
    form: str = "direct"  # Or azure, vertex, bedrock, code_assist.
    action: str = "generate"  # Or count, compact.
    model: str | None = None  # Where the path names it.
    framing: str | None = None  # Where the path decides it; see wire.FRAMINGS.


class Block(NamedTuple):
    """One unit of a prompt, in the order the model reads them."""

    role: str  # tools, system, user or assistant. Results are on the user's side.
    kind: str  # tool, text, call, result, reasoning or other.
    wire: Any  # As sent, less any cache marker.
    message: int = -1
    value: Any = None  # A tool's name, the text of a text or result, or a Call.


@dataclass
class Memory:
    """What a provider remembers from one request to the next."""

    histories: dict = field(default_factory=dict)  # By (host, reply id), for delta requests.
    reasoning_of: dict = field(default_factory=dict)  # (host, item id) -> id of the reasoning it came with.
    stored_items: dict = field(default_factory=dict)  # By (host, item id).
    jobs: dict = field(default_factory=dict)  # By (host, reply id), for replies made in the background.


@dataclass
class Exchange:
    route: Route
    model: str
    headers: dict  # Names in lower case.
    body: dict  # Out of any cloud wrapper, and joined to the history the server holds.
    mint: Mint
    memory: Memory
    account: str
    strict_template: bool = False
    socket_histories: dict | None = None  # Set on a WebSocket, which can chain without `store` (R15).
    traits: frozenset = frozenset()  # The host's, from TRAITS.
    blocks: list = field(default_factory=list)

    @property
    def author(self):
        return Author(self.route.dialect, self.route.host, self.model)

    @property
    def vendor(self):
        return vendor_of(self.route.host, self.model)

    @property
    def is_claude(self):
        """Whether the Messages API is Anthropic's own, and not another maker's copy of it."""
        return self.vendor not in {"deepseek", "kimi", "mimo", "zai", "ollama"}

    @property
    def backend(self):
        """Who can open a seal that any of the vendor's models may read."""
        return f"{self.route.host.replace('.api.aws', '.amazonaws.com')}|{self.account}"

    @property
    def signer(self):
        """Who can open a seal that only this model may read."""
        return f"{self.backend}|{model_behind(self.model)}"

    @property
    def counting(self):
        return self.route.action == "count"


@dataclass
class Answer:
    status: int | None  # None: the server hangs up without a word, once any gate has opened.
    headers: dict
    chunks: list[bytes]
    # The rest tells a server how to deliver the chunks.
    streamed: bool = False
    delay: float = 0.0
    gate: threading.Event | None = None
    gate_after: int = 1
    cut: bool = False

    @property
    def body(self):
        return b"".join(self.chunks)

    @property
    def wire_headers(self):
        length = {} if self.streamed or self.cut else {"content-length": str(len(self.body))}
        return list((self.headers | length).items())


class Refused(Exception):
    """For a refusal that leaves nothing more to check."""

    def __init__(self, refusal):
        super().__init__(refusal.message)
        self.refusal = refusal
