"""Pruning as the gateway sees it: make a request's view, and follow its reply. It holds the caches."""

from contextlib import suppress
from math import inf

from wireprune.model.turns import Attribution
from wireprune.model.windows import WindowFit
from wireprune.pruning import preparing, sizing
from wireprune.pruning.checkpoints import CheckpointCache
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.handoffs import HandoffMonitor
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.preparing import PruneOptions, TooLong
from wireprune.settings import Settings
from wireprune.store.store import Store
from wireprune.support.errors import StateError, Unreadable
from wireprune.support.notices import Notices, logger
from wireprune.wire.encoded import envelope_of
from wireprune.wire.parsing import Incoming, Parsed

MOST_AT_ONCE = 2**21  # bytes of a request that are read on the event loop


class Pruner:
    def __init__(self, settings: Settings, store: Store, notices: Notices, *, shortcuts: bool, narration: int) -> None:
        """Without shortcuts every history is read whole, as a report needs."""
        self._store, self._notices, self._shortcuts, self._narration = store, notices, shortcuts, narration
        self._monitor = HandoffMonitor()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings, self._checkpoints = settings, CheckpointCache()

    def survey(self, incoming: Incoming) -> tuple[Parsed, Attribution]:
        """Where the request stands in its conversation, for choosing its model. Raises Unreadable."""
        self._store.catch_up()
        try:
            with self._store.map.database.snapshot():
                return preparing.survey(incoming, self._store, self._checkpoints if self._shortcuts else None)
        except StateError as error:
            self._store.fall_back(error)
            return preparing.survey(incoming, self._store, None)

    def prepare(
        self,
        incoming: Incoming,
        repair: Repair | None = None,
        *,
        untouchable: bool = False,
        apart: Prepared | bool = False,
    ) -> Prepared:
        """Raises Unreadable. An untouchable request keeps its bytes, and its reply is still recorded.

        If `apart` is True it may raise TooLong. The caller then passes in what a thread has prepared.
        """
        if envelope := envelope_of(incoming):
            inner = self.prepare(envelope.inner, repair, untouchable=untouchable)
            return inner._replace(body=inner.body and envelope.around(inner.body))
        if not incoming.route.endpoint.counts_tokens:
            self._store.catch_up(self._settings.expire_days)
        if untouchable:
            prepared = self._prepare_somehow(incoming, self._with(mode="off"), shortcuts=False)._replace(body=None)
        elif repair:
            prepared = self._prepare_somehow(incoming, self._settings, shortcuts=False, repair=repair)
        else:
            prepared = self._prepare_or_take(incoming, apart)
        if self._settings.recall:  # pinned turns still name their files once it is off
            self._store.save_recalled(prepared.view.recalled)
        self._announce(prepared)
        return prepared

    def fit(self, incoming: Incoming) -> WindowFit:
        """How the request would fit its window once it is pruned. Nothing is stored or told."""
        return self._prepare_somehow(incoming, self._settings, shortcuts=self._shortcuts).fit

    def read_whole(self, refused: Prepared) -> Prepared:
        """The request as planned, with no checkpoint: a repair may change any turn."""
        return self._prepare_somehow(refused.parsed.incoming, refused.policy.settings, shortcuts=False)

    def follow(self, prepared: Prepared) -> Exchange | None:
        """None for a token count, which changes no state."""
        if prepared.counts_tokens:
            return None
        return Exchange(prepared, self._store, self._checkpoints, self._monitor, self._notices)

    def _prepare_or_take(self, incoming: Incoming, apart: Prepared | bool) -> Prepared:
        if isinstance(apart, Prepared) and apart.policy.settings is self._settings:
            with suppress(StateError):
                if apart.resumed.epoch == self._store.epoch():
                    return apart
        most_bytes = MOST_AT_ONCE if apart is True and self._store.map.database.folder else inf
        return self._prepare_somehow(incoming, self._settings, shortcuts=self._shortcuts, most_bytes=most_bytes)

    def _prepare_somehow(
        self,
        incoming: Incoming,
        settings: Settings,
        *,
        shortcuts: bool,
        repair: Repair | None = None,
        most_bytes: float = inf,
    ) -> Prepared:
        try:
            return self._prepare(incoming, settings, repair, shortcuts=shortcuts, most_bytes=most_bytes)
        except (Unreadable, TooLong):
            raise
        except StateError as error:
            self._store.fall_back(error)
            return self._prepare(incoming, settings, repair, shortcuts=False)
        except Exception as error:
            # Mode `off` runs little of the rewrite, yet records the reply and can repair thinking that no longer fits.
            self._notices.warn("a request went on unpruned after an internal error", error=error)
            return self._prepare(incoming, self._with(mode="off"), repair, shortcuts=False)._replace(pins=False)

    def _prepare(
        self, incoming: Incoming, settings: Settings, repair: Repair | None, *, shortcuts: bool, most_bytes: float = inf
    ) -> Prepared:
        checkpoints, options = self._checkpoints if shortcuts else None, PruneOptions(settings, self._narration, repair)
        prepared = preparing.prepare(incoming, options, self._store, checkpoints, most_bytes)
        return prepared if shortcuts else prepared._replace(is_repeatable=False)

    def _with(self, **changes: object) -> Settings:
        return self._settings.model_copy(update=changes)

    def _announce(self, prepared: Prepared) -> None:
        model = prepared.target.model
        for notice in filter(None, (*prepared.view.notices, sizing.notice(prepared))):
            self._notices.warn(f"{model}: {notice}")
        if self._settings.debug and prepared.body:
            logger.info("wireprune: %s: %s", model, prepared.comment())
