"""Joins translation to the attempt loop. It is imported only once a target of another dialect is used."""

from wireprune.gateway.commands import Fields
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.keys import Keys
from wireprune.store.store import Store
from wireprune.support.notices import Notices
from wireprune.translation.codecs.base import AgentRequest
from wireprune.translation.profile import Profile
from wireprune.translation.replies import ReplyTranslator
from wireprune.translation.requests import RequestTranslator
from wireprune.wire.errors import UpstreamError

_KEPT_HEADERS = (b"request-id", b"x-request-id")


class Translations:
    def __init__(self, store: Store, notices: Notices) -> None:
        self._requests, self._notices = RequestTranslator(store), notices

    def begin(
        self, prepared: Prepared, to: Destination, context: RequestContext, keys: Keys, *, unbinds: bool
    ) -> "Translation":
        assert to.target
        given, dialect, model = prepared.parsed.body, context.asked.dialect, to.target.model
        # Pruning changes nothing outside the history.
        pruned = given._replace(raw=prepared.sent, end=given.end + len(prepared.sent) - len(given.raw))
        profile = Profile.of(to.author, to.route.provider, model, to.target.max_output)
        sent = self._requests.translate(pruned, dialect, profile, streams=context.is_streamed, unbinds=unbinds)
        for what in sorted(sent.left_out):
            self._notices.warn(f"{model} speaks {to.author.dialect}, so its requests go without {what}")
        if given.fields.get("safeguards"):
            self._notices.warn(f"{model} gives no verdict on a call's safety, so auto mode can't approve its calls")
        request = AgentRequest(context.address.path, given.fields, context.is_streamed)
        reply = ReplyTranslator(sent, profile, dialect, request, unbinds=unbinds, hide_keys=keys.hidden)
        return Translation(reply, self._notices)


class Translation:
    """One attempt's. What it gives is in the agent's dialect, and is then held and recorded like any other reply."""

    def __init__(self, reply: ReplyTranslator, notices: Notices) -> None:
        self.reply, self._notices = reply, notices
        self._was_heard = False

    def head(self, fields: Fields) -> Fields:
        kept = (field for field in fields if field[0].lower() in _KEPT_HEADERS)
        return (b"content-type", self.reply.writer.content_type.encode()), *kept

    def translated(self, chunk: bytes | str, exchange: Exchange | None) -> bytes:
        """A string ends the body: it is the reason why the connection broke, or empty."""
        try:
            written = self.reply.feed(chunk) if isinstance(chunk, bytes) else self.reply.end(chunk)
            if exchange:
                exchange.note_translated(self.reply.take_sealed(), self.reply.usage)
        except Exception as error:  # the target's own bytes would mean nothing to the agent
            cause = f"its reply could not be translated after an internal {type(error).__name__}"
            self._notices.warn(f"a target failed: {cause}", error=error)
            written = self.reply.fail(UpstreamError("other", message=cause))
        self._was_heard |= bool(written)
        return written

    def keep_alive(self) -> bytes:
        """For a released reply, which is silent while reasoning or a long call is withheld."""
        was_heard, self._was_heard = self._was_heard, False
        return b"" if was_heard or self.reply.is_over else self.reply.writer.keep_alive()
