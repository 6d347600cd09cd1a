"""Parameters across dialects, what each model refuses, and how a refusal is worded."""

from functools import lru_cache

from wireprune.catalog.tables import AnyCase, Row, rows
from wireprune.model.fits import Fit
from wireprune.model.history import Author


class Parameter(Row):
    name: str
    paths: tuple[str, ...]
    wording: AnyCase


class _Model(Row):
    model: AnyCase
    dialects: tuple[str, ...] = ()  # empty matches every dialect
    fits: tuple[Fit, ...]


class _Reading(Row):
    levels: tuple[str, ...]
    needed: AnyCase
    no_vision: AnyCase
    one_image: AnyCase
    roles: AnyCase
    system_role: AnyCase
    betas: AnyCase
    of_value: AnyCase
    offer: AnyCase
    limit: AnyCase
    conditional: AnyCase
    of_window: AnyCase


PARAMETERS = {row.name: row for row in rows("fitting.toml", "parameter", Parameter)}
(READING,) = rows("fitting.toml", "reading", _Reading)
_MODELS = rows("fitting.toml", "model", _Model)


@lru_cache(256)
def listed_fits(target: Author) -> tuple[Fit, ...]:
    found = (row for row in _MODELS if target.dialect in (row.dialects or (target.dialect,)))
    return tuple(fit for row in found if row.model.search(target.model) for fit in row.fits)


@lru_cache(256)
def paths_of(subject: str) -> tuple[tuple[str, ...], ...]:
    """Where a fit's parameter may stand."""
    if subject not in PARAMETERS:
        return (tuple(subject.split(".")),)
    return tuple((*wrapper, *path.split(".")) for wrapper in ((), ("request",)) for path in PARAMETERS[subject].paths)
