"""Finds the forks that share turns with a history, so that a change to that history's pins leaves theirs alone."""

from collections.abc import Sequence

from wireprune.catalog.names import same_model
from wireprune.model.history import Author
from wireprune.model.turns import Origin
from wireprune.store.session_map import SessionMap

# Each fork gets a copy of the old pins, so their number is capped.
_MOST_FORKS = 8


def first_replies(session_map: SessionMap, shared: Sequence[int], target: Author) -> list[int]:
    """The target's first reply in each fork that parts from these turns.

    The forks that grew last are chosen. Those that end at that reply come after the others, since an agent's side
    requests leave many of them.
    """
    seen, latest = set(shared), dict[int, int]()
    waiting: list[tuple[int, int | None]] = [(turn, None) for turn in seen]
    while waiting:
        turn, first = waiting.pop()
        if first:
            latest[first] = max(turn, latest.get(first, 0))
        for child in session_map.children(turn):
            if child.id not in seen:
                seen.add(child.id)
                is_reply = child.origin is not Origin.HISTORY and same_model(child.author, target)
                waiting.append((child.id, first or (child.id if is_reply else None)))
    return sorted(latest, key=lambda reply: (latest[reply] != reply, latest[reply]))[-_MOST_FORKS:]
