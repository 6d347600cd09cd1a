"""What a request needs once it is translated, by dialect and by model."""

import re
from functools import lru_cache

from pydantic import Field

from wireprune.catalog.tables import AnyCase, Row, rows
from wireprune.model.history import Author

_NOTHING = re.compile(r"(?!)")


class TranslatedDialect(Row):
    name: str
    path: str
    stream_path: str = ""
    key_header: str = "authorization"
    headers: dict[str, str] = Field(default_factory=dict)
    tool_name: re.Pattern[str]
    media: re.Pattern[str]
    linked_media: re.Pattern[str] = _NOTHING
    budgets: bool = False
    can_ban_parallel_calls: bool = True
    answers_only_objects: bool = False
    results_hold_media: bool = True
    stop_sequences: int | None = None
    binary_paths: re.Pattern[str] = _NOTHING
    bound_fields: tuple[str, ...] = ()
    bound_items: tuple[str, ...] = ()


class Defaults(Row):
    dialect: str = ""
    model: AnyCase = re.compile("")
    max_output: int = 32_000
    thinks: bool = True
    takes_effort: bool = True
    samples: bool = True
    limit_field: str = "max_tokens"


TRANSLATED = {row.name: row for row in rows("translation.toml", "dialect", TranslatedDialect)}
_DEFAULTS = rows("translation.toml", "defaults", Defaults)


@lru_cache(256)
def defaults_of(target: Author) -> Defaults:
    return next(row for row in _DEFAULTS if row.dialect in ("", target.dialect) and row.model.search(target.model))
