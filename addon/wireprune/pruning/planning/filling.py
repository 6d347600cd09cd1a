"""Decides how a target's own turns are sent, if it refuses a turn with no reasoning.

An agent sends the reasoning that its model needs. After a shift it doesn't know the model, so it may leave the
reasoning out, or keep it under a gateway's name. It may also do so with a turn that the target has answered, and undo
that later. Those are the agent's own edits, so the pins `_WITH_REASONING` and `_FILLED` follow them.
"""

from wireprune.model.decisions import VERBATIM, Unsigned, Verbatim
from wireprune.model.history import Kind
from wireprune.model.plans import PlannedTurn
from wireprune.wire.parsing import Incoming

_WITH_REASONING, _FILLED = Verbatim(has_reasoning=True), Unsigned(only_fills=True)


def filled(turn: PlannedTurn, incoming: Incoming) -> PlannedTurn:
    if turn.out_of_reach or turn.pinned not in (None, _WITH_REASONING, _FILLED):
        return turn
    if incoming.translated_for or _has_readable_reasoning(turn, incoming):  # a translation supplies it by itself
        return turn.given(_WITH_REASONING)
    return turn.given(_FILLED if incoming.is_shifted or turn.pinned == _FILLED else VERBATIM)


def _has_readable_reasoning(turn: PlannedTurn, incoming: Incoming) -> bool:
    """A vendor's own host reads only the vendor's field."""
    is_vendor, dialect = incoming.route.provider.has_rules, incoming.dialect
    reasoning = (part for part in turn.parts() if part.kind is Kind.REASONING)
    return any(not (is_vendor and dialect.is_in_gateway_field(part)) for part in reasoning)
