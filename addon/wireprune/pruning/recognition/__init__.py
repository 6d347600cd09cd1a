"""Finds each turn's author, in the session map."""

from collections.abc import Sequence
from itertools import takewhile

from wireprune.model.fingerprints import reply_key
from wireprune.model.history import Author
from wireprune.model.turns import Attribution, Turn, TurnIndex
from wireprune.pruning.recognition.recogniser import Recogniser
from wireprune.wire.parsing import Parsed


def attribute(
    parsed: Parsed, index: TurnIndex, first_turn: int | None = None, known: Sequence[int] = ()
) -> Attribution:
    """An earlier request may have shown the id of the first turn that was read, or those of the first rounds."""
    stored = index.by_ids(known) if known else {}
    leading = [stored[turn] for turn in takewhile(stored.__contains__, known)]
    first = index.by_id(first_turn) if first_turn else None
    previous = parsed.fields.previous_reply
    after = next(iter(index.by_key(reply_key(previous), 1)), None) if previous else None
    turns = Recogniser(index, parsed.target, parsed.session).turns(
        parsed.history, after=after, first=first, known=leading
    )
    return Attribution(turns, after, _last_answered_by(turns, index) if parsed.fields.repeats_body else None)


def _last_answered_by(turns: tuple[Turn, ...], index: TurnIndex) -> Author | None:
    known = [turn.stored for turn in turns if turn.stored and turn.round.heard]
    answers = index.children(known[-1].id) if known else []
    return answers[0].author if answers else None
