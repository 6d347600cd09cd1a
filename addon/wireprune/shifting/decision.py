"""What the shifter has decided for one request."""

from dataclasses import dataclass

from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.wire.parsing import Incoming


@dataclass(frozen=True, slots=True)
class RoutingDecision:
    """Where one request goes. In a dry run that is always where the agent sent it."""

    context: RequestContext
    conversation: int | None
    dry: bool
    destination: Destination
    incoming: Incoming  # to be pruned
    needs_whole: bool = False  # it can't go at all, and the agent must be asked for its whole history
    begins: bool = False  # a shift is waiting for its first request
    was_cooling: bool = False  # the model is a last resort

    @property
    def is_shifted(self) -> bool:
        return bool(self.destination.name)
