"""The kinds of failure that no other view of the history can mend, and how providers write each."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field

from wireprune.catalog.errors import ErrorKind, IsEcho, Worded
from wireprune.catalog.tables import AnyCase, Row, rows


class KindRule(Worded):
    kind: ErrorKind
    codes: frozenset[str] = frozenset()
    headers: dict[str, str] = Field(default_factory=dict)
    needs_both: bool = False
    broad_codes: frozenset[str] = frozenset()
    never_with: frozenset[ErrorKind] = frozenset()
    min_wait: float = 0
    samples: tuple[str, ...]


class StopRule(Row):
    kind: ErrorKind
    reasons: frozenset[str]
    only_if_empty: bool = False


class _Silence(Row):
    long_efforts: tuple[str, ...]
    long_budget: int
    streams_thoughts: AnyCase
    may_end_empty: AnyCase


class Signs(NamedTuple):
    """What an error shows."""

    status: int  # 0 if it has none
    codes: frozenset[str]
    headers: Mapping[str, str]
    message: str
    wait: float | None


FAILURES = rows("failures.toml", "failure", KindRule)
STOPS = rows("failures.toml", "stop", StopRule)
(SILENCE,) = rows("failures.toml", "silence", _Silence)


def failure_kind(signs: Signs, is_echo: IsEcho) -> ErrorKind | None:
    """By code, then header, then wording, then status."""
    status, codes, headers, message, wait = signs
    broad = [row for row in FAILURES if status in row.statuses or codes & row.broad_codes]
    broad_kinds = {row.kind for row in broad}

    def is_worded(row: KindRule) -> bool:
        means_another = row.never_with & broad_kinds or (wait is not None and wait < row.min_wait)
        return not means_another and row.is_said_in(message, is_echo)

    coded = [row for row in FAILURES if codes & row.codes]
    steps = (
        (row for row in coded if row.needs_both and is_worded(row)),
        (row for row in coded if not row.needs_both),
        (row for row in FAILURES if "rate" in broad_kinds and row.headers.items() & headers.items()),
        (row for row in FAILURES if not row.needs_both and is_worded(row)),
        broad,
    )
    return next((row.kind for step in steps for row in step), None)


def stop_kind(reason: str, *, is_empty: bool) -> ErrorKind | None:
    """For a reply that ended in good order."""
    word = reason.lower().partition(":")[0]  # Gemini's Chat endpoint adds its own reason after a colon
    named = (row for row in STOPS if word in row.reasons)
    return next((row.kind for row in named if is_empty or not row.only_if_empty), None)
