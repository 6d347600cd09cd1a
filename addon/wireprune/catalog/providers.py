"""Providers, and what each insists on."""

import re

from wireprune.catalog.tables import Row, rows
from wireprune.model.decisions import ReasoningField


class Provider(Row):
    name: str
    hosts: re.Pattern[str] | None = None
    reasoning_field: ReasoningField = "if_empty"
    strict_order: bool = False
    backend: str = ""
    listed_as: str = ""

    @property
    def has_rules(self) -> bool:
        return self.reasoning_field != "if_empty" or self.strict_order


PROVIDERS = {provider.name: provider for provider in rows("providers.toml", "provider", Provider)}


def known_provider(host: str) -> Provider | None:
    return next(
        (provider for provider in PROVIDERS.values() if provider.hosts and provider.hosts.fullmatch(host)), None
    )


def share_no_backend(first: str, second: str) -> bool:
    """A gateway may well reach any backend, so only providers that name theirs can be told apart."""
    backends = {PROVIDERS[name].backend if name in PROVIDERS else "" for name in (first, second)}
    return len(backends) == 2 and "" not in backends
