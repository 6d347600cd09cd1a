"""Names that count as one author read each other's thinking, so they share one view.

A name's own pin always stands. Where it has none, it takes another name's.
"""

from collections.abc import Mapping, Sequence

from wireprune.catalog.names import same_model
from wireprune.model.decisions import Decision, Foreign
from wireprune.model.history import Author
from wireprune.model.plans import BranchPin, Pins
from wireprune.model.turns import Turn
from wireprune.pruning.planning.policy import Policy


def pin_for(author: Author | None, by_target: Mapping[Author, Decision], policy: Policy) -> Decision | None:
    if policy.target in by_target:
        return by_target[policy.target]
    for name, decision in by_target.items():
        # Both names must see the turn as own, or both as foreign. An alias and a snapshot may differ on that.
        disagree = isinstance(decision, Foreign) if policy.is_own(author) else same_model(author, name)
        if policy.is_own(name) and not disagree:
            return decision
    return None


def sharers_of(pinned: Decision | None, by_target: Mapping[Author, Decision], policy: Policy) -> tuple[Author, ...]:
    """The target's other names with the same pin. A repair must change theirs too, to keep one view."""
    others = (name for name in by_target if name != policy.target)
    return tuple(name for name in others if by_target[name] == pinned and policy.is_own(name))


def on_branch(pins: Pins, branch: Sequence[BranchPin], policy: Policy) -> Pins:
    """A branch's pins outrank those of all the target's names."""
    seen = dict(pins)
    for turn, target, decision in branch:
        others = {name: pin for name, pin in seen.get(turn, {}).items() if not policy.is_own(name)}
        seen[turn] = others | {target: decision}
    return seen


def other_names(turns: Sequence[Turn], target: Author) -> set[Author]:
    """The target's other names that wrote some of the turns."""
    authors = {turn.stored.author for turn in turns if turn.stored}
    return {author for author in authors if author and author != target and same_model(author, target)}


def parted_names(turns: Sequence[Turn], pins: Pins, policy: Policy) -> frozenset[Author]:
    """Other names that have answered another view, as in a map of release 0.1.0. Their thinking is bound to that."""
    if not policy.binds_thinking:
        return frozenset()
    return frozenset(name for name in other_names(turns, policy.target) if _saw_otherwise(name, turns, pins, policy))


def _saw_otherwise(name: Author, turns: Sequence[Turn], pins: Pins, policy: Policy) -> bool:
    pinned = ((turn.stored.author, pins.get(turn.stored.id, {})) for turn in turns if turn.stored)
    return any(
        name in by_target and by_target[name] != pin_for(author, by_target, policy) for author, by_target in pinned
    )
