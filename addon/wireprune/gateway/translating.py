"""Prepares an attempt on a target of another dialect. It is imported only once such a target is used."""

from collections.abc import Sequence
from functools import partial

from wireprune.catalog.errors import StepName
from wireprune.catalog.models import is_known_to_bind_thinking
from wireprune.gateway import patience
from wireprune.gateway.commands import Send
from wireprune.gateway.translated_reply import TranslatedReply
from wireprune.model.history import Author
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.planning.translated import DROP_REASONING
from wireprune.pruning.prepared import Prepared
from wireprune.shifting.adapting import Fitter
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.keys import Keys
from wireprune.store.store import Store
from wireprune.support.notices import Notices
from wireprune.translation.codecs.writer import AgentRequest
from wireprune.translation.profile import Profile
from wireprune.translation.replies import ReplyTranslator, SealOptions
from wireprune.translation.requests import RequestTranslator


class Translations:
    def __init__(self, store: Store, notices: Notices, fitter: Fitter) -> None:
        self._requests, self._notices, self._fitter = RequestTranslator(store), notices, fitter
        self._learnt: dict[Author, tuple[StepName, ...]] = {}  # repairs after which a target answered, oldest first

    def attempt(
        self, prepared: Prepared, to: Destination, context: RequestContext, keys: Keys, exchange: Exchange | None
    ) -> TranslatedReply:
        """Translates the request. The reply that is returned holds it, as `sent`, and has yet to arrive."""
        given, dialect, repair = prepared.parsed.body, context.asked.dialect, prepared.repair or Repair()
        # Pruning changes nothing outside the history.
        pruned = given._replace(raw=prepared.sent, end=given.end + len(prepared.sent) - len(given.raw))
        profile = self._profile(prepared, to)
        # Claude accepts its thinking only after the history that it was written for. A guessed repair changes the
        # history for a while, so no thinking is sent or kept meanwhile. The earlier thinking is valid again afterwards.
        skips_thinking = prepared.applied.is_guess and is_known_to_bind_thinking(to.author)
        sealing = SealOptions(not skips_thinking, prepared.drops_earlier_reasoning)
        drops = skips_thinking or sealing.drops_earlier_reasoning or DROP_REASONING in repair.guessed
        sent = self._requests.translate(pruned, dialect, profile, streams=context.is_streamed, drops_reasoning=drops)
        for what in sorted(sent.left_out):
            self._notices.warn(f"{profile.model} speaks {to.author.dialect}, so its requests go without {what}")
        if given.fields.get("safeguards"):
            self._notices.warn(f"auto mode can't approve the tool calls of {profile.model}, so approve them yourself")

        request = AgentRequest(context.address.path, given.fields, context.is_streamed)
        return TranslatedReply(
            Send(to, self._fitter.fit(sent.body, to), prepared, exchange),
            ReplyTranslator(sent, profile, dialect, request, sealing, keys.hidden),
            self._notices,
            on_answer=partial(self._learn, to.author, repair.known),
            may_be_empty=patience.may_be_empty(context, to),
        )

    def _profile(self, prepared: Prepared, to: Destination) -> Profile:
        """The catalogue's, changed by this conversation's stored repairs, then other ones', then this attempt's."""
        assert to.target
        profile = Profile.of(to.author, to.route.provider, to.target.model, to.target.max_output)
        if stored := prepared.plan.overrides.rules:
            profile = profile._replace(reasoning_field=stored.reasoning_field, strict_order=stored.strict_order)
        return profile.after([*self._learnt.get(to.author, ()), *prepared.applied.steps])

    def _learn(self, target: Author, steps: Sequence[StepName]) -> None:
        earlier = (step for step in self._learnt.get(target, ()) if step not in steps)
        self._learnt[target] = (*earlier, *steps)
