"""One request and its reply: follows the reply as it streams, and commits what is learnt before it goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wireprune import rescue
from wireprune.decisions import Decision, Flag
from wireprune.errors import StateError, Unreadable
from wireprune.history import Kind, Part, parts_of
from wireprune.notices import logger
from wireprune.provenance.recorder import Progress, Recorder
from wireprune.provenance.session_map import Origin
from wireprune.reading import Reader
from wireprune.rewrite import Rewrite
from wireprune.settled import Settled
from wireprune.state import State
from wireprune.trail import Trail

_MALFORMED = (Unreadable, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Exchange:
    def __init__(self, rewrite: Rewrite, state: State, *, pins: bool, settles: bool) -> None:
        self.rewrite, self._state, self._pins = rewrite, state, pins
        self._settled = state.settled if settles else None  # a change of settings starts another
        self.reply = rewrite.incoming.dialect.reply()
        self._trail = Trail(rewrite)
        self._compared, self.move = self._trail.compare()
        self._adopts = not state.is_behind  # else its unrecorded turns may be ones that are waiting to be written
        self._progress = Progress()
        self._status = 200  # on a WebSocket there is none
        self._saved: object = None
        self._reader: Reader | None = None
        self._unreadable = self._closed = self._logged = False

    def begin_reply(self, status: int, content_type: str = "", encoding: str = "") -> None:
        self._status = status
        try:
            self._reader = Reader(self.reply, content_type, encoding) if 200 <= status < 300 else None
        except Unreadable as error:
            self._give_up(error)

    def feed(self, chunk: bytes) -> None:
        """Once this returns, the chunk may go on."""
        if self._reader:
            try:
                self._reader.feed(chunk)
            except _MALFORMED as error:
                self._give_up(error)
            if self.reply.due:
                self._commit()

    def take(self, event: dict[str, Any]) -> None:
        try:
            self.reply.take(event)
        except _MALFORMED as error:
            self._give_up(error)
        if self.reply.due:
            self._commit()

    def close(self, *, interrupted: bool = False) -> None:
        if self._closed:
            return
        self._closed = True
        if (reader := self._reader) and reader.has_begun:
            try:
                reader.catch_up(b"" if interrupted else b"\n")  # ends a last line that has no line break
            except _MALFORMED as error:
                self._give_up(error)
            reply = self.reply
            self._unreadable |= not (interrupted or reply.finished or reply.error or reply.id or self._parts())
        self._commit()

    def rescue(self, error: Any) -> bool:
        """Learns from a refusal. Returns whether the same request would now go out differently."""
        settings = self.rewrite.policy.settings
        text, remedies = rescue.remedies_for(error, settings.mode)
        if not remedies:
            return False
        whole = Rewrite(self.rewrite.incoming, settings, self.rewrite.map, None)
        if whole.sent != self.rewrite.sent:
            self._state.settled = Settled()
            return True  # the map has changed since, as when another request was refused too and its cure is stored
        planned = {step: step.decision for step in whole.steps}
        if not (done := rescue.cure(whole, text, remedies)):
            return False
        try:
            with whole.map.database.transaction():
                recorder = Recorder(whole, self._progress)
                recorder.adopt()
                recorder.pin([step for step in whole.steps if step.decision != planned[step]], replace=True)
        except StateError as failure:
            self._state.notices.warn(f"can't cure a refusal by {whole.target.model}, because {failure}")
            return False
        self._progress.conversation = recorder.progress.conversation
        logger.warning("wireprune: %s refused the history, so wireprune %s", whole.target.model, done)
        return True

    def _give_up(self, error: Exception) -> None:
        self._unreadable, self._reader = True, None
        cause = error if isinstance(error, Unreadable) else "it is malformed"
        self._state.notices.warn(f"a reply from {self.rewrite.target.model} went on unread: {cause}")

    def _parts(self) -> list[Part]:
        try:
            parts = parts_of(map(self.rewrite.incoming.dialect.read, self.reply.entries()))
        except _MALFORMED as error:
            self._give_up(error)
            return []
        return [part for part in parts if part.kind is not Kind.TEXT or part.text]

    def _commit(self) -> None:
        self.reply.due = False
        self._state.write(self._write)

    def _write(self) -> None:
        """Brings the map up to date with the reply. It can be called again after a failure."""
        parts = self._parts()
        origin = Origin.REPLY if self.reply.finished else Origin.UNFINISHED_REPLY
        origin = Origin.UNREADABLE_REPLY if self._unreadable and not self.reply.finished else origin
        seen = self.reply.id, [(p.text, p.id, p.name, p.arguments, p.signatures, p.item_id) for p in parts]
        is_new = seen != self._saved and bool(parts or origin != Origin.UNFINISHED_REPLY)
        logs = self._closed and not self._logged
        if not is_new and not logs:
            return
        first, recurs = is_new and not self._progress.reply, not self.rewrite.view.one_off
        with self._recording() as recorder:
            if first and self._pins:
                if self._adopts:
                    recorder.adopt()
                recurs &= recorder.pin_answered()
            if is_new:
                turn = recorder.save_reply(parts, self.reply.id, origin).id
                if first:
                    self._save_view(turn, recurs)
            if logs:
                recorder.end_reply(origin)
                refused_in_stream = self.reply.error and not recorder.progress.reply
                usage = self.reply.usage(self.reply.counts) if self.reply.counts else None
                recorder.log(0 if refused_in_stream else self._status, usage, self.move)
        self._saved, self._logged = seen if is_new else self._saved, self._closed
        if first and self._settled and self._adopts and recurs:
            resumed = self.rewrite.resumed
            self._settled.keep(self._trail.chain(), self.rewrite.epoch, resumed.chain if resumed else None)

    @contextmanager
    def _recording(self) -> Iterator[Recorder]:
        with self.rewrite.map.database.transaction():
            recorder = Recorder(self.rewrite, self._progress)
            yield recorder
        self._progress = recorder.progress
        for turn, record in recorder.progress.adopted.items():
            turn.record = record

    def _save_view(self, turn: int, recurs: bool) -> None:
        rewrite = self.rewrite
        if not recurs and rewrite.binds_thinking:  # to a view that won't be sent again
            rewrite.map.pin(rewrite.target, [(turn, Decision(flags=Flag.UNSIGNED))], replace=False)
        elif not rewrite.view.one_off and not rewrite.request.is_delta:
            rewrite.map.save_trace(turn, self._trail.given, self._trail.sent, self._compared)
