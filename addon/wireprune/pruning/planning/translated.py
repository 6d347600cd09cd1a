"""Which turns a target of another dialect can be given back as its own."""

from collections.abc import Sequence

from wireprune.catalog.errors import StepName
from wireprune.catalog.names import same_model
from wireprune.model.history import Author, Kind
from wireprune.model.plans import PlannedTurn
from wireprune.model.sealed import minted_in

DROP_REASONING: StepName = "unbind_thinking"  # the target has refused its own earlier reasoning


def lacks_sealed_turn(turn: PlannedTurn, target: Author) -> bool:
    """A turn with calls is sealed in the commit that records it, and opens only with the id that the agent got."""
    calls = [part for piece in turn.pieces for part in piece.parts if part.kind is Kind.CALL]
    return bool(calls) and not (same_model(turn.author, target) and any(minted_in(call.id) for call in calls))


def has_refused_reasoning(turns: Sequence[PlannedTurn], target: Author) -> bool:
    """Whether the target has refused its own reasoning since its last sealed turn. Sealed rows hold older refusals."""
    for turn in reversed(turns):
        if turn.has(Kind.CALL) and not lacks_sealed_turn(turn, target):
            break
        if turn.stored and turn.stored.drops_earlier_reasoning and same_model(turn.author, target):
            return True
    return False
