"""Renders a history round by round. One history can mix formats, so the golden files pin this code too."""

from dataclasses import replace

from wireprune.model.decisions import (
    VERBATIM,
    Decision,
    Foreign,
    Format,
    KeptAsCall,
    Narrated,
    ReasoningField,
    Unsigned,
    Verbatim,
)
from wireprune.model.history import AUTHOR_BOUND, Entry, History, Kind, Part, Role, Round, parts_of
from wireprune.model.plans import Boundary, Plan, View
from wireprune.model.requests import Counts
from wireprune.pruning.rendering.formats import PLAIN, call_rewriter_for, narrator_for
from wireprune.pruning.rendering.joiner import EntryJoiner
from wireprune.pruning.rendering.notes import CUT_NOTE
from wireprune.pruning.rendering.plan_index import PlanIndex, ResultFate
from wireprune.pruning.rendering.result_narrator import ResultNarrator
from wireprune.support import jsonio
from wireprune.wire.dialects.base import Dialect


def render(history: History, plan: Plan, dialect: Dialect, before: Counts) -> View:
    """`before` counts the history ahead of this part of it."""
    if not plan.unreadable and all(isinstance(turn.decision, Verbatim) for turn in plan.turns):
        return _as_given(history, before)
    plan_index = PlanIndex(plan, dialect, before.foreign_turns)
    renderer = _Renderer(dialect, plan_index, plan.reasoning_field, before)
    for round_ in history.rounds:
        for piece in plan_index.split(round_):
            renderer.add_round(piece)
    return renderer.finish(history, plan)


def _as_given(history: History, counts: Counts) -> View:
    entries: list[Entry] = []
    boundaries = []
    for round_ in history.rounds:
        if round_.said:
            boundaries.append(Boundary(round_, len(entries), counts))
        entries += (*round_.said, *round_.heard)
    return View(entries, counts, boundaries, {})


class _Renderer:
    def __init__(
        self, dialect: Dialect, plan_index: PlanIndex, reasoning_field: ReasoningField, before: Counts
    ) -> None:
        self._dialect, self._plan_index, self._reasoning_field = dialect, plan_index, reasoning_field
        self._joiner = EntryJoiner(dialect)
        self._result_narrator = ResultNarrator(dialect, before)
        self._boundaries: list[Boundary] = []

    def add_round(self, round_: Round) -> None:
        plan_index, joiner, said = self._plan_index, self._joiner, parts_of(round_.said)
        decisions, results = plan_index.changes(said), plan_index.of_results(round_)
        untouched = not decisions and not any(map(plan_index.is_gone, said))
        if round_.said and untouched:
            joiner.close_user_side()
        start = Boundary(round_, len(joiner.entries), self._result_narrator.counts)
        follows_user = bool(joiner.entries) and joiner.entries[-1].role is Role.USER

        told: list[Part] = []
        server_call_open = plan_index.leaves_server_call_open(round_)
        lost_markers = [self._add_said(entry, told, server_call_open) for entry in round_.said]
        told += self._result_narrator.narrate(results)
        if any(isinstance(decision, Foreign) and decision.ends_cut for decision in decisions):
            told.append(Part(Kind.TEXT, text=CUT_NOTE))
        # A boundary needs prose that keeps the two sides from joining, and narration to take a moved marker.
        prose_stays = len(joiner.entries) > start.position and said and plan_index.opens_turn(said[0])
        if round_.said and (untouched or (follows_user and told and prose_stays)):
            self._boundaries.append(start)

        # Surviving results come first, whatever the dialect.
        split = plan_index.end_of_surviving_results(round_.heard) if decisions or results else len(round_.heard)
        self._add_heard(round_.heard[:split])
        self._add_told(told, decisions, results)
        self._carry_over([*said, *parts_of(round_.heard[:split])], results, any(lost_markers))
        self._add_heard(round_.heard[split:])
        if any(isinstance(decision, Foreign) and decision.ends_stretch for decision in decisions):
            joiner.close_user_side()

    def _add_said(self, entry: Entry, told: list[Part], server_call_open: bool) -> bool:
        """Returns whether a part that left had a cache marker."""
        decisions = [self._plan_index.of(part) for part in entry.parts]
        if all(decision is VERBATIM for decision in decisions) and not any(map(self._plan_index.is_gone, entry.parts)):
            self._joiner.add(entry, server_call_open=server_call_open)
            return False
        only_fills = all(isinstance(decision, Unsigned) and decision.only_fills for decision in decisions)
        if only_fills and (moved := self._dialect.with_vendor_field(entry)):
            self._joiner.add(moved, server_call_open=server_call_open)
            return False
        edited = [self._edit(part, decision, told) for part, decision in zip(entry.parts, decisions, strict=True)]
        kept = Entry(Role.ASSISTANT, [part for part in edited if part], entry.node)
        formats = [decision.format for decision in decisions if isinstance(decision, Foreign)]
        reasoning_field = formats[0].reasoning_field if formats else self._reasoning_field
        if not kept.parts:
            self._joiner.leave_gap(formats[0] if formats else PLAIN)
        elif len(formats) == len(decisions):
            self._joiner.add_foreign(kept, formats[0])
        else:
            is_fitted = all(isinstance(decision, Unsigned) and decision.is_fitted for decision in decisions)
            if is_fitted:
                self._joiner.add_unsigned(kept, reasoning_field, server_call_open=server_call_open)
            else:
                self._joiner.add(kept, server_call_open=server_call_open)
                if not any(part.kind in AUTHOR_BOUND for part in kept.parts):
                    self._joiner.stripped[kept] = reasoning_field
        return any(part.marker and not new for part, new in zip(entry.parts, edited, strict=True))

    def _edit(self, part: Part, decision: Decision, told: list[Part]) -> Part | None:
        """What is left of a part in the assistant's entry. What moves to the user's side goes into `told`."""
        if isinstance(decision, Foreign):
            is_removed_call = part.kind is Kind.CALL and not self._plan_index.kept(part)
            self._result_narrator.count_part(
                opens_turn=self._plan_index.opens_turn(part), is_removed_call=is_removed_call
            )
        if self._plan_index.is_gone(part):
            return None
        match decision:
            case Verbatim():
                return part
            case Unsigned():
                return _unsigned(part)
            case KeptAsCall() if call := self._plan_index.kept(part):
                return call_rewriter_for(call.fate.format, self._dialect).call(part, call.repair)
            case Narrated() | KeptAsCall():
                if part.kind is Kind.CALL or not (kept := _unsigned(part)):
                    return None
                if text := self._result_narrator.in_the_users_voice(part, decision):
                    told.append(Part(Kind.TEXT, text=text))
                    return None
                return kept

    def _add_heard(self, entries: list[Entry]) -> None:
        for entry in entries:
            parts = [self._plan_index.readable(part) for part in entry.parts if not self._plan_index.is_gone(part)]
            if any(map(self._plan_index.kept, parts)):
                self._add_repaired_results(entry, parts)
            elif parts == entry.parts:
                self._joiner.add(Entry(entry.role, entry.parts, entry.node, entry.raw))  # a copy, which it may edit
            elif parts:
                self._joiner.add(Entry(entry.role, parts, entry.node))

    def _add_repaired_results(self, entry: Entry, parts: list[Part]) -> None:
        repaired: list[Part] = []
        for part in parts:
            if call := self._plan_index.kept(part):
                format_ = call.fate.format
                repaired += self._result_narrator.repair(part, call)
            else:
                repaired.append(part)
        self._joiner.add_results(Entry(entry.role, repaired, entry.node), format_)

    def _add_told(self, told: list[Part], decisions: list[Decision], results: list[ResultFate]) -> None:
        formats: list[Format] = [decision.format for decision in decisions if isinstance(decision, Foreign)]
        formats += (fate.format for fate in results)
        if told:
            self._joiner.add_narration(narrator_for(formats[-1], self._dialect).arrange(told), formats[-1])
        elif results:
            self._joiner.leave_gap(formats[-1], user_side=True)

    def _carry_over(self, passed: list[Part], plan_index: list[ResultFate], lost_marker: bool) -> None:
        """Keeps the cache marker and the loaded tools of removed parts. Of several markers, the last counts."""
        results = [fate.pair.result for fate in plan_index if fate.pair.result]
        if lost_marker or any(result.marker for result in results):
            self._joiner.mark([part.marker for part in (*passed, *results) if part.marker][-1])
        for result in results:
            if result.survivor:
                self._joiner.entries.append(Entry(Role.SYSTEM, [], result.survivor, jsonio.dumps(result.survivor)))

    def _restore(self, told: list[Part], format_: Format, *, splits: bool) -> None:
        """For a summary, what results have lost comes after all that the target has answered, so its prefix holds."""
        request = self._joiner.take_last_prompt(splits=splits)
        self._joiner.add_narration(narrator_for(format_, self._dialect).arrange(told), format_)
        for entry in request:
            self._joiner.add(entry)

    def finish(self, history: History, plan: Plan) -> View:
        self._joiner.close_user_side()
        foreign = [turn.decision for turn in plan.turns if isinstance(turn.decision, Foreign)]
        # What a cut dropped comes back only as far as there is room.
        is_cut = any(decision.ends_cut for decision in foreign)
        trimmed = self._result_narrator.restore_trimmed(plan.room_for_trimmed, with_dropped=is_cut)
        dropped = self._result_narrator.restore_dropped(None if is_cut else plan.restores)
        if dropped:  # releases up to 0.2.0 put these before a whole joined entry, and what they pinned keeps its bytes
            self._restore(*dropped, splits=any(decision.restores_after_prompt for decision in foreign))
        if trimmed:
            self._restore(*trimmed, splits=True)
        if plan.automatic_marker:
            self._joiner.yield_to(plan.automatic_marker)
        self._joiner.order_markers(entry for round_ in history.rounds for entry in (*round_.said, *round_.heard))
        given = {id(entry.node): entry.raw for round_ in history.rounds for entry in (*round_.said, *round_.heard)}
        for entry in self._joiner.entries:
            if not entry.raw:
                is_bridge = entry.role is Role.ASSISTANT and not entry.node
                reasoning_field = self._joiner.stripped.get(entry, self._reasoning_field if is_bridge else None)
                node = self._dialect.write(entry, reasoning_field)
                entry.raw = (node == entry.node and given.get(id(entry.node))) or jsonio.dumps(node)
                entry.node = node
        result_narrator, entries = self._result_narrator, self._joiner.entries
        return View(
            entries,
            result_narrator.counts,
            self._boundaries,
            result_narrator.recalled,
            frozenset(result_narrator.notices),
            one_off=bool(dropped or trimmed),
            restores_trimmed=bool(trimmed),
        )


def _unsigned(part: Part) -> Part | None:
    if part.kind in AUTHOR_BOUND or (part.kind is Kind.TEXT and not part.text.strip()):
        return None
    return replace(part, node=part.bare) if part.bare else part
