"""Carries out a plan: the history as its target receives it. Pure, and the same for every dialect."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from wireprune import jsonio, narration
from wireprune.decisions import VERBATIM, Cut, Decision, Flag, Format, ReasoningField
from wireprune.dialects.base import Dialect
from wireprune.history import Entry, History, Kind, Outcome, Part, Role, Round, parts_of
from wireprune.layout import Layout
from wireprune.prune import Step

_REMOVED = (Kind.CALL, Kind.REASONING)


@dataclass
class Tally:
    foreign_turns: int = 0
    calls_removed: int = 0
    results_whole: int = 0
    results_trimmed: int = 0
    results_dropped: int = 0

    def copy(self) -> "Tally":
        return Tally(**vars(self))

    def __str__(self) -> str:
        return (
            f"{self.foreign_turns} foreign turns, {self.calls_removed} calls removed; results: "
            f"{self.results_whole} whole, {self.results_trimmed} trimmed, {self.results_dropped} dropped"
        )


class Boundary(NamedTuple):
    """The start of a round that opens an entry in the view. Nothing after it can alter what is before it."""

    round: Round
    position: int  # in the view
    tally: Tally  # of all that is before it


@dataclass(slots=True)
class View:
    entries: list[Entry]
    tally: Tally
    boundaries: list[Boundary] = field(default_factory=list)
    recalled: dict[Path, str] = field(default_factory=dict)  # where each trimmed result belongs, whole
    notices: set[str] = field(default_factory=set)
    one_off: bool = False  # it holds text that later requests won't


class _Renderer:
    def __init__(self, dialect: Dialect, steps: list[Step], tally: Tally, reasoning_field: ReasoningField) -> None:
        self.layout = Layout(dialect)
        self.view = View(self.layout.entries, tally.copy())
        self.left_out: list[tuple[Outcome, Format]] = []
        self._dialect, self._reasoning_field = dialect, reasoning_field
        self._stripped: dict[Entry, ReasoningField] = {}
        changed = [step for step in steps if step.decision != VERBATIM]
        self._decisions = {part: step.decision for step in changed for turn in step.turns for part in turn.parts}
        self._firsts = {turn.parts[0] for step in changed for turn in step.turns[:1] if turn.parts}
        self._fates: dict[Outcome, tuple[Cut, Format]] = {}
        self._gone: dict[Part, Format] = {}  # results leave with their call, wherever they stand
        for step in changed:
            if format_ := step.decision.format:
                self._fates.update(
                    (o, (Cut(cut), format_)) for o, cut in zip(step.outcomes, step.decision.cuts, strict=False)
                )
                self._gone.update((outcome.result, format_) for outcome in step.outcomes if outcome.result)

    def split(self, round_: Round) -> list[Round]:
        """Where the target went straight on from a foreign turn, it had read that turn's narration first."""
        narrated = [any(self._decisions.get(p, VERBATIM).format for p in entry.parts) for entry in round_.said]
        cut = next((index for index in range(1, len(narrated)) if narrated[index - 1] and not narrated[index]), 0)
        if not cut:
            return [round_]
        earlier = set(parts_of(round_.said[:cut]))
        ended = [o for o in round_.outcomes if o.call in earlier and (not o.result or o.result in earlier)]
        rest = Round(round_.said[cut:], round_.heard, [o for o in round_.outcomes if o not in ended])
        return [Round(round_.said[:cut], [], ended), *self.split(rest)]

    def add_round(self, round_: Round) -> None:
        said = parts_of(round_.said)
        decisions = [self._decisions[part] for part in said if part in self._decisions]
        fates = [(outcome, *self._fates[outcome]) for outcome in round_.outcomes if outcome in self._fates]
        server_call_open = any(o.call.server_side and not o.result and o not in self._fates for o in round_.outcomes)
        untouched = not decisions and not any(part in self._gone for part in said)
        if round_.said and untouched:
            self.layout.close_user_side()
        start, entries = Boundary(round_, len(self.layout.entries), self.view.tally.copy()), self.layout.entries
        follows_user = bool(entries) and entries[-1].role is Role.USER
        told: list[Part] = []
        lost_marker = False
        for entry in round_.said:
            lost_marker |= self._add_said(entry, told, server_call_open)
        for outcome, cut, format_ in fates:
            told += self._tell(outcome, cut, format_)
        # Prose that stays keeps what follows from joining what came before, and narration takes any loose marker.
        stands_apart = follows_user and told and len(entries) > start.position and said and said[0] in self._firsts
        if round_.said and (untouched or stands_apart):
            self.view.boundaries.append(start)

        # Surviving results come first, whatever the dialect.
        survivors = [i for i, entry in enumerate(round_.heard, 1) if any(map(self._is_surviving_result, entry.parts))]
        split = max(survivors, default=0) if decisions or fates else len(round_.heard)
        for entry in round_.heard[:split]:
            self._add_heard(entry)
        formats = [d.format for d in decisions if d.format] + [format_ for _, _, format_ in fates]
        if told:
            self.layout.add_narration(_as_one_block(told), formats[-1])
        elif fates:
            self.layout.leave_gap(formats[-1], user_side=True)
        results = [outcome.result for outcome, _, _ in fates if outcome.result]
        if lost_marker or any(result.marker for result in results):
            self.layout.mark([part.marker for part in (*said, *results) if part.marker][-1])
        for result in results:
            if result.survivor:
                self.layout.entries.append(Entry(Role.SYSTEM, [], result.survivor, jsonio.dumps(result.survivor)))
        for entry in round_.heard[split:]:
            self._add_heard(entry)
        if any(Flag.ENDS_STRETCH in decision.flags for decision in decisions):
            self.layout.close_user_side()

    def _is_surviving_result(self, part: Part) -> bool:
        return part.kind is Kind.RESULT and part not in self._gone

    def _add_said(self, entry: Entry, told: list[Part], server_call_open: bool) -> bool:
        """Returns whether a part that left had a cache marker."""
        decisions = [self._decisions.get(part, VERBATIM) for part in entry.parts]
        if all(decision is VERBATIM for decision in decisions) and not any(p in self._gone for p in entry.parts):
            self.layout.add(entry, server_call_open=server_call_open)
            return False
        edited = [self._edit(part, decision, told) for part, decision in zip(entry.parts, decisions, strict=True)]
        kept = Entry(Role.ASSISTANT, [part for part in edited if part], entry.node)
        format_ = next((decision.format for decision in decisions if decision.format), None)
        reasoning_field = format_.reasoning_field if format_ else self._reasoning_field
        if not kept.parts:
            self.layout.leave_gap(format_ or narration.PLAIN)
        elif all(decision.format for decision in decisions):
            self._stripped[self.layout.add_foreign(kept)] = reasoning_field
        else:
            self.layout.add(kept, server_call_open=server_call_open)
            if not any(part.kind is Kind.REASONING for part in kept.parts):
                self._stripped[kept] = reasoning_field
        return any(part.marker and not new for part, new in zip(entry.parts, edited, strict=True))

    def _edit(self, part: Part, decision: Decision, told: list[Part]) -> Part | None:
        """What is left of a part in the assistant's entry. What moves to the user's side goes into `told`."""
        format_, tally = decision.format, self.view.tally
        tally.foreign_turns += bool(format_) and part in self._firsts
        tally.calls_removed += bool(format_) and part.kind is Kind.CALL
        if part in self._gone:
            return None
        if not format_ and Flag.UNSIGNED not in decision.flags:
            return part
        if part.kind in (_REMOVED if format_ else (Kind.REASONING,)) or (
            part.kind is Kind.TEXT and not part.text.strip()
        ):
            return None
        if format_:
            words = narration.wording(format_)
            if part.kind is Kind.COMPACTION and Flag.COMPACTION_LOST in decision.flags:
                text = words.summary.format(text=words.defuse(part.text)) if part.text else words.lost_summary
                told.append(Part(Kind.TEXT, text=text))
                if not part.text:
                    self.view.notices.add(
                        "this conversation was compacted by a provider whose summary the new one can't read, so the "
                        "model is told that earlier context is lost; switch back to keep it"
                    )
                return None
            if part.kind is Kind.TEXT and words.prose:
                told.append(Part(Kind.TEXT, text=words.prose.format(text=words.defuse(part.text))))
                return None
        return replace(part, node=part.bare) if part.bare else part

    def _tell(self, outcome: Outcome, cut: Cut, format_: Format) -> list[Part]:
        tally, result = self.view.tally, outcome.result
        if cut is Cut.DROPPED:
            tally.results_dropped += bool(result)
            self.left_out.append((outcome, format_))
            return []
        told = narration.narrate(outcome, cut, format_)
        tally.results_trimmed += bool(told.elided)
        tally.results_whole += bool(result) and not told.elided
        if result and told.recall_file:
            self.view.recalled[Path(format_.recall_folder, told.recall_file)] = result.text
        return [Part(Kind.TEXT, text=told.text), *(replace(m, marker=None) for m in (result.media if result else ()))]

    def _add_heard(self, entry: Entry) -> None:
        parts = [part for part in entry.parts if part not in self._gone]
        if len(parts) == len(entry.parts):
            self.layout.add(Entry(entry.role, entry.parts, entry.node, entry.raw))  # a copy, which the layout may edit
        elif parts:
            self.layout.add(Entry(entry.role, parts, entry.node))

    def restore_left_out(self, keep_whole: int) -> None:
        """For a summary, dropped results come after all that the target has answered, so its prefix holds."""
        entries, format_ = self.layout.entries, self.left_out[-1][1]
        start = len(entries)
        while start and (last := entries[start - 1]).role in (Role.USER, Role.SYSTEM):
            if any(part.kind is Kind.RESULT for part in last.parts):
                break
            start -= 1
            if last.role is Role.USER:
                break
        request, entries[start:] = entries[start:], []
        told = [Part(Kind.TEXT, text=narration.wording(format_).left_out)]
        for remaining, (outcome, format_) in enumerate(self.left_out, 1 - len(self.left_out)):
            told += self._tell(outcome, Cut.WHOLE if -remaining < keep_whole else Cut.TRIMMED, format_)
        self.layout.add_narration(_as_one_block(told), format_)
        for entry in request:
            self.layout.add(entry)
        self.view.one_off = True

    def finish(self, history: History) -> View:
        given = {id(entry.node): entry.raw for round_ in history.rounds for entry in (*round_.said, *round_.heard)}
        for entry in self.view.entries:
            if not entry.raw:
                bridge = entry.role is Role.ASSISTANT and not entry.node
                node = self._dialect.write(entry, self._reasoning_field if bridge else self._stripped.get(entry))
                entry.node, entry.raw = node, given[id(entry.node)] if node == entry.node else jsonio.dumps(node)
        return self.view


def _as_one_block(told: list[Part]) -> list[Part]:
    """Anthropic's cache looks back only 20 blocks, so a turn's narration is one."""
    text = "\n\n".join(part.text for part in told if part.kind is Kind.TEXT)
    return [Part(Kind.TEXT, text=text), *(part for part in told if part.kind is not Kind.TEXT)]


def _as_given(history: History, tally: Tally) -> View:
    view = View([], tally)
    for round_ in history.rounds:
        if round_.said:
            view.boundaries.append(Boundary(round_, len(view.entries), tally))
        view.entries += (*round_.said, *round_.heard)
    return view


def render(
    dialect: Dialect,
    history: History,
    steps: list[Step],
    before: Tally,
    reasoning_field: ReasoningField,
    keep_whole: int | None,
) -> View:
    """`before` counts the history ahead of this part of it. `keep_whole` is given for a compaction request."""
    if all(step.decision == VERBATIM for step in steps):
        return _as_given(history, before)
    renderer = _Renderer(dialect, steps, before, reasoning_field)
    for round_ in history.rounds:
        for piece in renderer.split(round_) if len(round_.said) > 1 else (round_,):
            renderer.add_round(piece)
    renderer.layout.close_user_side()
    if keep_whole is not None and renderer.left_out:
        renderer.restore_left_out(keep_whole)
    return renderer.finish(history)
