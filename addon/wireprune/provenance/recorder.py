"""Writes one exchange into the session map: the reply as a turn, and the view that it answered."""

import time
from dataclasses import dataclass, field, replace

from wireprune.dialects.base import Usage
from wireprune.history import Part
from wireprune.prefix import Move
from wireprune.provenance import prints
from wireprune.provenance.recognition import Turn
from wireprune.provenance.session_map import Origin, Record, session_digest
from wireprune.prune import Step
from wireprune.rewrite import Rewrite


@dataclass(slots=True)
class Progress:
    """What is in the map so far. A transaction works on a copy, which is kept only if it commits."""

    conversation: int = 0
    adopted: dict[Turn, Record] = field(default_factory=dict)
    reply: Record | None = None
    identity: int = 0
    keys: set[int] = field(default_factory=set)


class Recorder:
    def __init__(self, rewrite: Rewrite, progress: Progress) -> None:
        self._rewrite, self._map = rewrite, rewrite.map
        self.progress = replace(progress)
        if not progress.conversation:
            last = rewrite.last_record
            self.progress.conversation = self._map.conversation(rewrite.session, last.conversation if last else None)

    def adopt(self) -> None:
        """Gives each unrecorded turn a record, as yet with no author."""
        rewrite, adopted = self._rewrite, {}
        parent, previous = rewrite.after, rewrite.after.print if rewrite.after else None
        for turn in rewrite.turns:
            if not turn.record:
                record = self._new_record(parent, Origin.HISTORY, turn.context, turn.print)
                # A short id in a history may be the agent's hash of one that repeats.
                keys = {key for part in turn.parts for key in prints.sure_keys(part, short_ids=False)}
                identity = prints.digest(
                    "history", record.parent, record.session, record.context, turn.print, *sorted(keys)
                )
                keys.update(prints.hints(turn.print, turn.context, previous, rewrite.session))
                record.id = self._map.save(record, identity, keys, set())
                adopted[turn] = record
            parent, previous = turn.record or adopted[turn], turn.print
        self.progress.adopted = adopted

    def pin(self, steps: list[Step], *, replace: bool) -> bool:
        decisions = [(record.id, step.decision) for step in steps if (record := self._record_of(step.turns[0]))]
        return self._map.pin(self._rewrite.target, decisions, replace=replace)

    def pin_answered(self) -> bool:
        """Returns False if an overlapping request pinned another view first, so that this one won't be sent again."""
        rewrite = self._rewrite
        holds = self.pin([step for step in rewrite.steps if not step.is_pinned], replace=False)
        self.pin([step for step in rewrite.steps if step.is_pinned and step.decision != step.stored], replace=True)
        for step in rewrite.steps:
            if not step.author and not step.decision.format and (record := self._record_of(step.turns[0])):
                self._map.claim(record.id, rewrite.target)
        return holds

    def save_reply(self, parts: list[Part], reply_id: str, origin: Origin) -> Record:
        rewrite, progress = self._rewrite, self.progress
        said = prints.print_of(parts, prints.squeeze(parts))
        keys = {key for part in parts for key in prints.sure_keys(part)}
        if progress.reply:
            record = replace(progress.reply, origin=origin, print=said)
        else:
            parent = next(filter(None, map(self._record_of, reversed(rewrite.turns))), rewrite.after)
            record = self._new_record(parent, origin, rewrite.heard_last(), said)
            record.author = rewrite.target
            facts = (record.parent, record.author, record.session, record.context, said, reply_id, *sorted(keys))
            progress.identity = prints.digest("reply", *facts)
        if said.calls or said.length or origin != Origin.UNFINISHED_REPLY:  # thinking alone says nothing yet
            previous = rewrite.turns[-1].print if rewrite.turns else rewrite.after.print if rewrite.after else None
            keys.update(prints.hints(said, record.context, previous, rewrite.session))
        keys.add(prints.reply_key(reply_id) if reply_id else 0)
        record.id = self._map.save(record, progress.identity, keys, progress.keys)
        progress.reply, progress.keys = record, {progress.identity, *keys, *progress.keys}
        return record

    def end_reply(self, origin: Origin) -> None:
        """How it ended can wait for the request's own row, which saves a transaction."""
        if (record := self.progress.reply) and record.origin != origin:
            self._map.set_origin(record.id, origin)

    def log(self, status: int, usage: Usage | None, move: Move | None) -> None:
        """The request's sizes and counts, for `wireprune stats`."""
        rewrite, conversation = self._rewrite, self.progress.conversation
        row = (
            *(conversation, time.time(), str(rewrite.target), status, rewrite.switched),
            *(len(rewrite.incoming.raw), len(rewrite.sent), *vars(rewrite.view.tally).values()),
            *(vars(usage).values() if usage else [None] * 5),
            *(move or (None, None)),
        )
        self._map.database.run(f"INSERT INTO requests VALUES (NULL{', ?' * len(row)})", row)
        for path in rewrite.view.recalled:
            self._map.database.run("INSERT OR IGNORE INTO recalled VALUES (?, ?)", (path.name, conversation))

    def _record_of(self, turn: Turn) -> Record | None:
        return turn.record or self.progress.adopted.get(turn)

    def _new_record(self, parent: Record | None, origin: Origin, context: prints.Context, said: prints.Print) -> Record:
        session = session_digest(self._rewrite.session)
        return Record(
            0, self.progress.conversation, parent.id if parent else None, None, origin, session, context, said
        )
