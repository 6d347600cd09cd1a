"""What a `Call` has the proxy do."""

from typing import Literal, NamedTuple

from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.shifting.destinations import Destination

type Fields = tuple[tuple[bytes, bytes], ...]  # headers, as they stand on the wire
type Timer = Literal["wait", "keep-alive", "timeout"]


class Send(NamedTuple):
    """Start an attempt."""

    to: Destination
    body: bytes | None  # None: the agent's own bytes
    prepared: Prepared
    exchange: Exchange | None


class Cancel(NamedTuple):
    """Drop the attempt that is under way, if there is one."""


class SetTimer(NamedTuple):
    """It replaces an earlier timer of the same name."""

    name: Timer
    seconds: float


class Respond(NamedTuple):
    """Give the agent the head of its reply."""

    status: int
    fields: Fields


class Write(NamedTuple):
    """Give the agent a chunk of its reply, or a frame."""

    data: bytes


class End(NamedTuple):
    """The reply is complete."""


class Abort(NamedTuple):
    """Break the reply off, as a dead connection would."""

    reason: str


class LeaveWebSocket(NamedTuple):
    """Refuse the agent's next upgrade, so that it goes on over HTTP."""


type Command = Send | Cancel | SetTimer | Respond | Write | End | Abort | LeaveWebSocket


def by_name(fields: Fields) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in fields}
