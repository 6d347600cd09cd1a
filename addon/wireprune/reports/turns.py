"""One turn of a history in words: who wrote it, how that is known, and what was done to it."""

from collections import Counter
from typing import NamedTuple

from wireprune.model.decisions import Cut, Foreign, KeptAsCall, Narrated, Unsigned, Verbatim
from wireprune.model.history import Author, Kind
from wireprune.model.plans import PlannedTurn
from wireprune.pruning.rendering.formats import narrator_for
from wireprune.reports import phrases
from wireprune.wire.dialects.base import Dialect


class Verdict(NamedTuple):
    number: int
    author: Author | None
    recognised_by: str  # empty for a turn that was never recorded
    done: str

    @property
    def writer(self) -> str:
        return phrases.author(self.author) if self.author else "unknown"


def verdict(number: int, turn: PlannedTurn, dialect: Dialect) -> Verdict:
    return Verdict(number, turn.author, turn.pieces[0].recognised_by, _done(turn, dialect))


def _done(turn: PlannedTurn, dialect: Dialect) -> str:
    match turn.decision:
        case Verbatim():
            return "kept: the provider stores part of it" if turn.out_of_reach else "kept"
        case Unsigned(only_fills=True):
            return "kept, with the reasoning field that the model demands"
        case Unsigned():
            return "reasoning removed"
        case Narrated() as decision:
            return _foreign(turn, decision, frozenset(), dialect)
        case KeptAsCall() as decision:
            return _foreign(turn, decision, decision.kept, dialect)


def _foreign(turn: PlannedTurn, decision: Foreign, kept: frozenset[int], dialect: Dialect) -> str:
    real = len({pair.call for place, pair in enumerate(turn.call_results) if place in kept})
    calls = sum(part.kind is Kind.CALL for part in turn.parts()) - real
    removed = [phrases.count(calls, "call")] * bool(calls) + ["reasoning"] * turn.has(Kind.REASONING)
    outcomes: Counter[str] = Counter()
    for place, (pair, cut) in enumerate(zip(turn.call_results, decision.cuts, strict=False)):
        if cut is Cut.DROPPED:
            outcomes["dropped"] += bool(pair.result)
        elif pair.result:
            is_trimmed = narrator_for(decision.format, dialect).result(pair, cut).is_trimmed
            outcomes["trimmed" if is_trimmed else "kept whole" if place in kept else "narrated whole"] += 1
    done = [f"{phrases.count(real, 'call')} kept"] if real else []
    done += [f"{' and '.join(removed)} removed"] if removed else []
    done += (f"{phrases.count(number, 'result')} {outcome}" for outcome, number in outcomes.items() if number)
    if decision.format.style == "record" and turn.has(Kind.TEXT):
        done.append("prose moved into the record")
    return ", ".join(done) or "prose kept"
