"""A conversation in numbers: what rules read, and when a shift pays."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, Usage
from wireprune.model.shifts import MAIN, NEVER, ShiftState
from wireprune.settings.prices import Prices, Rates
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.rules import Values
from wireprune.wire.tokens import BYTES_PER_TOKEN

_SHORT_CACHE_MIN, _LONG_CACHE_MIN = 5, 60
_USUAL_NEW, _USUAL_OUTPUT = 2000, 500  # tokens in a request, until the conversation has figures of its own


class RuleVariables:
    """The requests are read only if a figure is wanted."""

    def __init__(
        self,
        context: RequestContext,
        read: Callable[[], Sequence[LoggedRequest]],
        prices: Prices,
        cache_min: float | None,
    ) -> None:
        self._context, self._read, self._prices, self._cache_min = context, read, prices, cache_min

    @cached_property
    def _answered(self) -> list[LoggedRequest]:
        return [request for request in self._read() if request.answered]

    @cached_property
    def _main_line(self) -> list[LoggedRequest]:
        """Those of the model that wrote the last turn, without titles and probes, which hold no turn."""
        author = self._context.last_turn.author if self._context.last_turn else None
        own = [request for request in self._answered if request.target == author]
        return [request for request in own if request.holds_turns] or sorted(own, key=lambda r: r.bytes_given)[-1:]

    @cached_property
    def _own(self) -> list[tuple[LoggedRequest, Usage]]:
        return [(request, request.usage) for request in self._main_line if request.usage and request.usage.prompt]

    @cached_property
    def tokens(self) -> int:
        context = self._context
        if not self._own:
            return round(context.size / BYTES_PER_TOKEN)
        request, usage = self._own[-1]
        has_shrunk = not context.parsed.fields.is_delta and context.size < request.bytes_given
        return round((usage.prompt + usage.output) * (context.size / request.bytes_given if has_shrunk else 1))

    @cached_property
    def _cost(self) -> float | None:
        billed = ((model, usage, r.time) for r in self._answered for model, usage in r.billed if any(usage))
        costs = [self._prices.cost(*piece) for piece in billed]
        return None if None in costs else math.fsum(filter(None, costs))

    @property
    def _idle_min(self) -> float:
        requests = self._main_line or self._answered
        return max(0.0, self._context.time - requests[-1].time) / 60 if requests else 0.0

    @property
    def _cache_cold(self) -> bool:
        is_long_lived = any(usage.cache_write_1h for _, usage in self._own)
        return self._idle_min > (self._cache_min or (_LONG_CACHE_MIN if is_long_lived else _SHORT_CACHE_MIN))

    def values(self, shift_state: ShiftState, current: Destination, window: int | None) -> Values:
        """What is unknown is left out: at zero, a budget would never be reached."""
        now = self._context.time
        values: dict[str, float | str | bool | None] = {
            "cost": self._cost,
            "tokens": self.tokens,
            "context_window": window,
            "context_pct": 100 * self.tokens / window if window else None,
            "turns": shift_state.thread.prompts - 1,
            "elapsed_min": max(0.0, now - self._answered[0].time) / 60 if self._answered else 0.0,
            "idle_min": self._idle_min,
            "cache_cold": self._cache_cold,
            "model": f"{current.author.provider}/{current.author.model}",
            "agent": "main" if self._context.thread == MAIN else "sub",
            "afk": shift_state.away,
        }
        return {name: value for name, value in values.items() if value is not None}

    def pays_after(self, source: Author, target: Author, share_sent: float) -> int | None:
        old, new = (self._prices.rates(author, self.tokens, self._context.time) for author in (source, target))
        if not old or not new:
            return None
        usages = [usage for _, usage in self._own]
        growth = (usages[-1].prompt - usages[0].prompt) / (len(usages) - 1) if len(usages) > 1 else 0
        output = fmean(usage.output for usage in usages) if usages else _USUAL_OUTPUT
        added, is_cold = growth if growth > 0 else _USUAL_NEW, self._cache_cold or not usages
        return break_even(old, new, self.tokens, self.tokens * share_sent, added, output, is_cold=is_cold)


def break_even(
    old: Rates, new: Rates, context: float, pruned: float, added: float, output: float, *, is_cold: bool
) -> int:
    """After how many requests the new model's lower prices have paid for filling its cache."""
    outlay = pruned * (new.cache_write - new.cache_read)
    if is_cold:
        outlay -= context * (old.cache_write - old.cache_read)
    saving = context * old.cache_read - pruned * new.cache_read
    saving += added * (old.cache_write - new.cache_write) + output * (old.output - new.output)
    return max(1, math.ceil(round(outlay / saving, 6))) if saving > 0 else NEVER
