"""The product behind three calls: prepare a request, follow its reply, and recover from its refusal."""

from dataclasses import replace
from typing import Any

from wireprune.catalog.routes import Router
from wireprune.engine import preparing, recovery
from wireprune.engine.checkpoints import CheckpointCache
from wireprune.engine.exchange import Exchange
from wireprune.engine.prepared import Prepared
from wireprune.engine.shifter import Shifter
from wireprune.engine.watching import Watcher
from wireprune.model.decisions import NEWEST_NARRATION
from wireprune.model.turns import Attribution
from wireprune.settings import Settings
from wireprune.store.store import Store
from wireprune.support.errors import StateError, Unreadable
from wireprune.support.notices import Notices, logger
from wireprune.wire.encoded import envelope_of
from wireprune.wire.parsing import Incoming, Parsed

_NEWER_TURNS = (
    "some turns were stored by a newer wireprune, in a form that this one lacks. They go in the nearest form, "
    "so a cache may miss once; upgrade wireprune to get their views back"
)


class Engine:
    def __init__(
        self, settings: Settings, *, in_memory: bool = False, shortcuts: bool = True, narration: int = NEWEST_NARRATION
    ) -> None:
        """Without shortcuts every history is read whole, as a report needs."""
        self.notices = Notices()
        self.store = Store(None if in_memory else settings.state_folder, self.notices)
        self._shortcuts, self._narration = shortcuts, narration
        self._watcher = Watcher()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Raises UserError, and changes nothing, if a shift can't work."""
        router, shift = Router(settings.hosts), settings.shift
        self.shifter = Shifter(shift, self.store, router, self._survey, self.notices) if shift.is_on else None
        self.settings, self.router = settings, router
        self._checkpoints = CheckpointCache()

    def prepare(self, incoming: Incoming, *, untouchable: bool = False) -> Prepared:
        """Raises Unreadable. An untouchable request keeps its bytes, and its reply is still recorded."""
        if envelope := envelope_of(incoming):
            inner = self.prepare(envelope.inner, untouchable=untouchable)
            return replace(inner, body=inner.body and envelope.around(inner.body))
        if not incoming.route.endpoint.counts_tokens:
            self.store.catch_up(self.settings.expire_days)
        if untouchable:
            prepared = replace(self._prepare_somehow(incoming, self._with(mode="off"), shortcuts=False), body=None)
        else:
            prepared = self._prepare_somehow(incoming, self.settings, shortcuts=self._shortcuts)
        if self.settings.recall:  # pinned turns still name their files once it is off
            self.store.save_recalled(prepared.view.recalled)
        self._announce(prepared)
        return prepared

    def follow(self, prepared: Prepared) -> Exchange | None:
        """None for a token count, which changes no state."""
        if prepared.counts_tokens:
            return None
        return Exchange(prepared, self.store, self._checkpoints, self._watcher, self.notices)

    def recover(self, exchange: Exchange, error: Any) -> bool:
        """Learns from a refusal. Returns whether the same request would now go out differently."""
        refused, model = exchange.prepared, exchange.prepared.target.model
        message, known = recovery.diagnose(error, refused.policy.settings.mode)
        if not known:
            return False
        whole = self._prepare_somehow(refused.parsed.incoming, refused.policy.settings, shortcuts=False)
        if whole.sent != refused.sent:
            self._checkpoints = CheckpointCache()
            return True  # the map has changed since, as when another request was refused too and its cure is stored
        if not (cured := recovery.cure(whole, message, known)):
            return False
        commit, told = cured
        ticket = self.store.ticket()
        ticket.receipt = ticket.receipt._replace(conversation=exchange.ticket.receipt.conversation)
        self.store.apply(commit, ticket)
        logger.warning("wireprune: %s refused the history, so wireprune %s", model, told)
        return True

    def close(self) -> None:
        self.store.close()

    def _survey(self, incoming: Incoming) -> tuple[Parsed, Attribution]:
        self.store.catch_up()
        try:
            return preparing.survey(incoming, self.store, self._checkpoints if self._shortcuts else None)
        except StateError as error:
            self.store.fall_back(error)
            return preparing.survey(incoming, self.store, None)

    def _prepare_somehow(self, incoming: Incoming, settings: Settings, *, shortcuts: bool) -> Prepared:
        try:
            return self._prepare(incoming, settings, shortcuts=shortcuts)
        except Unreadable:
            raise
        except StateError as error:
            self.store.fall_back(error)
            return self._prepare(incoming, settings, shortcuts=False)
        except Exception as error:
            # Mode `off` runs little of the rewrite, yet records the reply and can cure misfit thinking.
            self.notices.warn(f"a request went on unpruned after an internal {type(error).__name__}", error=error)
            return replace(self._prepare(incoming, self._with(mode="off"), shortcuts=False), pins=False)

    def _prepare(self, incoming: Incoming, settings: Settings, *, shortcuts: bool) -> Prepared:
        checkpoints = self._checkpoints if shortcuts else None
        prepared = preparing.prepare(incoming, settings, self._narration, self.store, checkpoints)
        return prepared if shortcuts else replace(prepared, is_repeatable=False)

    def _with(self, **changes: object) -> Settings:
        return self.settings.model_copy(update=changes)

    def _announce(self, prepared: Prepared) -> None:
        model = prepared.target.model
        if self.store.map.has_met_newer:
            self.notices.warn(_NEWER_TURNS)
        for notice in prepared.view.notices:
            self.notices.warn(f"{model}: {notice}")
        if self.settings.debug and prepared.body:
            logger.info("wireprune: %s: %s", model, prepared.comment())
