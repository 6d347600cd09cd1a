"""Flaws in how calls and results pair: a call with no result, a result with no call, and one in the wrong place."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile, groupby

from wireprune.model.decisions import Cut
from wireprune.model.flaws import FlawKind
from wireprune.model.history import CallResult, Entry, Kind, Part, Role, Round, parts_of
from wireprune.pruning.flaws.calls import is_ordinary
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.pruning.rendering.formats import narrator_for
from wireprune.pruning.rendering.joiner import EntryJoiner
from wireprune.support import jsonio

_NO_RESULT = "[no result was recorded for this call, so it may or may not have run]"


def split_by_message(round_: Round, inspection: Inspection) -> list[Round]:
    """Splits a round whose assistant messages stand side by side, so that results can follow their own message.

    That is only for dialects in which a message holds a whole turn.
    """
    if len(round_.said) < 2 or not inspection.dialect.merges_neighbours:
        return [round_]
    first, *rest = round_.said
    own = [pair for pair in round_.call_results if pair.call in first.parts]
    if not own:
        return [round_]
    results = {pair.result for pair in own if pair.result}
    moved = [entry for entry in round_.heard if entry.role is Role.TOOL and results.issuperset(entry.parts)]
    if results and not (moved and inspection.repairs(FlawKind.MISPLACED_RESULT, first)):
        return [round_]
    heard = [entry for entry in round_.heard if entry not in moved]
    others = [pair for pair in round_.call_results if pair not in own]
    return [Round([first], moved, own), *split_by_message(Round(rest, heard, others), inspection)]


class ResultRepairer:
    def __init__(self, inspection: Inspection) -> None:
        self._inspection, parsed = inspection, inspection.policy.parsed
        self._open: set[str] = set()  # the ids of calls whose results may come turns later
        # The call may be in the part of the history that the server holds.
        self._sees_every_call = not parsed.fields.is_delta and not any(
            part.kind is Kind.REFERENCE for part in parts_of(parsed.entries)
        )

    def repair(self, round_: Round, changed: Mapping[Part, Part]) -> list[Entry]:
        """The user's side of a round, with its `changed` results."""
        inspection = self._inspection
        parts = parts_of((*round_.said, *round_.heard))
        self._open.update(part.id for part in parts if part.stays_open or (part.kind is Kind.CALL and part.server_side))
        calls = {part: entry for entry in round_.said for part in entry.parts if part.kind is Kind.CALL}
        results = {pair.call: pair.result for pair in reversed(round_.call_results) if pair.call in calls}
        added = {
            call: self._placeholder_result(changed.get(call, call))
            for call, entry in calls.items()
            if not results.get(call) and self._needs_result(call, round_, entry)
        }
        paired = set(results.values())
        heard = [(part, entry) for entry in round_.heard for part in entry.parts]
        orphans = {part for part, entry in heard if part not in paired and self._needs_call(part, entry)}
        after_text = dropwhile(lambda each: each[0].kind is Kind.RESULT, heard)
        misplaced = [entry for part, entry in after_text if part in paired]
        moves_results = misplaced and inspection.repairs(FlawKind.MISPLACED_RESULT, misplaced[0])
        if moves_results or added or orphans:
            on_users_side = {*parts_of(round_.heard), *added.values()}  # a server tool's result is on the assistant's
            in_call_order = (added.get(call) or results.get(call) for call in calls)
            first = [part for part in in_call_order if part and part in on_users_side]
            return self._rebuilt(round_.heard, first, orphans, changed)
        return [with_parts(entry, [changed.get(part, part) for part in entry.parts]) for entry in round_.heard]

    def _needs_result(self, call: Part, round_: Round, entry: Entry) -> bool:
        inspection, fields = self._inspection, self._inspection.policy.parsed.fields
        may_follow = call.stays_open or (fields.warms_up and inspection.is_last((round_.heard or round_.said)[-1]))
        return is_ordinary(call, entry, inspection) and not may_follow and inspection.repairs(FlawKind.NO_RESULT, entry)

    def _needs_call(self, part: Part, entry: Entry) -> bool:
        is_orphan = part.kind is Kind.RESULT and not part.server_side and part.id not in self._open
        return is_orphan and self._sees_every_call and self._inspection.repairs(FlawKind.NO_CALL, entry)

    def _placeholder_result(self, call: Part) -> Part:
        return Part(Kind.RESULT, self._inspection.fields.result(call, _NO_RESULT))

    def _rebuilt(
        self, heard: list[Entry], results: list[Part], orphans: set[Part], changed: Mapping[Part, Part]
    ) -> list[Entry]:
        """The results first, and then all else in its order, with narration for each result that has no call."""
        inspection = self._inspection
        joiner, format_ = EntryJoiner(inspection.dialect), inspection.format
        repaired = [changed.get(part, part) for part in results]
        if inspection.fields.results_are_entries:
            joiner.entries += (Entry(Role.TOOL, [part], part.node, jsonio.dumps(part.node)) for part in repaired)
        elif repaired:
            joiner.add(Entry(Role.USER, repaired))
        joiner.leave_gap(format_)
        for entry in heard:
            rest = [part for part in entry.parts if part not in results]
            for is_orphan, run in groupby(rest, orphans.__contains__):
                if is_orphan:
                    self._narrate(list(run), joiner)
                else:
                    joiner.add(with_parts(entry, [changed.get(part, part) for part in run]))
        joiner.order_markers(heard)
        inspection.reasoning_fields |= joiner.stripped
        return joiner.entries

    def _narrate(self, orphans: list[Part], joiner: EntryJoiner) -> None:
        format_ = self._inspection.format
        narrator = narrator_for(format_, self._inspection.dialect)
        pairs = (CallResult(Part(Kind.CALL, name=result.name), result) for result in orphans)
        narration = narrator.arrange([part for pair in pairs for part in narrator.result(pair, Cut.WHOLE).parts])
        if marker := orphans[-1].marker:
            narration[-1] = replace(narration[-1], marker=marker)
        joiner.add_narration(narration, format_)
        for survivor in filter(None, (result.survivor for result in orphans)):
            joiner.entries.append(Entry(Role.SYSTEM, [], survivor, jsonio.dumps(survivor)))


def with_parts(entry: Entry, parts: list[Part]) -> Entry:
    if parts == entry.parts:
        return entry
    if entry.role is Role.TOOL:  # the result is the whole entry
        return Entry(entry.role, parts, parts[0].node, jsonio.dumps(parts[0].node))
    return Entry(entry.role, parts, entry.node)
