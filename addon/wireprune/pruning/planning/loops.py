"""Keeps a tool loop closed when style `record` moves the reply that closed it to the user's side.

Gemini, and Claude with a thinking budget, refuse an open loop whose calls they didn't sign. A prompt that follows
results directly doesn't close one, so a filler must stand where the reply stood.
"""

from dataclasses import replace

from wireprune.catalog.endpoints import facts_of
from wireprune.model.decisions import Narrated, Unsigned, Verbatim
from wireprune.model.history import Kind
from wireprune.model.plans import PlannedTurn
from wireprune.pruning.planning.policy import Policy


def with_loop_closed(before: PlannedTurn, turn: PlannedTurn, policy: Policy) -> PlannedTurn:
    """`turn` opens a foreign stretch, and `before` precedes it. `strict_order` is what puts in the filler."""
    decision = turn.decision
    if turn.pinned or not isinstance(decision, Narrated) or decision.format.style != "record":
        return turn
    is_checked = facts_of(policy.target.dialect).open_loop_needs_signature or policy.parsed.fields.loop_needs_thinking
    if is_checked and _has_unsigned_calls(before, policy):
        return turn.given(replace(decision, format=decision.format._replace(strict_order=True)))
    return turn


def _has_unsigned_calls(turn: PlannedTurn, policy: Policy) -> bool:
    """In a reply of the target's own, an earlier step of the loop may hold the signature."""
    is_signed = any(any(part.signatures) for part in turn.parts())
    came_unsigned = isinstance(turn.decision, Verbatim) and not (policy.is_own_reply(turn.stored) or is_signed)
    return turn.has(Kind.CALL) and (came_unsigned or isinstance(turn.decision, Unsigned))
