"""How providers word a refused history, with the repairs that suit it."""

import re
from collections.abc import Callable
from typing import Literal, Self

from pydantic import model_validator

from wireprune.catalog.tables import AnyCase, Row, rows

INVALID = (400, 404, 415, 422)

type StepName = Literal[
    "order_strictly",
    "fill_reasoning",
    "fill_own_reasoning",
    "clear_reasoning",
    "other_style",
    "unanswered_as_sent",
    "all_as_sent",
    "narrate_unrecorded",
    "narrate_adopted",
    "narrate_unsigned",
    "narrate_bare_calls",
    "narrate_server_calls",
    "drop_new_media",
    "drop_media",
    "unbind_thinking",
    "remove_reasoning",
    "note_ciphertext",
    "lose_compaction",
    "unsign_named",
    "note_named_ciphertext",
    "lose_named_compaction",
    "repair_turns",
    "drop_bad_images",
    "leave_trimmed",
]
type ErrorKind = Literal[
    "invalid",  # the provider won't take this request, and might take another view of it
    "quota",
    "context",
    "policy",
    "overload",
    "rate",
    "authentication",
    "missing",  # the model, or the history that a delta goes on from
    "server",
    "network",
    "stall",
    "empty",  # a success that holds no reply
    "other",
]
type IsEcho = Callable[[re.Match[str]], bool]


class Worded(Row):
    wordings: tuple[AnyCase, ...]
    statuses: tuple[int, ...] = ()

    def is_said_in(self, message: str, is_echo: IsEcho) -> bool:
        return any(not is_echo(match) for wording in self.wordings for match in wording.finditer(message))


class ErrorRule(Worded):
    steps: tuple[StepName, ...]
    even_when_off: bool = False
    may_be_flaw: bool = False
    sample: str

    @model_validator(mode="after")
    def _matches_its_sample(self) -> Self:
        if not self.is_said_in(self.sample, lambda _: False):
            raise ValueError("no wording matches the sample")
        return self


class _InStream(Row):
    codes: AnyCase


class _History(Row):
    item: AnyCase
    words: AnyCase


(HISTORY,) = rows("errors.toml", "history", _History)
(_IN_STREAM,) = rows("errors.toml", "invalid_in_stream", _InStream)
REFUSALS = rows("errors.toml", "refusal", ErrorRule)


def known_refusal(status: int, message: str, is_echo: IsEcho) -> ErrorRule | None:
    """The status is 0 for an error within a stream."""
    admitted = (row for row in REFUSALS if status in (0, *INVALID, *row.statuses))
    return next((row for row in admitted if row.is_said_in(message, is_echo)), None)


def says_invalid(codes: frozenset[str]) -> bool:
    """For an error within a stream, which has no status."""
    return any(map(_IN_STREAM.codes.search, codes))
