"""Follows a reply as it streams, and commits each new call to the session map before the agent sees it."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from wireprune.model.commits import Answered
from wireprune.model.handoffs import Imitation
from wireprune.model.history import Kind, Part, parts_of
from wireprune.model.moves import LOOK_BACK, confirmed_move
from wireprune.model.requests import LoggedRequest, Usage
from wireprune.model.sealed import SealedTurn
from wireprune.model.turns import Origin
from wireprune.pruning import log_lines
from wireprune.pruning.accumulator import ReplyAccumulator
from wireprune.pruning.checkpoints import CheckpointCache
from wireprune.pruning.handoffs import HandoffMonitor
from wireprune.pruning.imitating import imitates
from wireprune.pruning.learning import Ending, ReplySoFar, answered_view, learn
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.segmenting import checkpoint_of
from wireprune.store.store import Store
from wireprune.support import jsonio
from wireprune.support.errors import StateError, Unreadable
from wireprune.support.jsonio import Json
from wireprune.support.notices import Notices
from wireprune.wire.reading import ReplyReader

_MALFORMED = (Unreadable, RecursionError)


class Exchange:
    def __init__(
        self, prepared: Prepared, store: Store, checkpoints: CheckpointCache, monitor: HandoffMonitor, notices: Notices
    ) -> None:
        self.prepared, self.ticket = prepared, store.ticket()
        self.reply = prepared.parsed.incoming.dialect.reply()
        self.move = prepared.tracing.move  # until the reply's usage contradicts it
        self._store, self._notices = store, notices
        self._monitor, self._handoff = monitor, monitor.watch(prepared)
        self._checkpoints = checkpoints if prepared.pins and prepared.is_repeatable else None
        self._status = 200  # on a WebSocket there is none
        self._reader: ReplyReader | None = None
        self._accumulator = ReplyAccumulator(prepared)
        self._last_read: tuple[bytes, list[Part]] = b"", []
        self._bytes_left = 0
        self._is_unreadable = self._is_closed = False
        self._sealed: SealedTurn | None = None
        self._has_new_seal = False
        self._target_usage: Usage | None = None

    def note_translated(self, sealed: SealedTurn | None, usage: Usage) -> None:
        """What the target wrote and the agent doesn't get. A sealed turn goes into the next commit."""
        self._target_usage = usage
        if sealed:
            self._sealed, self._has_new_seal, self.reply.due = sealed, True, True

    def begin_reply(self, status: int, content_type: str = "", encoding: str = "", length: str = "") -> None:
        self._status, self._bytes_left = status, int(length) if length.isdecimal() else 0
        try:
            self._reader = ReplyReader(self.reply, content_type, encoding) if 200 <= status < 300 else None
        except Unreadable as error:
            self._give_up(error)

    def feed(self, chunk: bytes) -> None:
        """Reads and stores a chunk. Once this returns, the agent may have it."""
        self.read(chunk)
        if self.reply.due:
            self.save()

    def read(self, piece: bytes | Json) -> None:
        """Takes a chunk, or a WebSocket's event, and stores nothing: the attempt may yet be dropped."""
        try:
            if isinstance(piece, dict):
                if not self.reply.has_content:
                    self.reply.screen(piece)
                self.reply.take(piece)
            elif self._reader:
                self._bytes_left -= len(piece)
                self._reader.feed(piece)
        except Exception as error:
            self._give_up(error)

    def read_rest(self) -> None:
        """At the end of the body, whose last line may have no line break."""
        try:
            if self._reader and self._reader.has_begun:
                self._reader.catch_up(b"\n")
        except Exception as error:
            self._give_up(error)

    def save(self) -> None:
        """Stores what the reply has gained, if the agent must not see it before that."""
        if not self.reply.due:
            return
        is_all_here = self._reader and (self.reply.is_complete or self._reader.is_one_object or not self._bytes_left)
        if self.reply.finished and is_all_here:
            self.close()  # nothing can follow, so one commit does for the turn and the request
        else:
            self._commit()

    def close(self, *, interrupted: bool = False) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if (reader := self._reader) and reader.has_begun:
            try:
                reader.catch_up(b"" if interrupted else b"\n")  # ends a last line that has no line break
            except Exception as error:
                self._give_up(error)
            reply = self.reply
            self._is_unreadable |= not (interrupted or reply.finished or reply.error or reply.id or self._parts())
        self._commit()

    @property
    def is_unreadable(self) -> bool:
        return self._is_unreadable

    @property
    def is_answered(self) -> bool:
        return self._accumulator.turn is not None

    def _commit(self) -> None:
        """Read what there is, learn from it, store that, and keep a checkpoint."""
        reply, accumulator, ending = self.reply, self._accumulator, None
        ended_calls, reply.ended_calls, reply.due = dict.fromkeys(reply.ended_calls), [], False
        if ended_calls and accumulator.is_long and not (reply.finished or self._is_closed):
            accumulator.add_calls(self._parts(ended_calls))
            turn = accumulator.turn
        else:
            so_far = self._so_far()
            if not (so_far and accumulator.hear(so_far)) and not (self._is_closed or self._has_new_seal):
                return
            turn, ending = accumulator.turn if so_far else None, self._ending(so_far) if self._is_closed else None
        commit = learn(self.prepared, self._answered if turn else None, turn, ending)
        if self._sealed:
            commit, self._has_new_seal = commit._replace(sealed=self._sealed), False
        self._store.apply(commit, self.ticket)
        if self._checkpoints and (turn_ids := self.ticket.receipt.recurring_turns) is not None:
            self._checkpoints.keep(checkpoint_of(self.prepared, turn_ids), self.prepared.resumed)
            self._checkpoints = None
        if self._handoff and (saved := self.ticket.receipt.reply):
            self._monitor.hand_on(self._handoff, saved.id, self.prepared.target)
        if commit.request:
            self._tell(commit.request)
        if commit.imitates and self.prepared.policy.imitation is Imitation.NEVER:
            did = "imitated wireprune's notes or wrote a tool call as text"
            self._notices.warn(f"{commit.target.model} {did}, so from now on it gets other models' calls as real calls")

    def _tell(self, request: LoggedRequest) -> None:
        source, recent = self.prepared.switched_from if request.answered else None, []
        if source or self.move:
            with suppress(StateError):
                recent = self._store.map.latest_requests(self.ticket.receipt.conversation, LOOK_BACK + 1)
        earlier = [other for other in recent if other.time != request.time]
        self.move = confirmed_move(request, earlier)
        if source:
            log_lines.tell_switch(request, source, earlier)
        if self.move:
            log_lines.tell_move(request, self.move)

    @cached_property
    def _answered(self) -> Answered:
        return answered_view(self.prepared)

    def _so_far(self) -> ReplySoFar | None:
        parts = self._parts()
        if self.reply.finished:
            return ReplySoFar(self.reply.id, parts, Origin.REPLY)
        if self._is_unreadable or (self.reply.in_background and not self.reply.error):
            return ReplySoFar(self.reply.id, parts, Origin.UNREADABLE_REPLY)
        return ReplySoFar(self.reply.id, parts, Origin.UNFINISHED_REPLY) if parts else None

    def _ending(self, so_far: ReplySoFar | None) -> Ending:
        reply, handoff_counts, is_imitation = self.reply, None, False
        if so_far and reply.finished and not (reply.error or self._is_unreadable):
            handoff_counts = self._handoff.handoff_counts(self.prepared, so_far.parts) if self._handoff else None
            is_imitation = imitates(self.prepared, so_far.parts, self._handoff)
        status = 0 if reply.error and not so_far else self._status  # 0: refused within the stream
        usage = reply.usage() if reply.raw_usage else None
        if self._target_usage:  # not every dialect has a place for all its figures
            usage = self._target_usage if any(self._target_usage) else None
        return Ending(status, usage, reply.side_usage(), handoff_counts, is_imitation)

    def _parts(self, only_calls: Collection[int] = ()) -> list[Part]:
        """A stream's last events seldom add anything, and then it isn't read again."""
        try:
            entries = list(map(self.reply.call_entry, only_calls)) if only_calls else self.reply.entries()
            if (spelling := jsonio.dumps(entries)) != self._last_read[0]:
                parts = parts_of(map(self.prepared.parsed.incoming.dialect.read, entries))
                self._last_read = spelling, [part for part in parts if part.kind is not Kind.TEXT or part.text]
        except Exception as error:
            self._give_up(error)
            return []
        return self._last_read[1]

    def _give_up(self, error: Exception) -> None:
        """The turn is still recorded, by its place. Only a bug is logged with its traceback."""
        self._is_unreadable, self._reader = True, None
        unread = f"a reply from {self.prepared.target.model} reached the agent, but was not recorded"
        if isinstance(error, _MALFORMED):
            self._notices.warn(f"{unread}: {error if isinstance(error, Unreadable) else 'it is nested too deep'}")
        else:
            self._notices.warn(f"{unread} after an internal error", error=error)
