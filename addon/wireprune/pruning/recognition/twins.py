"""Finds the foreign answers that the target gave as well, word for word and at the same place.

Such a turn may be the target's after all. Later turns can't tell: their stored parent is a guess between the twins.
"""

from collections.abc import Callable, Iterator

from wireprune.model import fingerprints
from wireprune.model.history import Author
from wireprune.model.turns import Attribution, Origin, StoredTurn, Turn, TurnIndex

_MAX_TWINS = 32  # of one turn, the newest first


def with_own_twin(
    attribution: Attribution, is_own: Callable[[Author | None], bool], index: TurnIndex
) -> frozenset[Turn]:
    if all(not turn.stored or turn.fingerprint.calls or is_own(turn.stored.author) for turn in attribution.turns):
        return frozenset()
    answers = list(_answers(attribution))
    alike = index.by_keys({key for _, _, key in answers}, _MAX_TWINS)
    found: set[Turn] = set()
    twins_of: dict[int | None, set[int]] = {}
    for turn, stored, key in answers:
        parents = {stored.parent, *twins_of.get(stored.parent, ())}  # two branches may stay alike for several turns
        twins = [twin for twin in alike[key] if twin.parent in parents]
        twins_of[stored.id] = {twin.id for twin in twins}
        if not is_own(stored.author) and any(t.origin is not Origin.HISTORY and is_own(t.author) for t in twins):
            found.add(turn)
    return frozenset(found)


def _answers(attribution: Attribution) -> Iterator[tuple[Turn, StoredTurn, int]]:
    """The recorded turns with no call, each with the key that its twins share."""
    previous = attribution.after.fingerprint if attribution.after else None
    for turn in attribution.turns:
        if (stored := turn.stored) and not stored.fingerprint.calls:
            yield turn, stored, fingerprints.hints(stored.fingerprint, stored.prompting, previous, "").placed
        previous = (stored or turn).fingerprint
