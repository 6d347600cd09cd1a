"""One conversation at a glance. It runs at every prompt, so it looks up no price."""

import time
from collections.abc import Sequence

from wireprune.model.requests import LoggedRequest
from wireprune.model.shifts import Shift
from wireprune.reports import phrases, shifts
from wireprune.reports.summary import Conversation, Line, hit_rate
from wireprune.support.jsonio import Json
from wireprune.wire.tokens import tokens_sent

_IDLE_S = 600  # past this, show the request's age: the agent may have gone on without the proxy
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))


class Status:
    def __init__(self, name: str, requests: list[LoggedRequest], made: Sequence[Shift] = ()) -> None:
        self._conversation = Conversation(name, requests, prices=None)
        self._shift = shifts.in_force(made)
        self._latest = _latest_main_request(self._conversation.lines)

    def as_line(self) -> str:
        totals, latest = self._conversation.totals, self._latest
        hits = hit_rate([latest])
        idle = time.time() - self._conversation.last_used.timestamp()
        pieces = (
            latest.request.target.model,
            shifts.in_brief(self._shift) if self._shift else "",
            phrases.count(totals.switches, "switch", "switches") if totals.switches else "no switch yet",
            phrases.removal(latest.tokens_removed),
            f"{phrases.percent(hits)} cached" if hits is not None else "",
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
