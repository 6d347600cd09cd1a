"""What a request costs: the user's own prices first, then the list that ships with genai-prices. Never online."""

import glob
from bisect import bisect_left
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from wireprune.catalog.providers import provider_row
from wireprune.model.history import Author
from wireprune.model.requests import Usage
from wireprune.settings import problems
from wireprune.settings.loading import read_object
from wireprune.settings.typed import AsTyped
from wireprune.support.errors import UserError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

type _Dollars = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
type _Tiers = tuple[list[int], list[Rates | None]]

_TIERS: dict[int, tuple["ModelPrice", _Tiers]] = {}  # by id, since a price is unhashable; holding it keeps its id


class Rates(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    @classmethod
    def of(cls, known: dict[str, float]) -> "Rates":
        """Fills in missing rates. A cached token with no rate of its own costs as much as any input token."""
        plain = known.get("input", 0.0)
        write = known.get("cache_write_5m", known.get("cache_write", plain))
        write_1h = known.get("cache_write_1h", known.get("cache_write", plain))
        return cls(plain, known.get("output", 0.0), known.get("cache_read", plain), write, write_1h)

    def cost(self, usage: Usage) -> float:
        long_lived = min(usage.cache_write_1h, usage.cache_write)
        writes = (usage.cache_write - long_lived) * self.cache_write + long_lived * self.cache_write_1h
        return (
            usage.input * self.input + usage.cache_read * self.cache_read + writes + usage.output * self.output
        ) / 1e6


class _Override(AsTyped):
    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None


class Prices:
    def __init__(self, overrides: dict[str, Rates] | None = None) -> None:
        self._overrides = {key.strip().lower(): rates for key, rates in (overrides or {}).items()}
        self._own_rates = cache(self._override)

    def rates(self, target: Author, prompt: int, time: float) -> Rates | None:
        return self._own_rates(target) or _listed_rates(target, prompt, time)

    def _override(self, target: Author) -> Rates | None:
        names = (target.model.lower(), f"{target.provider} {target.model}".lower())
        own = (rates for key, rates in self._overrides.items() if fnmatchcase(names[" " in key], key))
        return next(own, None)

    def cost(self, target: Author, usage: Usage, time: float) -> float | None:
        rates = self.rates(target, usage.prompt, time)
        return rates.cost(usage) if rates else None


def load(path: Path) -> Prices:
    stored = read_object(path, "prices file")
    try:
        overrides = TypeAdapter(dict[str, _Override]).validate_python(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{key!r}: " for key in problem["loc"])
        reason = "there is no such price" if problem["type"] == "extra_forbidden" else problems.reason(problem)
        raise UserError(
            f'in the prices file {path}, {where}{reason}; the form is {{"MODEL": {{"input": 3, "output": 15}}}} in '
            "dollars for a million tokens, with cache_read, cache_write and cache_write_1h if they differ"
        ) from None
    return Prices({key: Rates.of(given.model_dump(exclude_none=True)) for key, given in overrides.items()})


def key_for(target: Author) -> str:
    """The key in a prices file that matches this model alone."""
    return glob.escape(f"{target.provider} {target.model}" if " " in target.model else target.model)


def context_window(target: Author) -> int | None:
    model = _listed_model(target)
    return model.context_window if model else None


def _listed_rates(target: Author, prompt: int, time: float) -> Rates | None:
    """The model's rates from the genai-prices list.

    The library's own cost function takes 0.3 ms a call, which is a minute for a busy user's map.
    """
    if not (model := _listed_model(target)):
        return None
    starts, rates = _tiers(model.get_prices(datetime.fromtimestamp(time, UTC)))
    return rates[bisect_left(starts, prompt)]


def _tiers(listed: "ModelPrice") -> _Tiers:
    """The prompt sizes past which a price changes, and the rates before, between and after them."""
    if id(listed) not in _TIERS:
        prices = {key: price for key, price in vars(listed).items() if price is not None and key.endswith("_mtok")}
        starts = sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())})
        _TIERS[id(listed)] = listed, (starts, [_rates_at(prices, prompt) for prompt in (*starts, inf)])
    return _TIERS[id(listed)][1]


def _rates_at(prices: dict[str, Any], prompt: float) -> Rates | None:
    known = {}
    for key, price in prices.items():
        passed = [tier.price for tier in getattr(price, "tiers", ()) if prompt > tier.start]
        known[key.removesuffix("_mtok")] = float(passed[-1] if passed else getattr(price, "base", price))
    return Rates.of(known) if "input" in known else None


@cache
def _listed_model(target: Author) -> "ModelInfo | None":
    provider = provider_row(target.provider)
    if not provider or not provider.listed_as:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(target.model, None, provider.listed_as, None)[1]
    except LookupError:
        return None
