"""Which turns a target of another dialect can be given back as its own."""

from wireprune.catalog.names import same_model
from wireprune.model.history import Author, Kind
from wireprune.model.plans import PlannedTurn
from wireprune.model.sealed import minted_in


def lacks_sealed_turn(turn: PlannedTurn, target: Author) -> bool:
    """A turn with calls is sealed in the commit that records it, and opens only with the id that the agent got."""
    calls = [part for piece in turn.pieces for part in piece.parts if part.kind is Kind.CALL]
    return bool(calls) and not (same_model(turn.author, target) and any(minted_in(call.id) for call in calls))
