"""One turn of a history in words: who wrote it, how that is known, and what was done to it."""

from collections import Counter
from typing import NamedTuple

from wireprune import narration
from wireprune.decisions import Cut, Flag
from wireprune.history import Author, Kind
from wireprune.prune import Step
from wireprune.reports import words


class Verdict(NamedTuple):
    number: int
    author: Author | None
    recognised_by: str  # empty for a turn that was never recorded
    done: str

    @property
    def writer(self) -> str:
        return words.author(self.author) if self.author else "unknown"


def verdict(number: int, step: Step) -> Verdict:

    return Verdict(number, step.author, step.turns[0].recognised_by, _done(step))


def _done(step: Step) -> str:
    decision = step.decision
    if not decision.format:
        if Flag.UNSIGNED in decision.flags:
            return "reasoning removed"
        return "kept: the server holds part of it" if step.out_of_reach else "kept"
    parts = [part for turn in step.turns for part in turn.parts]
    calls = sum(part.kind is Kind.CALL for part in parts)
    reasoning = any(part.kind is Kind.REASONING and part.node != "id" for part in parts)
    removed = [words.count(calls, "call")] * bool(calls) + ["reasoning"] * reasoning
    fates: Counter[str] = Counter()
    for outcome, cut in zip(step.outcomes, map(Cut, decision.cuts), strict=False):
        if cut is Cut.DROPPED:
            fates["dropped"] += bool(outcome.result)
        elif outcome.result:
            fates["trimmed" if narration.narrate(outcome, cut, decision.format).elided else "narrated whole"] += 1
    done = [f"{' and '.join(removed)} removed"] if removed else []
    done += (f"{words.count(number, 'result')} {fate}" for fate, number in fates.items() if number)
    if decision.format.style == "record" and any(part.kind is Kind.TEXT for part in parts):
        done.append("prose moved into the record")
    return ", ".join(done) or "prose kept"
