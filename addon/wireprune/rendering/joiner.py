"""Joins a view's entries so that they stay valid once some have gone and narration has come.

It only ever joins what wireprune itself made neighbours, and each step depends on earlier entries
alone, so a history that grows gives a view that grows.
"""

from dataclasses import replace
from typing import Any

from wireprune.model.decisions import Format
from wireprune.model.history import Entry, Kind, Part, Role
from wireprune.rendering.formats import narrator_for
from wireprune.wire.dialects.base import Dialect


class EntryJoiner:
    def __init__(self, dialect: Dialect) -> None:
        self.entries: list[Entry] = []
        self._dialect = dialect
        self._gap: Format | None = None  # the format of the turn that was last taken out or narrated
        self._foreign: Entry | None = None  # the last assistant entry, if it may be joined to the next
        self._owes_user = False  # the user side's last content was dropped
        self._server_call_open = False

    def leave_gap(self, format_: Format, *, user_side: bool = False) -> None:
        self._gap = format_
        self._owes_user |= user_side

    def add_narration(self, parts: list[Part], format_: Format) -> None:
        self._gap = format_
        self.add(Entry(Role.USER, parts))
        self._gap = format_

    def add_foreign(self, entry: Entry) -> Entry:
        """Returns the entry that now holds its parts."""
        if self._gap and self.entries and self.entries[-1] is self._foreign and self._merges():
            entry = _joined(self.entries.pop(), entry)
        self.entries.append(entry)
        self._foreign, self._gap, self._owes_user, self._server_call_open = entry, None, False, False
        return entry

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
            self.add_narration([Part(Kind.TEXT, text=narrator_for(self._gap).stub)], self._gap)

    def mark(self, marker: Any) -> None:
        """Puts a cache marker whose block has gone on the last block that can take it."""
        for index in reversed(range(len(self.entries))):
            entry = self.entries[index]
            if entry.role is Role.ASSISTANT and entry is not self._foreign:
                return
            if entry.parts and self._dialect.can_mark(entry, last := entry.parts[-1]):
                if not last.marker:
                    entry.parts, entry.raw = [*entry.parts[:-1], replace(last, marker=marker)], b""
                return

    def take_last_prompt(self) -> list[Entry]:
        """Removes the last user entry, unless it holds results, and the system entries after it."""
        start = len(self.entries)
        while start and (last := self.entries[start - 1]).role in (Role.USER, Role.SYSTEM):
            if _has(last, Kind.RESULT):
                break
            start -= 1
            if last.role is Role.USER:
                break
        taken = self.entries[start:]
        del self.entries[start:]
        return taken

    def _merges(self) -> bool:
        return self._dialect.merges_neighbours or bool(self._gap and self._gap.strict_order)

    def _add_across_gap(self, entry: Entry, gap: Format) -> None:
        overtaken = self._take_system_run()
        # Longer-lived cache markers must come first, and a marker on the system run used to.
        if first := next((part.marker for system in overtaken for part in system.parts if part.marker), None):
            entry.parts, entry.raw = [replace(p, marker=first) if p.marker else p for p in entry.parts], b""
        previous = self.entries[-1] if self.entries else Entry(Role.SYSTEM, [])
        holds_results = _has(previous, Kind.RESULT) and previous.role is not Role.ASSISTANT
        if holds_results and (gap.strict_order or self._server_call_open) and not _has(entry, Kind.RESULT):
            self.entries.append(_bridge(gap))
            self._server_call_open = False
        elif previous.role is Role.USER and self._merges():
            entry = _joined(self.entries.pop(), entry)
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
        if all(sum(part.kind is kind for part in entry.parts) <= limit for kind, limit in limits.items()):
            return [entry]
        pieces, room = [Entry(Role.USER, [], entry.node)], dict(limits)
        for part in entry.parts:
            if room.get(part.kind) == 0:
                caption = Part(Kind.TEXT, text=narrator_for(gap).bridge)  # a document needs text beside it
                pieces, room = [*pieces, _bridge(gap), Entry(Role.USER, [caption])], dict(limits)
            if part.kind in room:
                room[part.kind] -= 1
            pieces[-1].parts.append(part)
        return pieces


def _has(entry: Entry, kind: Kind) -> bool:
    return any(part.kind is kind for part in entry.parts)


def _bridge(format_: Format) -> Entry:
    return Entry(Role.ASSISTANT, [Part(Kind.TEXT, text=narrator_for(format_).bridge)])


def _joined(first: Entry, second: Entry) -> Entry:
    parts = [part for part in (*first.parts, *second.parts) if part.kind is not Kind.TEXT or part.text.strip()]
    return Entry(first.role, parts, first.node or second.node)
