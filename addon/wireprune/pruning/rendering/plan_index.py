"""A plan, looked up by part and by result."""

from dataclasses import replace
from typing import NamedTuple

from wireprune.model.decisions import VERBATIM, Cut, Decision, Foreign, Format, KeptAsCall, Verbatim
from wireprune.model.fingerprints import ciphertext_key
from wireprune.model.history import CallResult, Entry, Kind, Part, Round, parts_of
from wireprune.model.plans import Plan, PlannedTurn
from wireprune.pruning.rendering.formats import call_rewriter_for
from wireprune.wire.dialects.base import CallNaming, Dialect


class ResultFate(NamedTuple):
    pair: CallResult
    cut: Cut
    format: Format
    concludes: bool = False


class KeptCall(NamedTuple):
    fate: ResultFate
    repair: CallNaming


class PlanIndex:
    def __init__(self, plan: Plan, dialect: Dialect, foreign_before: int) -> None:
        changed = [turn for turn in plan.turns if not isinstance(turn.decision, Verbatim)]
        self._decisions = {part: turn.decision for turn in changed for piece in turn.pieces for part in piece.parts}
        self._firsts = {part for turn in changed for part in turn.pieces[0].parts[:1]}
        self._results: dict[CallResult, ResultFate] = {}
        self._unreadable = plan.unreadable
        self._gone: set[Part] = set()
        self._kept: dict[Part, KeptCall] = {}  # by call, and by result
        foreign = [(turn, turn.decision) for turn in changed if isinstance(turn.decision, Foreign)]
        number = foreign_before  # as Counts.foreign_turns has it, which a checkpoint carries
        for turn, decision in foreign:
            self._add_results(turn, decision, number, dialect)
            number += bool(turn.pieces[0].parts)

    def _add_results(self, turn: PlannedTurn, decision: Foreign, number: int, dialect: Dialect) -> None:
        kept, concludes = decision.kept if isinstance(decision, KeptAsCall) else frozenset(), decision.concludes
        repairs = _repairs(turn, kept, number, decision.format, dialect)
        for place, (pair, cut) in enumerate(zip(turn.call_results, decision.cuts, strict=False)):
            if place in kept:
                call = KeptCall(ResultFate(pair, cut, decision.format), repairs[pair.call])
                self._kept.update((part, call) for part in (pair.call, pair.result) if part)
            else:
                self._results[pair] = ResultFate(pair, cut, decision.format, concludes and cut is not Cut.DROPPED)
                concludes &= cut is Cut.DROPPED
        self._gone.update(pair.result for pair in turn.call_results if pair.result and pair.result not in self._kept)

    def kept(self, part: Part) -> KeptCall | None:
        """For a foreign call that stays real, and for its results."""
        return self._kept.get(part)

    def of(self, part: Part) -> Decision:
        return self._decisions.get(part, VERBATIM)

    def changes(self, parts: list[Part]) -> list[Decision]:
        return [self._decisions[part] for part in parts if part in self._decisions]

    def of_results(self, round_: Round) -> list[ResultFate]:
        return [self._results[pair] for pair in round_.call_results if pair in self._results]

    def is_gone(self, part: Part) -> bool:
        """Results leave with their call, wherever they stand."""
        return part in self._gone

    def readable(self, part: Part) -> Part:
        """A part on the user's side, with a note for any ciphertext that the target has refused."""
        is_refused = part.bare and part not in self._kept and ciphertext_key(part) in self._unreadable
        return replace(part, node=part.bare) if is_refused else part

    def opens_turn(self, part: Part) -> bool:
        return part in self._firsts

    def leaves_server_call_open(self, round_: Round) -> bool:
        return any(p.call.server_side and not p.result and p not in self._results for p in round_.call_results)

    def end_of_surviving_results(self, heard: list[Entry]) -> int:
        for end in range(len(heard), 0, -1):
            if any(part.kind is Kind.RESULT and part not in self._gone for part in heard[end - 1].parts):
                return end
        return 0

    def split(self, round_: Round) -> list[Round]:
        """Splits a round where the target's turn directly follows a foreign one, whose narration comes first."""
        if len(round_.said) < 2:
            return [round_]
        narrated = [any(isinstance(self.of(part), Foreign) for part in entry.parts) for entry in round_.said]
        cut = next((index for index in range(1, len(narrated)) if narrated[index - 1] and not narrated[index]), 0)
        if not cut:
            return [round_]
        earlier = set(parts_of(round_.said[:cut]))
        ended = [p for p in round_.call_results if p.call in earlier and (not p.result or p.result in earlier)]
        rest = Round(round_.said[cut:], round_.heard, [pair for pair in round_.call_results if pair not in ended])
        return [Round(round_.said[:cut], [], ended), *self.split(rest)]


def _repairs(
    turn: PlannedTurn, kept: frozenset[int], number: int, format_: Format, dialect: Dialect
) -> dict[Part, CallNaming]:
    calls = {pair.call for place, pair in enumerate(turn.call_results) if place in kept}
    repairs: dict[Part, CallNaming] = {}
    for piece in turn.pieces if calls else ():
        for index, call in enumerate(part for part in piece.parts if part in calls):
            repairs[call] = call_rewriter_for(format_, dialect).name(call, number, len(repairs), is_first=index == 0)
    return repairs
