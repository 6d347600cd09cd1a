"""Joins a view's entries so that they stay valid once some have gone and narration has come.

It only ever joins what wireprune itself made neighbours, and each step depends on earlier entries
alone, so a history that grows gives a view that grows.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from wireprune.model.decisions import Format, ReasoningField
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.pruning.rendering import markers
from wireprune.pruning.rendering.formats import narrator_for
from wireprune.wire.dialects.base import Dialect


class EntryJoiner:
    def __init__(self, dialect: Dialect) -> None:
        self.entries: list[Entry] = []
        self.stripped: dict[Entry, ReasoningField] = {}  # assistant entries that are to have no reasoning of their own
        self._dialect = dialect
        self._moved: list[Part] = []  # copies that took a cache marker from a part that left
        self._gap: Format | None = None  # the format of the turn that was last taken out or narrated
        self._foreign: Entry | None = None  # the last assistant entry, if it may be joined to the next
        self._owes_user = False  # the user side's last content was dropped
        self._server_call_open = False
        self._grown: Entry | None = None  # the last entry that was made by joining; it can grow in place
        self._kinds = Counter[Kind]()  # of its parts
        self._last_join = 0  # where the parts that it gained last begin

    def leave_gap(self, format_: Format, *, user_side: bool = False) -> None:
        self._gap = format_
        self._owes_user |= user_side

    def add_narration(self, parts: list[Part], format_: Format) -> None:
        self._gap = format_
        self.add(Entry(Role.USER, parts))
        self._gap = format_

    def add_foreign(self, entry: Entry, format_: Format) -> None:
        previous = self.entries[-1] if self.entries else Entry(Role.SYSTEM, [])
        is_prose = not _has(entry, Kind.CALL) and not self._holds(previous, Kind.CALL)
        joins = bool(self._gap) and previous is self._foreign and is_prose and self._merges()
        if joins:
            entry = self._joined(self.entries.pop(), entry)
        self.entries += self._fitted(entry, format_, follows_assistant=previous.role is Role.ASSISTANT, fills=not joins)
        self._foreign, self._gap, self._owes_user, self._server_call_open = self.entries[-1], None, False, False
        if format_.is_fitted:
            self._stand_in_for_reasoning()

    def add_unsigned(self, entry: Entry, reasoning_field: ReasoningField, *, server_call_open: bool) -> None:
        """An entry that keeps its calls, and has no reasoning."""
        if reasoning_field == "empty" and _has(entry, Kind.CALL):  # accepted only with no calls
            reasoning_field = "filler"
        self.close_user_side()
        entries = [self._dialect.fit(entry)]
        if reasoning_field == "filler":
            follows_assistant = bool(self.entries) and self.entries[-1].role is Role.ASSISTANT
            entries = self._dialect.with_filler(entries[0], follows_assistant=follows_assistant)
        for each in entries:
            self.add(each, server_call_open=server_call_open)
        self.stripped[entries[-1]] = reasoning_field
        self._stand_in_for_reasoning()

    def _stand_in_for_reasoning(self) -> None:
        """The last entry lost its reasoning. If it can't do without, its turn opens with the dialect's stand-in."""
        if stand_in := self._dialect.stand_in_reasoning(self.entries[-1]):
            start = len(self.entries) - 1
            while start and self.entries[start - 1].role is Role.ASSISTANT:
                start -= 1
            if not _has(self.entries[start], Kind.REASONING):
                self.entries.insert(start, stand_in)

    def add_results(self, entry: Entry, format_: Format) -> None:
        """Results of foreign calls that stay real. Where the order is strict, the user's words must stand apart."""
        if not format_.strict_order:
            self.add(entry)
            return
        self.add(Entry(entry.role, [part for part in entry.parts if part.kind is Kind.RESULT], entry.node))
        self._gap = format_
        if words := [part for part in entry.parts if part.kind is not Kind.RESULT]:
            self.add(Entry(entry.role, words, entry.node))

    def add(self, entry: Entry, *, server_call_open: bool = False) -> None:
        if entry.role in (Role.ASSISTANT, Role.SYSTEM):
            self.close_user_side()
        if entry.role is Role.USER and self._gap:
            self._add_across_gap(entry, self._gap)
        else:
            self.entries.append(entry)
        if entry.role is Role.ASSISTANT:
            self._server_call_open = server_call_open
        if entry.role is not Role.SYSTEM:
            self._gap, self._owes_user = None, False

    def close_user_side(self) -> None:
        """Dropped results leave a stub where the assistant would otherwise have the last word."""
        if self._owes_user and self._gap and (not self.entries or self.entries[-1].role is Role.ASSISTANT):
            self.add_narration([Part(Kind.TEXT, text=narrator_for(self._gap, self._dialect).stub)], self._gap)

    def mark(self, marker: Any) -> None:
        """Puts a cache marker whose block has gone on the last block that can take it."""
        for index in reversed(range(len(self.entries))):
            entry = self.entries[index]
            if entry.role is Role.ASSISTANT and entry is not self._foreign:
                return
            if entry.parts and self._dialect.can_mark(entry, last := entry.parts[-1]):
                if not last.marker:
                    entry.parts, entry.raw = [*entry.parts[:-1], replace(last, marker=marker)], b""
                    self._moved.append(entry.parts[-1])
                return

    def yield_to(self, automatic_marker: Any) -> None:
        """The provider's own marker goes on the last block, and a second one there must agree with it."""
        last = self.entries[-1] if self.entries else None
        if last and last.parts and last.parts[-1] in self._moved and last.parts[-1].marker != automatic_marker:
            last.parts, last.raw = [*last.parts[:-1], replace(last.parts[-1], marker=None)], b""

    def order_markers(self, given: Iterable[Entry]) -> None:
        """Moving markers can put one for an hour after one for five minutes. The agent's own disorder stays."""
        if markers.are_in_order(self.entries) or not markers.are_in_order(given):
            return
        ordered = markers.in_order(self.entries)
        pairs = zip(self.entries, ordered, strict=True)
        self.stripped |= {new: self.stripped[old] for old, new in pairs if old in self.stripped}
        self.entries = ordered

    def take_last_prompt(self, *, splits: bool) -> list[Entry]:
        """Removes the last user entry, unless it holds results, and the system entries after it.

        If that entry was made by joining, `splits` takes only its last piece: the target may have answered the rest.
        """
        start = len(self.entries)
        while start and (last := self.entries[start - 1]).role in (Role.USER, Role.SYSTEM):
            if _has(last, Kind.RESULT):
                break
            start -= 1
            if last.role is Role.USER:
                break
        taken = self.entries[start:]
        del self.entries[start:]
        if splits and taken and (joined := taken[0]) is self._grown and 0 < self._last_join < len(joined.parts):
            self.entries.append(Entry(joined.role, joined.parts[: self._last_join], joined.node))
            taken[0] = Entry(joined.role, joined.parts[self._last_join :], joined.node)
        return taken

    def _bridge(self, format_: Format) -> list[Entry]:
        entry = Entry(Role.ASSISTANT, [Part(Kind.TEXT, text=narrator_for(format_, self._dialect).bridge)])
        return self._fitted(entry, format_, follows_assistant=False) if format_.is_fitted else [entry]

    def _fitted(self, entry: Entry, format_: Format, *, follows_assistant: bool, fills: bool = True) -> list[Entry]:
        entries = [self._dialect.fit(entry) if format_.is_fitted else entry]
        if fills and format_.is_fitted and format_.reasoning_field == "filler":
            entries = self._dialect.with_filler(entries[0], follows_assistant=follows_assistant)
        self.stripped[entries[-1]] = format_.reasoning_field
        return entries

    def _joined(self, first: Entry, second: Entry) -> Entry:
        if first is not self._grown:
            first = self._grown = Entry(first.role, _not_blank(first.parts), first.node)
            self._kinds = Counter(part.kind for part in first.parts)
        added = _not_blank(second.parts)
        self._last_join = len(first.parts)
        first.parts += added
        first.node = first.node or second.node
        self._kinds.update(part.kind for part in added)
        return first

    def _holds(self, entry: Entry, kind: Kind) -> int:
        return self._kinds[kind] if entry is self._grown else [part.kind for part in entry.parts].count(kind)

    def _merges(self) -> bool:
        return self._dialect.merges_neighbours or bool(self._gap and self._gap.strict_order)

    def _add_across_gap(self, entry: Entry, gap: Format) -> None:
        overtaken = self._take_system_run()
        # Longer-lived cache markers must come first, so this entry takes that of the system entries it passes.
        if first := next((part.marker for system in overtaken for part in system.parts if part.marker), None):
            entry.parts, entry.raw = [replace(p, marker=first) if p.marker else p for p in entry.parts], b""
        previous = self.entries[-1] if self.entries else Entry(Role.SYSTEM, [])
        holds_results = self._holds(previous, Kind.RESULT) and previous.role is not Role.ASSISTANT
        if holds_results and (gap.strict_order or self._server_call_open) and not _has(entry, Kind.RESULT):
            self.entries += self._bridge(gap)
            self._server_call_open = False
        elif previous.role is Role.USER and self._merges():
            entry = self._joined(self.entries.pop(), entry)
        self.entries += self._within_limits(entry, gap)
        self.entries += filter(None, map(self._dialect.overtaken, overtaken))

    def _take_system_run(self) -> list[Entry]:
        start = len(self.entries)
        while self._dialect.system_follows_user and start and self.entries[start - 1].role is Role.SYSTEM:
            start -= 1
        run = self.entries[start:] if start else []
        del self.entries[len(self.entries) - len(run) :]
        return run

    def _within_limits(self, entry: Entry, gap: Format) -> list[Entry]:
        limits = self._dialect.per_message_limits
        if all(self._holds(entry, kind) <= limit for kind, limit in limits.items()):
            return [entry]
        pieces, room = [Entry(Role.USER, [], entry.node)], dict(limits)
        for part in entry.parts:
            if room.get(part.kind) == 0:
                caption = Part(
                    Kind.TEXT, text=narrator_for(gap, self._dialect).bridge
                )  # a document needs text beside it
                pieces, room = [*pieces, *self._bridge(gap), Entry(Role.USER, [caption])], dict(limits)
            if part.kind in room:
                room[part.kind] -= 1
            pieces[-1].parts.append(part)
        return pieces


def _has(entry: Entry, kind: Kind) -> bool:
    return any(part.kind is kind for part in entry.parts)


def _not_blank(parts: list[Part]) -> list[Part]:
    return [part for part in parts if part.kind is not Kind.TEXT or part.text.strip()]
