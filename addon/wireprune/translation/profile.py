"""What the catalogue and the settings say of one target, as its codec needs it."""

from typing import NamedTuple

from wireprune.catalog import models
from wireprune.catalog.providers import Provider
from wireprune.catalog.translation import TRANSLATED, Parameters, TranslatedDialect, parameters_of
from wireprune.model.decisions import ReasoningField
from wireprune.model.history import Author


class Profile(NamedTuple):
    author: Author
    model: str  # as the user wrote it
    max_output: int
    reasoning_field: ReasoningField
    strict_order: bool

    @classmethod
    def of(cls, author: Author, host: Provider, model: str, max_output: int | None) -> "Profile":
        rules, limit = models.rules_for(host, author), max_output or parameters_of(author).max_output
        return cls(author, model, limit, rules.reasoning_field, rules.strict_order)

    @property
    def dialect(self) -> TranslatedDialect:
        return TRANSLATED[self.author.dialect]

    @property
    def parameters(self) -> Parameters:
        return parameters_of(self.author)

    @property
    def wants_reasoning(self) -> bool:
        """Whether it refuses an assistant's turn that has none."""
        return self.reasoning_field in ("empty", "filler")
