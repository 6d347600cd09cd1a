"""Reads a table of the catalogue. A misspelt key, a bad pattern or a row with no source stops the import."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

type AnyCase = Annotated[re.Pattern[str], BeforeValidator(lambda pattern: f"(?i){pattern}")]


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str = Field(min_length=1)


@cache
def _read(file: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(file).read_text(encoding="utf-8"))


def rows[T: Row](file: str, table: str, kind: type[T]) -> tuple[T, ...]:
    return tuple(map(kind.model_validate, _read(file)[table]))
