"""What is counted about a request."""

from typing import Literal, NamedTuple

from wireprune.model.handoffs import HandoffCounts
from wireprune.model.history import Author


class Usage(NamedTuple):
    """The provider's own figures. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0  # the part of cache_write that is billed at the one-hour rate

    @classmethod
    def from_total(cls, prompt: int, cache_read: int, cache_write: int, output: int) -> "Usage":
        return cls(max(0, prompt - cache_read - cache_write), cache_read, cache_write, output)

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class SideUsage(NamedTuple):
    """Work that a server did and billed beside the reply, such as a compaction."""

    model: str  # empty if it is the request's own model
    usage: Usage


class Counts(NamedTuple):
    """What was done to a history."""

    foreign_turns: int = 0
    calls_removed: int = 0
    results_whole: int = 0
    results_trimmed: int = 0
    results_dropped: int = 0

    def __str__(self) -> str:
        return (
            f"{self.foreign_turns} turns by other models, {self.calls_removed} calls removed; results: "
            f"{self.results_whole} whole, {self.results_trimmed} trimmed, {self.results_dropped} dropped"
        )


class PrefixMove(NamedTuple):
    """A target was not sent the start that it last answered."""

    by: Literal["agent", "wireprune"]
    at: int  # an index into the history; -1 for the tools or instructions

    def __str__(self) -> str:
        where = "the tools or instructions" if self.at < 0 else f"history entry {self.at}"
        return f"{'the agent' if self.by == 'agent' else 'wireprune'} broke the prompt cache by changing {where}"


class Trace(NamedTuple):
    """A checksum for the tools and instructions, then one for each entry."""

    given: bytes
    sent: bytes
    version: int  # the version of the checksum method


class LoggedRequest(NamedTuple):
    time: float
    target: Author
    status: int
    switched: bool
    bytes_given: int
    bytes_sent: int
    counts: Counts
    move: PrefixMove | None
    usage: Usage | None
    holds_turns: bool = True  # false for a first request, and for one on the side, as for a title
    side_usage: tuple[SideUsage, ...] = ()
    handoff_counts: HandoffCounts | None = None  # set for the first few replies after a switch
    repair_steps: str = ""  # the repair steps that it took to get an answer

    @property
    def answered(self) -> bool:
        return 200 <= self.status < 300

    @property
    def billed(self) -> list[tuple[Author, Usage]]:
        own = [(self.target, self.usage)] if self.usage else []
        return own + [(self.target._replace(model=model or self.target.model), used) for model, used in self.side_usage]
