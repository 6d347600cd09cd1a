"""A model that is out of service for a while: with an error, a dead connection, a stall or an empty reply."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tests.double.outage_wordings import wording

WORDED = ("rate", "quota", "plan", "overload", "context", "server", "policy")
KINDS = (*WORDED, "network", "stall", "empty")
PLAN_RESET_SECONDS = 9000


@dataclass
class Outage:
    kind: str
    model: str = "*"  # A glob, as is `host`.
    host: str = "*"
    times: int | None = None  # How many requests it fails. None is until it is cleared.
    at_step: int = 0  # It begins with the first request that has this many tool steps since the last prompt.
    when: Callable | None = None  # From an Exchange to whether this request can be hit.
    retry_after: int | None = None
    in_stream: bool = False  # A streamed request gets a 200, and then the error as an event.
    after_events: int = 0  # In a stream, so many events of an ordinary reply come before the error.
    gate: threading.Event | None = None  # In a stream, it holds the error back until set. A stall ends only then.
    hits: int = 0

    def __post_init__(self):
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not one of {', '.join(KINDS)}")

    def clear(self):
        self.times = 0

    def applies_to(self, exchange):
        return (
            (self.times is None or self.hits < self.times)
            and fnmatchcase(exchange.model, self.model)
            and fnmatchcase(exchange.route.host, self.host)
            and (self.hits > 0 or tool_steps(exchange.blocks) >= self.at_step)
            and (self.when is None or self.when(exchange))
        )

    def strike(self, route):
        """The Refusal, and the headers that go with it."""
        self.hits += 1
        refusal, wait = wording(route, self.kind), self.retry_after
        if wait is None and self.kind == "plan" and not (refusal.code or refusal.fields) and refusal.status == 429:
            wait = PLAN_RESET_SECONDS  # Nothing else tells Anthropic's from a rate limit.
        if wait is None:
            return refusal, {}
        if "details" in refusal.fields:  # Google names the wait in the body too.
            retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{wait}s"}
            refusal = refusal._replace(fields={"details": [*refusal.fields["details"], retry]})
        return refusal, {"retry-after": str(wait)}


def tool_steps(blocks):
    """How many rounds of results follow the last prompt."""
    with_results = {block.message for block in blocks if block.kind == "result"}
    steps, called = 0, False
    for block in blocks:
        if block.kind == "call":
            called = True
        elif block.kind == "result":
            steps, called = steps + called, False
        elif (block.role, block.kind) == ("user", "text") and block.message not in with_results:
            steps = 0
    return steps
