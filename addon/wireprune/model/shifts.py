"""A shift sends a conversation's requests to another model than the one that the agent asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from wireprune.model.history import Author

Outage = Literal["overload", "rate", "quota", "context", "server", "network", "stall"]
OUTAGES: tuple[Outage, ...] = get_args(Outage)

# The words of these three are stored as they stand, so none may be renamed.
type Cause = Literal["rule", "manual", "failure"] | Outage  # "failure" is any other error of a target
type State = Literal["pending", "active", "returned", "replaced", "overruled", "adopted", "failed", "reset"]
type Adaptation = Literal["current", "previous-2", "older-2", "plain-2", "none", "previous", "older", "plain"]
FIRST_ADAPTATIONS = ("none", "previous", "older", "plain")  # release 0.2.0's, which its shifts keep

MAIN, SIDE = "", "side"  # any other thread is a sub-agent's
NEVER = 0  # as `pays_after`
ANY_ACCOUNT = ""  # of what a version 2 map holds, since it knew no accounts


class ModelAccount(NamedTuple):
    """A model as one account reaches it."""

    author: Author
    account: str  # a salted digest


class Shift(NamedTuple):
    thread: str
    number: int  # within its thread
    source: Author  # what the agent asks for; for a fallback, the model that failed
    target: Author
    name: str  # of the target in the settings; empty if it is the model that the agent asks for
    cause: Cause
    rule: str
    time: float
    adaptation: Adaptation = "none"
    state: State = "pending"  # until a request has gone to the target
    size: int = 0  # of that request
    pays_after: int | None = None  # requests; None if a price is unknown
    account: str = ANY_ACCOUNT  # for a fallback, the one that failed

    @property
    def is_fallback(self) -> bool:
        return self.cause not in ("rule", "manual")

    @property
    def left(self) -> ModelAccount:
        """What a fallback waits for."""
        return ModelAccount(self.source, self.account)

    @property
    def holds(self) -> bool:
        return self.state in ("pending", "active")


class Thread(NamedTuple):
    """The main line of a conversation, or one sub-agent's, as of its last prompt."""

    asked: Author | None = None
    prompt: int = 0  # a digest, or 0 once a prompt with no id of its own is answered
    prompts: int = 0
    paused: bool = False


class Cooldown(NamedTuple):
    until: float
    cause: Cause


class TargetFailure(NamedTuple):
    name: str  # empty for the model that the agent asks for
    model: str  # empty if it was not tried
    kind: str  # of its error, or "not_tried"
    problem: str  # in wireprune's words, since a provider's may quote the conversation


class Failure(NamedTuple):
    """A request that no model answered."""

    time: float
    targets: tuple[TargetFailure, ...]


class Order(NamedTuple):
    """A `wireprune shift to` that no request has followed yet."""

    target: str
    obstacle: str = ""  # why the last request couldn't


class PolicyRefusal(NamedTuple):
    host: str  # with its port
    prompt: int  # a digest of the user's last text


@dataclass(frozen=True, slots=True)
class ShiftState:
    """What the map says about shifting, for one thread."""

    thread: Thread = field(default_factory=Thread)
    shifts: tuple[Shift, ...] = ()  # oldest first
    cooldowns: Mapping[ModelAccount, Cooldown] = field(default_factory=dict)  # those that still run
    adaptations: Mapping[Author, Adaptation] = field(default_factory=dict)  # pinned, for the whole conversation
    away: bool = False
    refusal: PolicyRefusal | None = None  # one that this request has met
    failure: Failure | None = None  # until a request is answered
    order: Order | None = None


class ShiftUpdate(NamedTuple):
    """For the store. A dry run keeps separate state, which a real run never reads."""

    thread: str
    dry: bool
    old: ShiftState
    new: ShiftState
