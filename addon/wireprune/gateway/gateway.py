"""The product as the proxy sees it: prepare a request, follow its reply, and recover from its refusal."""

from contextlib import suppress
from math import inf

from wireprune.catalog.routes import RouteTable
from wireprune.gateway.recovery import Climbs, GiveUp, Retry
from wireprune.gateway.shifter import Shifter
from wireprune.model.decisions import NEWEST_NARRATION
from wireprune.model.turns import Attribution
from wireprune.pruning import preparing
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
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming, Parsed

MOST_AT_ONCE = 2**21  # bytes of a request that are read on the event loop


class Gateway:
    def __init__(
        self, settings: Settings, *, in_memory: bool = False, shortcuts: bool = True, narration: int = NEWEST_NARRATION
    ) -> None:
        """Without shortcuts every history is read whole, as a report needs."""
        self.notices = Notices()
        self.store = Store(None if in_memory else settings.state_folder, self.notices)
        self._shortcuts, self._narration = shortcuts, narration
        self._monitor, self._climbs = HandoffMonitor(), Climbs()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Raises UserError, and changes nothing, if a shift can't work."""
        router, shift = RouteTable(settings.hosts), settings.shift
        self.shifter = Shifter(shift, self.store, router, self._survey, self.notices) if shift.is_on else None
        self.settings, self.router = settings, router
        self._checkpoints = CheckpointCache()

    def prepare(self, incoming: Incoming, *, untouchable: bool = False, apart: Prepared | bool = False) -> Prepared:
        """Raises Unreadable. An untouchable request keeps its bytes, and its reply is still recorded.

        With `apart` it may raise TooLong, and then takes what was prepared apart.
        """
        if envelope := envelope_of(incoming):
            inner = self.prepare(envelope.inner, untouchable=untouchable)
            return inner._replace(body=inner.body and envelope.around(inner.body))
        if not incoming.route.endpoint.counts_tokens:
            self.store.catch_up(self.settings.expire_days)
        if untouchable:
            prepared = self._prepare_somehow(incoming, self._with(mode="off"), shortcuts=False)._replace(body=None)
        else:
            prepared = self._prepare_or_take(incoming, apart)
            if repair := self._climbs.rung_for(prepared):
                prepared = self._prepare_somehow(incoming, self.settings, shortcuts=False, repair=repair)
        if self.settings.recall:  # pinned turns still name their files once it is off
            self.store.save_recalled(prepared.view.recalled)
        self._announce(prepared)
        return prepared

    def follow(self, prepared: Prepared) -> Exchange | None:
        """None for a token count, which changes no state."""
        if prepared.counts_tokens:
            return None
        return Exchange(prepared, self.store, self._checkpoints, self._monitor, self.notices)

    def recover(
        self, refused: Prepared, refusal: UpstreamError, *, over_websocket: bool = False
    ) -> Retry | GiveUp | None:
        """None leaves the refusal to go to the agent as it is."""
        incoming, settings = refused.parsed.incoming, refused.policy.settings
        can_resend = over_websocket or incoming.dialect.resends_lost_history
        return self._climbs.recover(
            refused,
            refusal,
            read_whole=lambda: self._prepare_somehow(incoming, settings, shortcuts=False),
            can_ask_whole=refused.parsed.fields.is_delta and can_resend,
        )

    def answered(self, prepared: Prepared) -> None:
        """Ends the request's climb."""
        self._climbs.end(prepared)
        if prepared.repair_steps and not prepared.counts_tokens:
            logger.warning("wireprune: %s refused the history, so wireprune %s", prepared.target.model, prepared.repair)

    def close(self) -> None:
        self.store.close()

    def _survey(self, incoming: Incoming) -> tuple[Parsed, Attribution]:
        self.store.catch_up()
        try:
            return preparing.survey(incoming, self.store, self._checkpoints if self._shortcuts else None)
        except StateError as error:
            self.store.fall_back(error)
            return preparing.survey(incoming, self.store, None)

    def _prepare_or_take(self, incoming: Incoming, apart: Prepared | bool) -> Prepared:
        if isinstance(apart, Prepared) and apart.policy.settings is self.settings:
            with suppress(StateError):
                if apart.resumed.epoch == self.store.epoch():
                    return apart
        most_bytes = MOST_AT_ONCE if apart is True and self.store.map.database.folder else inf
        return self._prepare_somehow(incoming, self.settings, shortcuts=self._shortcuts, most_bytes=most_bytes)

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
            self.store.fall_back(error)
            return self._prepare(incoming, settings, repair, shortcuts=False)
        except Exception as error:
            # Mode `off` runs little of the rewrite, yet records the reply and can cure misfit thinking.
            self.notices.warn(f"a request went on unpruned after an internal {type(error).__name__}", error=error)
            return self._prepare(incoming, self._with(mode="off"), repair, shortcuts=False)._replace(pins=False)

    def _prepare(
        self, incoming: Incoming, settings: Settings, repair: Repair | None, *, shortcuts: bool, most_bytes: float = inf
    ) -> Prepared:
        checkpoints = self._checkpoints if shortcuts else None
        prepared = preparing.prepare(
            incoming, PruneOptions(settings, self._narration, repair), self.store, checkpoints, most_bytes
        )
        return prepared if shortcuts else prepared._replace(is_repeatable=False)

    def _with(self, **changes: object) -> Settings:
        return self.settings.model_copy(update=changes)

    def _announce(self, prepared: Prepared) -> None:
        model = prepared.target.model
        for notice in prepared.view.notices:
            self.notices.warn(f"{model}: {notice}")
        if self.settings.debug and prepared.body:
            logger.info("wireprune: %s: %s", model, prepared.comment())
