"""A conversation in no particular dialect. No I/O.

A history is a run of rounds: what the assistant side said, then what it heard back. A round is
nearly always one turn; it holds more where an agent put two replies side by side.

A part or an entry is finished once a dialect has read it: a later step that needs another makes a copy.
Freezing them would double the cost of reading.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from wireprune.support.jsonio import Json


class Author(NamedTuple):
    dialect: str
    provider: str
    model: str

    def __str__(self) -> str:
        """The form in which the session map stores an author."""
        return f"{self.dialect} {self.provider} {self.model}"

    @classmethod
    def parse(cls, text: str) -> "Author":
        dialect, provider, model = text.split(" ", 2)
        return cls(dialect=dialect, provider=provider, model=model)


class Role(Enum):
    USER = auto()
    ASSISTANT = auto()
    TOOL = auto()  # an entry that can hold nothing but a result
    SYSTEM = auto()  # instructions and state


class Kind(Enum):
    TEXT = auto()
    CALL = auto()
    RESULT = auto()
    REASONING = auto()
    SERVER_ID = auto()  # the id of an entry, which is invalid without its reasoning
    COMPACTION = auto()
    IMAGE = auto()
    DOCUMENT = auto()
    CLIP = auto()  # sound or video that narration 1 took for text
    REFERENCE = auto()  # stands for an item that only the server holds
    OTHER = auto()


AUTHOR_BOUND = (Kind.REASONING, Kind.SERVER_ID)


@dataclass(slots=True, eq=False)
class Part:
    kind: Kind
    node: Any = None  # its block on the wire; None for a field of the entry, and for text that wireprune wrote
    text: str = ""
    id: str = ""  # pairs a call with its results
    name: str = ""
    arguments: Any = None
    signatures: tuple[str, ...] = ()
    item_id: str = ""
    bare: Any = None  # the node without what ties it to its author, where that differs
    marker: Any = None  # a cache marker
    failed: bool = False
    server_side: bool = False
    media: tuple["Part", ...] = ()  # a result's images and documents, as user parts
    content: Sequence["Part"] = ()  # all that a result holds, in order
    is_structured: bool = False  # text that spells out a value, so it may hold binary data
    stays_open: bool = False  # a call whose result may come turns later, or a result that more will follow
    survivor: Json | None = None  # an entry that must stay when this result goes


@dataclass(slots=True, eq=False)
class Entry:
    role: Role
    parts: list[Part]
    node: Json | None = None  # None for an entry that wireprune wrote
    raw: bytes = b""  # empty once the entry is edited
    offset: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class CallResult:
    """A call and one of its results, or the lack of any."""

    call: Part
    result: Part | None


@dataclass(slots=True, eq=False)
class Round:
    said: list[Entry] = field(default_factory=list)
    heard: list[Entry] = field(default_factory=list)
    call_results: list[CallResult] = field(default_factory=list)


class History(NamedTuple):
    rounds: list[Round]  # the first round holds what precedes any reply, so its `said` is empty
    has_orphans: bool  # True if some result's call is not in the history


def parts_of(entries: Iterable[Entry]) -> list[Part]:
    return [part for entry in entries for part in entry.parts]


def assemble(entries: Iterable[Entry]) -> History:
    rounds = [Round()]
    for entry in entries:
        if entry.role is not Role.ASSISTANT:
            rounds[-1].heard.append(entry)
        elif rounds[-1].heard or not rounds[-1].said:
            rounds.append(Round([entry]))
        else:
            rounds[-1].said.append(entry)
    earlier: dict[str, Part] = {}
    orphans = [_pair(round_, earlier) for round_ in rounds]
    return History(rounds, any(orphans))


def _pair(round_: Round, earlier: dict[str, Part]) -> bool:
    """Pairs the round's calls with results, and returns True if a result has no call.

    Ids can repeat, so the nearest call wins.
    """
    calls = [part for entry in round_.said for part in entry.parts if part.kind is Kind.CALL]
    results = [part for entry in round_.said + round_.heard for part in entry.parts if part.kind is Kind.RESULT]
    ids = [call.id for call in calls]
    if ids == [result.id for result in results] and all(ids):  # the usual case: one result for each call, in order
        earlier.update(zip(ids, calls, strict=True))
        round_.call_results = list(map(CallResult, calls, results))
        return False
    waiting: dict[str, list[Part]] = {}
    for call in reversed(calls):
        waiting.setdefault(call.id, []).append(call)
    earlier.update((call.id, call) for call in calls if call.id)

    owners: dict[Part, Part] = {}
    for result in results:
        if result.id in earlier:
            owners[result] = waiting[result.id].pop() if waiting.get(result.id) else earlier[result.id]
    answered = set(owners.values())
    unanswered = [call for call in calls if call not in answered]
    for result in results:
        if result not in owners and (match := next((c for c in unanswered if _fits(c, result)), None)):
            owners[result] = match
            unanswered.remove(match)

    round_.call_results = [CallResult(owners[result], result) for result in results if result in owners]
    round_.call_results += [CallResult(call, None) for call in unanswered]
    return len(owners) < len(results)


def _fits(call: Part, result: Part) -> bool:
    """Without ids, calls and results pair by name and order."""
    return not (call.id and result.id) and call.server_side == result.server_side and result.name in ("", call.name)
