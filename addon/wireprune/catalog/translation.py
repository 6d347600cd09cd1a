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
    stop_sequences: int | None = None
    foreign_paths: re.Pattern[str] = _NOTHING
    bound_fields: tuple[str, ...] = ()
    bound_items: tuple[str, ...] = ()


class Parameters(Row):
    dialect: str = ""
    model: AnyCase = re.compile("")
    max_output: int = 32_000
    efforts: tuple[str, ...] = ()
    thinks: bool = True
    samples: bool = True
    limit_field: str = "max_tokens"


TRANSLATED = {row.name: row for row in rows("translation.toml", "dialect", TranslatedDialect)}
_PARAMETERS = rows("translation.toml", "parameters", Parameters)


@lru_cache(256)
def parameters_of(target: Author) -> Parameters:
    return next(row for row in _PARAMETERS if row.dialect in ("", target.dialect) and row.model.search(target.model))
