"""The reply of a target of another dialect, as the attempt loop sees it."""

import time
from collections.abc import Callable, Sequence

from wireprune.gateway import patience
from wireprune.gateway.commands import Fields, Send, by_name
from wireprune.gateway.upstream import ErrorReply, UpstreamReply
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.planning.translated import DROP_REASONING
from wireprune.shifting import phrases
from wireprune.support import jsonio
from wireprune.support.notices import Notices
from wireprune.translation.codecs.writer import AgentError
from wireprune.translation.replies import ReplyTranslator
from wireprune.wire.errors import UpstreamError

_KEPT_HEADERS = (b"request-id", b"x-request-id", b"retry-after")


class TranslatedReply(UpstreamReply):
    """A reply that is translated as it arrives. From there it is judged, recorded and released like any other."""

    def __init__(
        self,
        sent: Send,
        translator: ReplyTranslator,
        notices: Notices,
        on_answer: Callable[[], None],
        *,
        may_be_empty: bool,
    ) -> None:
        super().__init__(sent, may_be_empty=may_be_empty)
        self._translator, self._notices, self._on_answer = translator, notices, on_answer
        self._has_written = False  # to the agent, since the last keep-alive
        self._last_chunk_at = time.monotonic()

    def begin(self, status: int, fields: Fields) -> None:
        if status < 300:
            self.is_translated = True
            self._translator.begin(by_name(fields))
            fields = (b"content-type", self._translator.writer.content_type.encode()), *_kept(fields)
        super().begin(status, fields)

    def hold(self, data: bytes, event: jsonio.Json | None = None) -> None:
        super().hold(self.translate(data) if self.is_translated else data)
        if self.is_at_work:
            self.silent_since = time.monotonic()

    def translate(self, chunk: bytes) -> bytes:
        self._last_chunk_at = time.monotonic()
        return self._written(lambda: self._translator.feed(chunk))

    def conclude(self, reason: str, *, is_released: bool) -> bytes:
        written = self._written(lambda: self._translator.end(reason))
        for what in sorted(self._translator.left_out):
            self._notices.warn(f"{self._translator.profile.model} replied with {what}, which the agent can't be sent")
        if not self._translator.error:
            self._on_answer()
        if not is_released:
            super().hold(written)
        return written

    def keep_alive(self) -> bytes:
        has_written, self._has_written = self._has_written, False
        is_needless = has_written or self._translator.is_over or self._has_gone_silent
        return b"" if is_needless else self._translator.writer.keep_alive()

    @property
    def is_at_work(self) -> bool:
        return self._translator.is_withholding and not self._has_gone_silent

    @property
    def _has_gone_silent(self) -> bool:
        """Keep-alives must not hide a dead target from the agent for ever."""
        return time.monotonic() - self._last_chunk_at > patience.SILENT_WORK_S

    def error(self) -> UpstreamError | None:
        if self.status < 300:
            return self._translator.error or super().error()
        if not self.has_whole_error:
            return None
        return self._translator.read_error(self.status, self.error_body, self.headers)

    def own_repairs(self, error: UpstreamError) -> Sequence[Repair]:
        """Repairs that change the translation. Pruning would skip them, since they may leave its view as it is."""
        profile, applied = self._translator.profile, self.sent.prepared.applied
        for step in error.rule.steps if error.rule else ():
            if step not in applied.steps and profile.after([step]) != profile:
                return [applied.with_known(step)]
            if step == "remove_reasoning" and self._translator.sent.has_reasoning:
                return [applied.with_known(DROP_REASONING)]
        return []

    def error_reply(self, error: UpstreamError) -> ErrorReply:
        translator, writer = self._translator, self._translator.writer
        told = translator.for_agent(error)
        if 300 <= self.status < 400 or self.status in (401, 403, 407):  # the agent would answer with its own key
            told = AgentError(502, f"wireprune: {phrases.target_failed(self.sent.to, error)}")
        if translator.streams and writer.is_told_in_stream(told):
            opening, event = writer.start(), writer.error_event(told)
            return ErrorReply(200, ((b"content-type", writer.content_type.encode()),), opening + event, event)
        fields = (b"content-type", b"application/json"), *_kept(self.fields)
        return ErrorReply(told.status, fields, jsonio.dumps(writer.error_body(told)), writer.error_event(told))

    def _written(self, step: Callable[[], bytes]) -> bytes:
        translator = self._translator
        try:
            written = step()
            if self.exchange:
                self.exchange.note_translated(translator.take_sealed(), translator.usage)
        except Exception as error:  # the target's own bytes would mean nothing to the agent, so they can't go on
            cause = "its reply could not be translated after an internal error"
            self._notices.warn(f"a target failed: {cause}", error=error)
            written = translator.fail(UpstreamError("other", message=cause))
        self._has_written |= bool(written)
        return written


def _kept(fields: Fields) -> Fields:
    return tuple(field for field in fields if field[0].lower() in _KEPT_HEADERS)
