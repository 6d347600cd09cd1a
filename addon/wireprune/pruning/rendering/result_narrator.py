"""Gives each foreign result its text, and keeps the account of a view: its counts, recalled texts and notices."""

from collections import Counter
from pathlib import Path

from wireprune.model.decisions import NEWEST_NARRATION, Cut, Foreign, Format
from wireprune.model.history import Kind, Part
from wireprune.model.requests import Counts
from wireprune.pruning.rendering.formats import call_rewriter_for, narrator_for
from wireprune.pruning.rendering.formats.base import NarratedResult
from wireprune.pruning.rendering.notes import RESTORED_NOTE
from wireprune.pruning.rendering.plan_index import KeptCall, ResultFate
from wireprune.support import jsonio
from wireprune.wire.dialects.base import Dialect

_CONTEXT_LOST = (
    "this conversation was compacted by a provider whose summary the new one can't read, so the model is told that "
    "earlier context is lost; switch back to keep it"
)

_NO_ROOM = "old tool results may be too long for its context window, so its summary is made from trimmed ones"


class ResultNarrator:
    def __init__(self, dialect: Dialect, before: Counts) -> None:
        self.recalled: dict[Path, str] = {}
        self.notices: set[str] = set()
        self.dropped: list[ResultFate] = []
        self._trimmed: list[ResultFate] = []  # those that may have lost some of their output or arguments
        self._dialect, self._counts = dialect, Counter(before._asdict())

    @property
    def counts(self) -> Counts:
        return Counts(**self._counts)

    def count_part(self, *, opens_turn: bool, is_removed_call: bool) -> None:
        self._counts["foreign_turns"] += opens_turn
        self._counts["calls_removed"] += is_removed_call

    def in_the_users_voice(self, part: Part, decision: Foreign) -> str | None:
        """None for a part that stays with the assistant."""
        narrator = narrator_for(decision.format, self._dialect)
        if part.kind is Kind.COMPACTION and decision.compaction_lost:
            if not part.text:
                self.notices.add(_CONTEXT_LOST)
            return narrator.summary(part.text)
        return narrator.prose(part.text) if part.kind is Kind.TEXT else None

    def narrate(self, plan_index: list[ResultFate]) -> list[Part]:
        told = [part for fate in plan_index for part in self._narrate(fate)]
        if concluding := [fate.format for fate in plan_index if fate.concludes]:
            told.append(Part(Kind.TEXT, text=narrator_for(concluding[-1], self._dialect).conclusion))
        return told

    def repair(self, result: Part, call: KeptCall) -> list[Part]:
        fate = call.fate
        told = call_rewriter_for(fate.format, self._dialect).result(result, call.repair, fate.cut)
        if told.is_trimmed:
            self._trimmed.append(fate)
        return self._counted(told, fate)

    def restore_trimmed(self, room: int | None, *, with_dropped: bool) -> tuple[list[Part], Format] | None:
        """Whole, and the newest first as far as `room` goes. Their images have been sent, or can't be."""
        if room is None:
            return None
        told: list[Part] = []
        fates = [*self.dropped, *self._trimmed] if with_dropped else self._trimmed
        for fate in reversed(fates):
            format_ = fate.format._replace(version=NEWEST_NARRATION)
            whole = narrator_for(format_, self._dialect).result(fate.pair, Cut.WHOLE).parts[0]
            as_sent = narrator_for(fate.format, self._dialect).result(fate.pair, Cut.TRIMMED).parts[0]
            if fate.cut is Cut.TRIMMED and whole.text == as_sent.text:
                continue
            if (size := len(jsonio.dumps(whole.text))) > room:
                self.notices.add(_NO_ROOM)
            else:
                told.append(whole)
                room -= size
        return ([Part(Kind.TEXT, text=RESTORED_NOTE), *reversed(told)], fates[-1].format) if told else None

    def restore_dropped(self, keep_whole: int | None) -> tuple[list[Part], Format] | None:
        if keep_whole is None or not self.dropped:
            return None
        format_, first_whole = self.dropped[-1].format, len(self.dropped) - keep_whole
        told = [Part(Kind.TEXT, text=narrator_for(format_, self._dialect).left_out)]
        for index, fate in enumerate(self.dropped):
            told += self._narrate(fate._replace(cut=Cut.WHOLE if index >= first_whole else Cut.TRIMMED))
        return told, format_

    def _narrate(self, fate: ResultFate) -> list[Part]:
        if fate.cut is Cut.DROPPED:
            self._counts["results_dropped"] += bool(fate.pair.result)
            self.dropped.append(fate)
            return []
        if fate.cut is Cut.TRIMMED:
            self._trimmed.append(fate)
        return self._counted(narrator_for(fate.format, self._dialect).result(fate.pair, fate.cut), fate)

    def _counted(self, told: NarratedResult, fate: ResultFate) -> list[Part]:
        self._counts["results_trimmed" if told.is_trimmed else "results_whole"] += bool(fate.pair.result)
        for name, text in told.recalled.items():
            self.recalled[Path(fate.format.recall_folder, name)] = text
        return told.parts
