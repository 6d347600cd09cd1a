"""Which paths take model requests, and in which dialect."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from wireprune.catalog.tables import Row, rows


class DialectFacts(Row):
    name: str
    ids_optional: bool = False
    reports_cache: bool = True
    places_errors: bool = False
    open_loop_needs_signature: bool = False


class Encoded(BaseModel, extra="forbid", frozen=True):
    at: tuple[str, ...]
    dialect: str
    only_with: str


class Endpoint(Row):
    dialect: str
    path: Annotated[re.Pattern[str], BeforeValidator(lambda path: f"(?:{path})/?$")]
    counts_tokens: bool = False
    compacts: bool = False
    websocket: bool = False
    fetched_by_id: bool = False
    only_with: str = ""
    encoded: Encoded | None = None


ENDPOINTS = rows("endpoints.toml", "endpoint", Endpoint)
_DIALECTS = {row.name: row for row in rows("endpoints.toml", "dialect", DialectFacts)}


def facts_of(dialect: str) -> DialectFacts:
    """A dialect's facts, or the defaults if it is unknown: a later release may have logged it in the map."""
    return _DIALECTS.get(dialect) or DialectFacts(name=dialect, source="none")
