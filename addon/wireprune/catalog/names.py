"""Whether two authors are one model under two names.

The relation is not transitive: an alias matches each of its snapshots, but two snapshots don't match each other.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from wireprune.catalog.providers import provider_row
from wireprune.catalog.tables import Row, rows
from wireprune.model.history import Author


class _Spelling(Row):
    pattern: re.Pattern[str]
    becomes: str = ""


class _Snapshot(Row):
    pattern: re.Pattern[str]


class _Name(NamedTuple):
    alias: Author
    version: str  # empty for the alias itself


_SPELLINGS = rows("names.toml", "spelling", _Spelling)
_SNAPSHOTS = rows("names.toml", "snapshot", _Snapshot)


@lru_cache(1024)
def same_model(first: Author | None, second: Author) -> bool:
    if not first or first == second:
        return bool(first)
    one, other = _name_of(first), _name_of(second)
    return one.alias == other.alias and (one.version == other.version or not (one.version and other.version))


@lru_cache(256)
def _name_of(author: Author) -> _Name:
    model, version = author.model, ""
    for spelling in _SPELLINGS:
        model = spelling.pattern.sub(spelling.becomes, model)
    if dated := next(filter(None, (snapshot.pattern.fullmatch(model) for snapshot in _SNAPSHOTS)), None):
        model, version = dated["alias"], dated["version"].replace("-", "")
    row = provider_row(author.provider)
    return _Name(Author(author.dialect, row.name if row else author.provider, model), version)
