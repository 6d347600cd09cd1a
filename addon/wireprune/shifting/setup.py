"""The `shift` setting, checked and made ready once for all requests."""

import os

from wireprune.catalog.routes import RouteTable
from wireprune.settings import prices
from wireprune.settings.shift import ShiftSettings
from wireprune.shifting.keys import Keys
from wireprune.shifting.notifier import Notifier
from wireprune.shifting.rules import Conditions
from wireprune.support import places
from wireprune.support.notices import Notices


class ShiftSetup:
    def __init__(self, settings: ShiftSettings, routes: RouteTable, notices: Notices, keys: Keys | None = None) -> None:
        """Raises UserError for a wrong rule, a missing key or an unreadable prices file.

        `keys` are those of the settings that these replace.
        """
        self.settings, self.routes, self.notices = settings, routes, notices
        self.conditions = Conditions(settings.rules)
        self.prices = prices.load(places.typed_path(settings.prices)) if settings.prices else prices.Prices()
        # Targets that only `wireprune shift to` can reach may never be used, so their keys don't hold up the start.
        targets = {} if settings.dry_run else settings.all_targets
        self.keys = Keys(targets, os.environ, required=settings.used_names, earlier=keys)
        self.notifier = Notifier(settings, notices, self.keys)
