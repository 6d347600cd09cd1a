"""What all requests share: the settings, the session map, and this run's totals."""

from collections import Counter
from contextlib import suppress
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING

from wireprune.catalog.routes import RouteTable
from wireprune.gateway.late_failures import LateFailures
from wireprune.gateway.served_windows import ServedWindows
from wireprune.model.decisions import NEWEST_NARRATION
from wireprune.pruning.pruner import Pruner
from wireprune.settings import Settings
from wireprune.shifting.adapting import Fitter
from wireprune.shifting.setup import ShiftSetup
from wireprune.store.shifts import has_move_to_provider
from wireprune.store.store import Store
from wireprune.support.errors import StateError, Unreadable
from wireprune.support.notices import Notices

if TYPE_CHECKING:
    from wireprune.gateway.translating import Translations


class Gateway:
    def __init__(
        self, settings: Settings, *, in_memory: bool = False, shortcuts: bool = True, narration: int = NEWEST_NARRATION
    ) -> None:
        self.notices = Notices()
        self.totals: Counter[str] = Counter()
        self.late_failures = LateFailures()
        self.served_windows = ServedWindows()
        self.fail_open = FailOpen(self.notices, self.totals)
        self.store = Store(None if in_memory else settings.state_folder, self.notices)
        self.pruner = Pruner(settings, self.store, self.notices, shortcuts=shortcuts, narration=narration)
        self.fitter = Fitter(self.notices)
        self.shifts: ShiftSetup | None = None
        self.configure(settings)

    def prepare_shifts(self, settings: Settings) -> ShiftSetup | None:
        """The slow part of `configure`. It changes nothing, so any thread may do it."""
        if not settings.shift.is_on:
            return None
        current = self.shifts
        return ShiftSetup(settings.shift, RouteTable(settings.hosts), self.notices, current.keys if current else None)

    def configure(self, settings: Settings, prepared: ShiftSetup | None = None) -> None:
        """Raises UserError, and changes nothing, if a shift can't work."""
        self.shifts = prepared or self.prepare_shifts(settings)
        self.settings, self.routes = settings, self.shifts.routes if self.shifts else RouteTable(settings.hosts)
        self.pruner.configure(settings)

    def notice_moves(self) -> None:
        """Turns shifting on once `wireprune shift to` has named a PROVIDER/MODEL, which needs no settings."""
        with suppress(StateError):  # the request itself meets that fault next, and reports it
            if has_move_to_provider(self.store.map.database):
                self.shifts = ShiftSetup(self.settings.shift, self.routes, self.notices)

    @cached_property
    def translations(self) -> "Translations":
        from wireprune.gateway.translating import Translations

        return Translations(self.store, self.notices, self.fitter)

    def close(self) -> None:
        self.store.close()


class FailOpen:
    """A `with` block that keeps any error in wireprune from reaching the traffic."""

    def __init__(self, notices: Notices, totals: Counter[str]) -> None:
        self._notices, self._totals = notices, totals

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, Unreadable):
            self._totals["unread"] += 1
            self._notices.warn(f"a request was passed on unchanged, since it can't be read: {error}")
        elif isinstance(error, Exception):
            self._notices.warn("traffic was passed on unchanged after an internal error", error=error)
        return isinstance(error, Exception)
