"""The figures of `wireprune stats`. What a provider reported is never added to what is estimated."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, Usage
from wireprune.model.shifts import Shift
from wireprune.reports import handoffs, phrases, savings
from wireprune.reports.shifts import as_json as shift_json
from wireprune.settings.prices import Prices, key_for
from wireprune.support.jsonio import Json
from wireprune.wire.tokens import reports_cache, tokens_removed

REPORTED = ("input", "cache_read", "cache_write", "output")


@dataclass(slots=True)
class Line:
    """A request, with its share of each total."""

    number: int
    request: LoggedRequest
    begins_switch: bool
    newly_trimmed: int
    tokens_removed: int
    cost: float | None = None
    saving: float = 0.0
    unpriced: tuple[Author, ...] = ()


class Totals:
    def __init__(self, lines: list[Line]) -> None:
        usages = [usage for line in lines for _, usage in line.request.billed]
        costs = [line.cost for line in lines if line.cost is not None]
        self.requests = len(lines)
        self.failed = sum(not line.request.answered for line in lines)
        self.repairs = sum(bool(line.request.repair_steps) for line in lines)
        self.switches = sum(line.begins_switch for line in lines)
        self.results_trimmed = sum(line.newly_trimmed for line in lines)
        self.reported = {name: sum(getattr(usage, name) for usage in usages) for name in REPORTED}
        self.hit_rate = hit_rate(lines)
        self.tokens_removed = sum(line.tokens_removed for line in lines)
        self.cost = sum(costs) if costs else None
        pruned = [line for line in lines if line.tokens_removed]
        is_saving_known = any(line.cost is not None for line in pruned or lines)
        self.saving = sum(line.saving for line in lines) if is_saving_known else None
        self.without_usage = sum(line.request.answered and not line.request.usage for line in lines)
        self.without_price = sum(bool(line.unpriced) for line in lines)
        self.unpriced = list(dict.fromkeys(author for line in lines for author in line.unpriced))
        priced_tokens = sum(usage.prompt for line in lines if line.cost is not None for _, usage in line.request.billed)
        # Show a cost only if half the tokens have a price, or a few priced side requests would pass for the total.
        self.is_priced = bool(costs) and 2 * priced_tokens >= sum(usage.prompt for usage in usages)

    @property
    def shown_cost(self) -> str:
        return self._dollars(self.cost)

    @property
    def shown_saving(self) -> str:
        return self._dollars(self.saving) if self.saving or self.tokens_removed else "-"

    def _dollars(self, amount: float | None) -> str:
        if amount is None or not self.is_priced:
            return phrases.dollars(None)
        return phrases.dollars(amount) + "+" * bool(self.without_price)

    def caveats(self) -> list[str]:
        found = []
        if self.unpriced:
            names = ", ".join(dict.fromkeys(map(phrases.author, self.unpriced)))
            requests = phrases.count(self.without_price, "request")
            found.append(f"Cost and saving leave out {requests} with no price: {names}.")
        if self.without_usage:
            replies = phrases.count(self.without_usage, "reply", "replies")
            found.append(f"Reported tokens, cost and saving leave out {replies} that came with no usage figures.")
        if self.failed:
            found.append(f"{phrases.count(self.failed, 'request')} failed or went unanswered.")
        return found

    def as_json(self) -> Json:
        cost, saving = (None if amount is None else round(amount, 6) for amount in (self.cost, self.saving))
        return {
            "requests": self.requests,
            "switches": self.switches,
            "results_trimmed": self.results_trimmed,
            "cures": self.repairs,
            "reported": self.reported,
            "estimated": {"tokens_removed": self.tokens_removed, "cost_usd": cost, "saving_usd": saving},
            "left_out": {"without_usage": self.without_usage, "without_price": self.without_price},
        }


@dataclass(slots=True)
class Switch:
    first: Line
    later: list[Line] = field(default_factory=list)  # requests to that model, until the next switch to it

    @property
    def hit_rates(self) -> tuple[float | None, float | None]:
        return hit_rate([self.first]), hit_rate(self.later)


class Conversation:
    def __init__(
        self, name: str, requests: list[LoggedRequest], prices: Prices | None, shifts: Sequence[Shift] = ()
    ) -> None:
        self.name, self.lines, self.shifts = name, list(_lines(requests, prices)), shifts
        self.last_used = datetime.fromtimestamp(requests[-1].time, UTC)
        self.totals = Totals(self.lines)
        self.moves = [(line, line.request.move) for line in self.lines if line.request.move and line.request.answered]
        self.switches: list[Switch] = []
        latest: dict[Author, Switch] = {}
        for line in self.lines:
            if line.begins_switch:
                latest[line.request.target] = Switch(line)
                self.switches.append(latest[line.request.target])
            elif switch := latest.get(line.request.target):
                switch.later.append(line)

    def as_json(self) -> Json:
        switches = [
            {**_place(switch.first), "hit_rate_first": switch.hit_rates[0], "hit_rate_later": switch.hit_rates[1]}
            for switch in self.switches
        ]
        moves = [
            {**_place(line), "by": move.by, "entry": None if move.at < 0 else move.at} for line, move in self.moves
        ]
        return {
            "id": self.name,
            "last_used": self.last_used.isoformat(timespec="seconds"),
            "totals": self.totals.as_json(),
            "switches": switches,
            "shifts": [shift_json(shift) for shift in self.shifts],
            "prefix_moves": moves,
        }


class Summary:
    def __init__(
        self,
        ledger: dict[str, list[LoggedRequest]],
        prices: Prices,
        shifts: Mapping[str, Sequence[Shift]] | None = None,
    ) -> None:
        conversations = (
            Conversation(name, requests, prices, (shifts or {}).get(name, ())) for name, requests in ledger.items()
        )
        self.conversations = sorted(conversations, key=lambda conversation: conversation.last_used, reverse=True)
        lines = [line for conversation in self.conversations for line in conversation.lines]
        by_model: dict[Author, list[Line]] = {}
        for line in lines:
            by_model.setdefault(line.request.target, []).append(line)
        self.totals = Totals(lines)
        self.models = {target: Totals(own) for target, own in by_model.items()}
        self.handoffs = handoffs.tallies(line.request for line in lines)

    def prices_to_fill_in(self) -> str:
        """A template of a prices file for the unpriced models. Its rates are null, so it is refused until filled in."""
        rates = ("input", "output", "cache_read", *["cache_write"] * bool(self.totals.reported["cache_write"]))
        keys = dict.fromkeys(map(key_for, self.totals.unpriced))
        entries = (f"  {json.dumps(key)}: {json.dumps(dict.fromkeys(rates))}" for key in keys)
        return "{\n" + ",\n".join(entries) + "\n}"

    def as_json(self) -> Json:
        return {
            "totals": self.totals.as_json(),
            "models": [{**target._asdict(), "totals": totals.as_json()} for target, totals in self.models.items()],
            "conversations": [conversation.as_json() for conversation in self.conversations],
            "handoffs": [tally.as_json() for tally in self.handoffs],
        }


def hit_rate(lines: list[Line]) -> float | None:
    usages = [line.request.usage for line in lines if line.request.usage and reports_cache(line.request)]
    prompt = sum(usage.prompt for usage in usages)
    return round(sum(usage.cache_read for usage in usages) / prompt, 4) if prompt else None


def _place(line: Line) -> Json:
    return {"request": line.number, "model": line.request.target.model}


def _lines(requests: list[LoggedRequest], prices: Prices | None) -> Iterable[Line]:
    most_trimmed: Counter[Author] = Counter()  # each request's count covers its whole history
    last_pruned: dict[Author, LoggedRequest] = {}  # by model, since titles and sub-agents come in between
    switching_to = None
    for number, request in enumerate(requests, 1):
        target, line = request.target, Line(number, request, False, 0, tokens_removed(request))
        if request.answered:
            line.begins_switch = request.switched and target != switching_to  # a retry is the same switch
            switching_to = target if request.switched else None
            line.newly_trimmed = max(0, request.counts.results_trimmed - most_trimmed[target])
            most_trimmed[target] += line.newly_trimmed
        if request.usage and prices:
            _price(line, request.usage, prices, last_pruned.get(target))
        if request.answered and request.counts.foreign_turns:
            last_pruned[target] = request
        yield line


def _price(line: Line, usage: Usage, prices: Prices, last_pruned: LoggedRequest | None) -> None:
    request = line.request
    costs = [(author, prices.cost(author, used, request.time)) for author, used in request.billed]
    line.unpriced = tuple(author for author, cost in costs if cost is None)
    if line.unpriced:
        return
    own, *others = (cost or 0.0 for _, cost in costs)
    line.cost = own + sum(others)
    if line.tokens_removed or request.move:
        unpruned = savings.unpruned_usage(request, usage, last_pruned)
        line.saving = (prices.cost(request.target, unpruned, request.time) or 0.0) - own
