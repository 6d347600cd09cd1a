"""What follows from a model's name, whichever host serves it."""

import re

from pydantic import field_validator

from wireprune.catalog.providers import PROVIDERS, Provider
from wireprune.catalog.tables import AnyCase, Row, rows
from wireprune.model.history import Author


class _Models(Row):
    dialects: tuple[str, ...] = ()  # empty for all
    model: AnyCase = re.compile("")

    def include(self, target: Author) -> bool:
        return (not self.dialects or target.dialect in self.dialects) and bool(self.model.search(target.model))


class _ModelRules(_Models):
    rules: str

    @field_validator("rules")
    @classmethod
    def _names_a_provider(cls, name: str) -> str:
        if name not in PROVIDERS:
            raise ValueError(f"providers.toml has no {name!r}")
        return name


_RULES = rows("models.toml", "rules", _ModelRules)
_BIND_THINKING = rows("models.toml", "binds_thinking", _Models)


def rules_for(host: Provider, target: Author) -> Provider:
    if host.has_rules:
        return host
    return next((PROVIDERS[row.rules] for row in _RULES if row.include(target)), host)


def binds_thinking(target: Author) -> bool:
    return any(row.include(target) for row in _BIND_THINKING)
