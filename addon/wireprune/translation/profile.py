"""What the catalogue and the settings say of one target, as its codec needs it."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from wireprune.catalog import models
from wireprune.catalog.errors import StepName
from wireprune.catalog.fitting import listed_fits
from wireprune.catalog.providers import Provider
from wireprune.catalog.translation import TRANSLATED, Defaults, TranslatedDialect, defaults_of
from wireprune.model.decisions import ReasoningField
from wireprune.model.fits import Fit
from wireprune.model.history import Author

_REFUSES_EFFORT = frozenset((Fit("drop", "effort"), Fit("budget", "thinking")))
# These repairs change how entries are written. Translation writes them all anew, so it has to apply them itself.
_REPAIRS: dict[StepName, dict[str, Any]] = {
    "order_strictly": {"strict_order": True},
    "fill_reasoning": {"reasoning_field": "filler"},
    "clear_reasoning": {"reasoning_field": "absent"},
}


class Profile(NamedTuple):
    author: Author
    model: str  # as the user wrote it
    max_output: int
    reasoning_field: ReasoningField
    strict_order: bool  # roles must alternate, and no user message may follow a result
    last_message_may_grow: bool = False  # the next request may add text to it, with no reply between

    @classmethod
    def of(cls, author: Author, host: Provider, model: str, max_output: int | None) -> "Profile":
        rules, limit = models.rules_for(host, author), max_output or defaults_of(author).max_output
        return cls(author, model, limit, rules.reasoning_field, rules.strict_order)

    def after(self, repairs: Iterable[StepName]) -> "Profile":
        return self._replace(**{name: value for step in repairs for name, value in _REPAIRS.get(step, {}).items()})

    @property
    def dialect(self) -> TranslatedDialect:
        return TRANSLATED[self.author.dialect]

    @property
    def defaults(self) -> Defaults:
        return defaults_of(self.author)

    @property
    def thinks_by(self) -> Literal["effort", "budget", ""]:
        """How it is told how hard to think. Empty if it can't be."""
        if not self.defaults.thinks:
            return ""
        if self.defaults.takes_effort and _REFUSES_EFFORT.isdisjoint(listed_fits(self.author)):
            return "effort"
        return "budget" if self.dialect.budgets else ""

    @property
    def wants_reasoning(self) -> bool:
        """Whether it refuses an assistant's turn that has none."""
        return self.reasoning_field in ("empty", "filler")
