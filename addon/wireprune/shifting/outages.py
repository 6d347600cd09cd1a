"""What follows when a model fails: who is tried next, and for how long the model is left alone."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from wireprune.model.history import Author
from wireprune.model.shifts import OUTAGES, Cause
from wireprune.shifting.destinations import Destination
from wireprune.wire.errors import UpstreamError

_SHORT_WAIT_S = 10  # the agent would rather wait that out than lose its cache
_LONG_WAIT_S = 900  # a rate limit that lasts so long is a quota
COOLDOWN_S, _QUOTA_COOLDOWN_S, _MAX_COOLDOWN_S = 300, 3600, 86400
_WAIT_IN_BODY = re.compile(rb'"(?:retryDelay|resets_in_seconds)":\s*"?(\d+(?:\.\d+)?)')


class Failure(NamedTuple):
    cause: Cause
    wait: float | None = None  # in seconds, as the provider asks
    is_drop: bool = False  # the connection was made, and then lost

    @classmethod
    def of(cls, kind: str | None, body: bytes, headers: Mapping[str, str], now: float) -> "Failure":
        """`kind` is the catalogue's name for the error."""
        cause: Cause = next((outage for outage in OUTAGES if outage == kind), "failure")
        wait = _wait(body, headers, now)
        return cls("quota" if cause == "rate" and wait and wait >= _LONG_WAIT_S else cause, wait)

    @property
    def is_brief(self) -> bool:
        return self.cause in ("rate", "overload") and self.wait is not None and self.wait < _SHORT_WAIT_S

    @property
    def cooldown(self) -> float:
        """A short wait that has proved too short is no guide."""
        if self.wait is not None and self.wait >= _SHORT_WAIT_S:
            return min(self.wait, _MAX_COOLDOWN_S)
        return _QUOTA_COOLDOWN_S if self.cause == "quota" else COOLDOWN_S


@dataclass(slots=True)
class Attempts:
    """One request's way through its targets, each of which is tried once."""

    conversation: int | None
    waited: set[Author] = field(default_factory=set)
    failed: set[Author] = field(default_factory=set)
    first_error: UpstreamError | None = None
    next: tuple[str, Cause] | None = None
    owes_asked_a_try: bool = False  # its error reached the agent, so it was an earlier request that it failed

    def forgives(self, author: Author, failure: Failure) -> bool:
        """What is likely to pass at once goes to the agent the first time."""
        if author in self.waited or not (failure.is_drop or (failure.is_brief and not self.failed)):
            return False
        self.waited.add(author)
        return True

    def note(self, failed: Destination, failure: Failure, refusal: UpstreamError | None) -> None:
        """An error that only the agent can mend, by compacting or logging in, must not hide behind a target's."""
        self.failed.add(failed.author)
        if not failed.name:
            self.owes_asked_a_try = not (refusal and refusal.original)
        is_for_the_agent = not failed.name and failure.cause in ("context", "failure")
        if refusal and refusal.original and (is_for_the_agent or not self.first_error):
            self.first_error = refusal


def concerns_all(failure: Failure, refusal: UpstreamError | None) -> bool:
    """False if it says more about this conversation than about the model."""
    return failure.cause != "context" and not (refusal and (refusal.is_invalid or refusal.failure == "policy"))


def _wait(body: bytes, headers: Mapping[str, str], now: float) -> float | None:
    named = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(named)) if math.isfinite(float(named)) else None
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(named).timestamp() - now)
    found = _WAIT_IN_BODY.search(body)
    return float(found[1]) if found else None
