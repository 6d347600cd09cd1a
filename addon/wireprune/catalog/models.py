"""What follows from a model's name, whichever host serves it."""

import re
from functools import lru_cache

from pydantic import field_validator

from wireprune.catalog.providers import PROVIDERS, Provider
from wireprune.catalog.tables import AnyCase, Row, rows
from wireprune.model.decisions import CallIds
from wireprune.model.history import Author


class _Models(Row):
    dialects: tuple[str, ...] = ()  # empty matches every dialect
    providers: tuple[str, ...] = ()
    model: AnyCase = re.compile("")

    def include(self, target: Author) -> bool:
        return (
            (not self.dialects or target.dialect in self.dialects)
            and (not self.providers or target.provider in self.providers)
            and bool(self.model.search(target.model))
        )


class _ModelRules(_Models):
    rules: str

    @field_validator("rules")
    @classmethod
    def _names_a_provider(cls, name: str) -> str:
        if name not in PROVIDERS:
            raise ValueError(f"providers.toml has no {name!r}")
        return name


class _Small(Row):
    size: AnyCase
    below_billions: float
    family: AnyCase


_BILLIONS = {"m": 0.001, "b": 1, "t": 1000}
(_SMALL,) = rows("models.toml", "small", _Small)
_NAMED_IDS = rows("models.toml", "named_ids", _Models)
_SIGNED_CALLS = rows("models.toml", "signed_calls", _Models)
_REFUSE_FILLER = rows("models.toml", "refuses_filler", _Models)
_RULES = rows("models.toml", "rules", _ModelRules)
_BIND_THINKING = rows("models.toml", "binds_thinking", _Models)


def rules_for(host: Provider, target: Author) -> Provider:
    return host if host.has_rules else _rules_of_model(target) or host


@lru_cache(256)
def _rules_of_model(target: Author) -> Provider | None:
    return next((PROVIDERS[row.rules] for row in _RULES if row.include(target)), None)


@lru_cache(256)
def binds_thinking(target: Author) -> bool:
    return any(row.include(target) for row in _BIND_THINKING)


def is_known_to_bind_thinking(target: Author) -> bool:
    """By its name, where `binds_thinking` also counts a model that may be Claude under a gateway's name for it."""
    return any(row.model.pattern and row.include(target) for row in _BIND_THINKING)


def refuses_filler(target: Author) -> bool:
    return any(row.include(target) for row in _REFUSE_FILLER)


def call_ids(target: Author) -> CallIds:
    return "named" if any(row.include(target) for row in _NAMED_IDS) else "short"


def wants_signed_calls(target: Author) -> bool:
    return any(row.include(target) for row in _SIGNED_CALLS)


def is_small(model: str) -> bool:
    sizes = [
        int(size["experts"] or 1) * float(re.sub("[pP]", ".", size["number"])) * _BILLIONS[size["unit"].lower()]
        for size in _SMALL.size.finditer(model)
    ]
    return max(sizes) < _SMALL.below_billions if sizes else bool(_SMALL.family.search(model))
