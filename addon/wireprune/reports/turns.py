"""One turn of a history in words: who wrote it, how that is known, and what was done to it."""

from collections import Counter
from typing import NamedTuple

from wireprune.model.decisions import Cut, Narrated, Unsigned, Verbatim
from wireprune.model.history import Author, Kind
from wireprune.model.plans import PlannedTurn
from wireprune.rendering.formats import narrator_for
from wireprune.reports import words


class Verdict(NamedTuple):
    number: int
    author: Author | None
    recognised_by: str  # empty for a turn that was never recorded
    done: str

    @property
    def writer(self) -> str:
        return words.author(self.author) if self.author else "unknown"


def verdict(number: int, turn: PlannedTurn) -> Verdict:
    return Verdict(number, turn.author, turn.pieces[0].recognised_by, _done(turn))


def _done(turn: PlannedTurn) -> str:
    match turn.decision:
        case Verbatim():
            return "kept: the server holds part of it" if turn.out_of_reach else "kept"
        case Unsigned():
            return "reasoning removed"
        case Narrated() as decision:
            return _narrated(turn, decision)


def _narrated(turn: PlannedTurn, decision: Narrated) -> str:
    calls = sum(part.kind is Kind.CALL for part in turn.parts())
    removed = [words.count(calls, "call")] * bool(calls) + ["reasoning"] * turn.has(Kind.REASONING)
    fates: Counter[str] = Counter()
    for pair, cut in zip(turn.call_results, decision.cuts, strict=False):
        if cut is Cut.DROPPED:
            fates["dropped"] += bool(pair.result)
        elif pair.result:
            fates["trimmed" if narrator_for(decision.format).result(pair, cut).is_trimmed else "narrated whole"] += 1
    done = [f"{' and '.join(removed)} removed"] if removed else []
    done += (f"{words.count(number, 'result')} {fate}" for fate, number in fates.items() if number)
    if decision.format.style == "record" and turn.has(Kind.TEXT):
        done.append("prose moved into the record")
    return ", ".join(done) or "prose kept"
