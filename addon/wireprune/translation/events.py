"""A reply in no particular dialect. Reasoning is no event: it stays with the target's reader, to be sealed."""

from typing import Any, Literal, NamedTuple

from wireprune.model.requests import Usage
from wireprune.translation.prompt import Call, ToolKind

type StopReason = Literal["end", "calls", "length", "refusal"]


class TextDelta(NamedTuple):
    text: str


class WholeCall(NamedTuple):
    """A call goes on only once it is complete, so that an agent never runs half of one."""

    call: Call
    kind: ToolKind = "function"


class Stop(NamedTuple):
    reason: StopReason
    usage: Usage
    reasoning_tokens: int = 0  # they are part of the usage's output


class Failure(NamedTuple):
    error: Any  # the target's own event, a sentence of wireprune's, or an UpstreamError


type StreamEvent = TextDelta | WholeCall | Stop | Failure
