"""Providers, and what each insists on."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from wireprune.catalog.tables import Row, rows
from wireprune.model.decisions import ReasoningField


class Provider(Row):
    name: str
    hosts: re.Pattern[str] | None = None
    named_hosts: re.Pattern[str] | None = None
    reasoning_field: ReasoningField = "if_empty"
    strict_order: bool = False
    backend: str = ""
    listed_as: str = ""

    @property
    def host_patterns(self) -> list[re.Pattern[str]]:
        return [pattern for pattern in (self.named_hosts, self.hosts) if pattern]

    @property
    def has_rules(self) -> bool:
        return self.reasoning_field != "if_empty" or self.strict_order


PROVIDERS = {provider.name: provider for provider in rows("providers.toml", "provider", Provider)}


@lru_cache(256)
def known_provider(host: str) -> Provider | None:
    return next((row for row in PROVIDERS.values() if any(hosts.fullmatch(host) for hosts in row.host_patterns)), None)


def has_provider_within(domain: str) -> bool:
    """Whether a provider's host is the domain, or lies under it."""
    labels = domain.split(".")[::-1]
    shapes = (shape for row in PROVIDERS.values() for hosts in row.host_patterns for shape in _shapes(hosts.pattern))
    return bool(known_provider(domain)) or any(
        len(labels) <= len(theirs := shape.split(".")[::-1]) and all(map(fnmatchcase, labels, theirs))
        for shape in shapes
    )


def _shapes(pattern: str) -> list[str]:
    """A pattern for hosts as shell wildcards, one for each of its alternatives."""
    if not (group := re.search(r"\(([^()]*)\)([?+]?)", pattern)):
        shapes = re.sub(r"(\[\\w-\]|\\w)\+", "*", pattern).replace("\\.", ".")
        return shapes.replace("*.amazonaws", "*-*.amazonaws").split("|")  # a region, and not a service such as s3
    choices = group[1].split("|") + ([""] if group[2] == "?" else [])
    return [shape for each in choices for shape in _shapes(pattern[: group.start()] + each + pattern[group.end() :])]


def provider_row(name: str) -> Provider | None:
    """The row of an author's provider, which is stored as a row's name or as a host's."""
    return PROVIDERS.get(name) or known_provider(name)


def share_no_backend(first: str, second: str) -> bool:
    """Whether two providers are known to run on different backends.

    A gateway may reach any backend, so this is False unless both name theirs.
    """
    backends = {row.backend if row else "" for row in map(provider_row, (first, second))}
    return len(backends) == 2 and "" not in backends
