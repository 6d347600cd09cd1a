"""The figures of `wireprune stats`. What a provider reported is never added to what is estimated."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, Usage
from wireprune.model.shifts import Shift
from wireprune.reports import handoffs, phrases, savings
from wireprune.reports.shifts import as_json as shift_json
from wireprune.settings.prices import Prices, key_for
from wireprune.support.jsonio import Json
from wireprune.wire.tokens import reports_cache, tokens_removed

REPORTED = ("input", "cache_read", "cache_write", "output")
CHARTED = 12  # conversations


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
    """Of some requests. Those of others can be added, so that no report holds every request at once."""

    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self.requests = self.failed = self.repairs = self.switches = self.results_trimmed = self.tokens_removed = 0
        self.without_usage = self.without_price = 0
        self._pruned = self._pruned_and_priced = self._cache_hits = self._cache_tries = 0
        self._costs, self._savings = array("d"), array("d")  # summed last, so that grouping can't move a rounding
        self.unpriced: dict[Author, None] = {}
        priced, unpriced = [Usage()], [Usage()]
        for line in lines:
            (unpriced if line.cost is None else priced).extend([usage for _, usage in line.request.billed])
            self._count(line)
        self._usage, self._priced_tokens = _total(priced + unpriced), _total(priced).prompt

    def _count(self, line: Line) -> None:
        request = line.request
        self.requests += 1
        self.repairs += bool(request.repair_steps)
        self.switches += line.begins_switch
        self.results_trimmed += line.newly_trimmed
        self.tokens_removed += line.tokens_removed
        self._pruned += bool(line.tokens_removed)
        if not request.answered:
            self.failed += 1
        elif not request.usage:
            self.without_usage += 1
        if request.usage and reports_cache(request):
            self._cache_hits += request.usage.cache_read
            self._cache_tries += request.usage.prompt
        if line.cost is not None:
            self._costs.append(line.cost)
            self._savings.append(line.saving)
            self._pruned_and_priced += bool(line.tokens_removed)
        if line.unpriced:
            self.without_price += 1
            self.unpriced |= dict.fromkeys(line.unpriced)

    def add(self, other: "Totals") -> None:
        for name, figure in vars(other).items():
            if isinstance(figure, int):
                setattr(self, name, getattr(self, name) + figure)
        self._usage = _total([self._usage, other._usage])
        self._costs += other._costs
        self._savings += other._savings
        self.unpriced |= other.unpriced

    @property
    def reported(self) -> dict[str, int]:
        return {name: getattr(self._usage, name) for name in REPORTED}

    @property
    def hit_rate(self) -> float | None:
        return _share(self._cache_hits, self._cache_tries)

    @property
    def cost(self) -> float | None:
        return sum(self._costs) if self._costs else None

    @property
    def saving(self) -> float | None:
        is_known = self._pruned_and_priced if self._pruned else self._costs
        return sum(self._savings) if is_known else None

    @property
    def is_priced(self) -> bool:
        """Half the tokens must have a price, or a few priced side requests would pass for the total."""
        return bool(self._costs) and 2 * self._priced_tokens >= self._usage.prompt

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


class Switch(NamedTuple):
    first: Line
    later: int  # requests to that model, until the next switch to it
    hit_rates: tuple[float | None, float | None]  # of the first, and of the later ones


class Conversation:
    def __init__(
        self, name: str, requests: list[LoggedRequest], prices: Prices | None, shifts: Sequence[Shift] = ()
    ) -> None:
        self.name, self.lines, self.shifts = name, list(_lines(requests, prices)), shifts
        self.last_used = datetime.fromtimestamp(requests[-1].time, UTC)
        self.moves = [(line, line.request.move) for line in self.lines if line.request.move and line.request.answered]
        by_model: defaultdict[Author, list[Line]] = defaultdict(list)
        for line in self.lines:
            by_model[line.request.target].append(line)
        self.models, self.totals = {target: Totals(own) for target, own in by_model.items()}, Totals()
        for totals in self.models.values():
            self.totals.add(totals)
        switches = (switch for own in by_model.values() for switch in _switches(own))
        self.switches = sorted(switches, key=lambda switch: switch.first.number)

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
        latest_first: Iterable[tuple[str, list[LoggedRequest]]],
        prices: Prices,
        shifts: Mapping[str, Sequence[Shift]] | None = None,
    ) -> None:
        """Only the conversations that a page charts keep their lines."""
        self.conversations: list[Conversation] = []
        self.totals, self.models = Totals(), defaultdict[Author, Totals](Totals)
        after_switches: list[LoggedRequest] = []
        for name, requests in latest_first:
            conversation = Conversation(name, requests, prices, (shifts or {}).get(name, ()))
            self.totals.add(conversation.totals)
            for target, totals in conversation.models.items():
                self.models[target].add(totals)
            after_switches += [request for request in requests if request.handoff_counts]
            if len(self.conversations) >= CHARTED:
                conversation.lines, conversation.models = [], {}
            self.conversations.append(conversation)
        self.handoffs = handoffs.tallies(after_switches)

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
    return _share(sum([usage.cache_read for usage in usages]), sum([usage.prompt for usage in usages]))


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def _total(usages: list[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


def _switches(own: list[Line]) -> Iterator[Switch]:
    """`own` has one model's lines."""
    starts = [index for index, line in enumerate(own) if line.begins_switch]
    for start, end in pairwise([*starts, len(own)]):
        first, *later = own[start:end]
        yield Switch(first, len(later), (hit_rate([first]), hit_rate(later)))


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
    costs = []
    for author, used in request.billed:
        if (cost := prices.cost(author, used, request.time)) is None:
            line.unpriced += (author,)
        else:
            costs.append(cost)
    if line.unpriced:
        return
    own, *others = costs
    line.cost = own + sum(others)
    if line.tokens_removed or request.move:
        unpruned = savings.unpruned_usage(request, usage, last_pruned)
        line.saving = (prices.cost(request.target, unpruned, request.time) or 0.0) - own
