"""What the checks yield, and the count of how often each could have failed."""

from collections import defaultdict
from typing import NamedTuple

NEVER_WORSE = "1 never worse"
WIRE_ONLY = "2 wire only"
NOTHING_CHANGED = "3 nothing foreign, nothing changed"
AUTHORSHIP = "4 authorship is recorded"
NO_CALL_AS_TEXT = "5 no call as text"
VIEW_GROWS = "6 a view only grows"
VALID = "7 valid in, valid out"
PRIVATE = "8 private"
NOTHING_LOST = "9 nothing is lost on a guess"
WAY_BACK = "10 a way back"
ARRIVES = "the old model's work arrives"
FALLS_BACK = "a fallback happens when it is due"
OWN_TURNS = "a translated target gets its own turns back"
GOES_ON = "a broken turn is repaired"
NO_ERROR = "no internal error"

LEAST_SHARE = 0.9


class Check(NamedTuple):
    promise: str
    subject: str = ""

    def __str__(self):
        return f"{self.promise} ({self.subject})" if self.subject else self.promise


class Finding(NamedTuple):
    """One check of one turn, or of a whole request. It is yielded whether or not the check passes."""

    check: Check
    fault: str | None = None
    excuse: str | None = None  # the documented limit under which a fault here would pass


class Broken(Exception):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Share(NamedTuple):
    """In requests."""

    check: Check
    applies: int
    could_fail: int  # a finding had no excuse
    unexcused: int  # none had one

    @property
    def is_enough(self):
        return self.could_fail > LEAST_SHARE * self.applies


def count(findings, counts):
    """Adds one request's findings. Raises Broken at a fault with no excuse."""
    excuses = defaultdict(set)
    for check, fault, excuse in findings:
        if fault and not excuse:
            raise Broken(check.promise, fault)
        if fault:
            counts["excused", f"{check.promise}: {excuse}"] += 1
        excuses[check].add(excuse or None)
    for check, given in excuses.items():
        counts["applies", check] += 1
        if None in given:
            counts["could fail", check] += 1
            counts["unexcused", check] += len(given) == 1
        else:
            counts["could not fail", f"{check}: {min(given)}"] += 1


def shares(counts):
    checks = sorted(check for heading, check in counts if heading == "applies")
    return [Share(check, *(counts[key, check] for key in ("applies", "could fail", "unexcused"))) for check in checks]
