"""One conversation at a glance. Without prices it gives no cost, and is quick enough to run at every prompt."""

import time

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest
from wireprune.reports import phrases, shifts
from wireprune.reports.summary import Conversation, Line, hit_rate
from wireprune.settings.prices import Prices
from wireprune.shifting.phrases import all_failed
from wireprune.store.shifts import Overview
from wireprune.support.jsonio import Json
from wireprune.wire.tokens import tokens_sent

_IDLE_S = 600  # past this, show the request's age: the agent may have gone on without the proxy
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))


def nothing_seen(name: str | None) -> Json:
    """The keys of `Status.as_json`, for a conversation that has made no request."""
    unknown = ("last_used", "shift", "answering", "until", "failure", "moves_to", "cost_usd", "latest")
    return {"id": name, "requests": 0, "switches": 0, "prefix_moves": 0} | dict.fromkeys(unknown)


class Status:
    def __init__(self, name: str, requests: list[LoggedRequest], overview: Overview, prices: Prices | None) -> None:
        self._conversation, self._overview = Conversation(name, requests, prices), overview
        self._failure, self._order = overview.failures.get(name), overview.orders.get(name)
        self._latest = _latest_main_request(self._conversation.lines)
        self._shift = shifts.in_force(overview.shifts.get(name, ()))

    @property
    def _answering(self) -> Author:
        return self._shift.target if self._shift else self._latest.request.target

    def as_line(self) -> str:
        totals, latest = self._conversation.totals, self._latest
        hits = hit_rate([latest])
        idle = time.time() - self._conversation.last_used.timestamp()
        pieces = (
            all_failed(self._failure.targets) if self._failure else self._answering.model,
            f"{shifts.in_brief(self._shift)} {shifts.until(self._shift, self._overview)}".rstrip()
            if self._shift
            else "",
            shifts.ordered(self._order) if self._order else "",
            phrases.count(totals.switches, "switch", "switches") if totals.switches else "no switch yet",
            phrases.removal(latest.tokens_removed),
            f"{phrases.percent(hits)} cached" if hits is not None else "",
            f"{totals.shown_cost} so far" if totals.is_priced else "",
            f"last seen {_age(idle)} ago" if idle > _IDLE_S else "",
        )
        return ", ".join(filter(None, pieces))

    def as_json(self) -> Json:
        conversation, request = self._conversation, self._latest.request
        return {
            "id": conversation.name,
            "last_used": conversation.last_used.isoformat(timespec="seconds"),
            "requests": conversation.totals.requests,
            "switches": conversation.totals.switches,
            "prefix_moves": len(conversation.moves),
            "shift": shifts.as_json(self._shift) if self._shift else None,
            "answering": None if self._failure else self._answering._asdict(),
            "until": shifts.until_json(self._shift, self._overview) if self._shift else None,
            "failure": shifts.failure_json(self._failure) if self._failure else None,
            "moves_to": self._order.target if self._order else None,
            "cost_usd": round(conversation.totals.cost or 0, 6) if conversation.totals.is_priced else None,
            "latest": {
                **request.target._asdict(),
                "calls_removed": request.counts.calls_removed,
                "results_trimmed": request.counts.results_trimmed,
                "tokens_sent": tokens_sent(request),
                "tokens_removed": self._latest.tokens_removed,
                "hit_rate": hit_rate([self._latest]),
            },
        }


def _latest_main_request(lines: list[Line]) -> Line:
    """The latest request of the real conversation.

    Side requests, such as titles and probes, share its id, but they hold no turn and are smaller than its first
    request.
    """
    answered = [line for line in lines if line.request.answered] or lines
    going_on = [line for line in answered if line.request.holds_turns]
    return going_on[-1] if going_on else max(answered, key=lambda line: line.request.bytes_given)


def _age(seconds: float) -> str:
    return next(phrases.count(int(seconds // length), unit) for length, unit in _UNITS if seconds >= length)
