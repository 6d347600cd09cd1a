"""Providers' wordings for a refused history, and the remedies that each calls for."""

from typing import Literal, Self

from pydantic import model_validator

from wireprune.catalog.tables import AnyCase, Row, rows

type RemedyName = Literal[
    "unbind_thinking",
    "unbind_all_thinking",
    "narrate_unrecorded",
    "narrate_adopted",
    "narrate_blank",
    "narrate_unsigned",
    "remove_reasoning",
    "fill_reasoning",
    "clear_reasoning",
    "order_strictly",
    "lose_compaction",
]


class KnownRefusal(Row):
    wordings: tuple[AnyCase, ...]
    remedies: tuple[RemedyName, ...]
    even_when_off: bool = False
    sample: str

    def matches(self, message: str) -> bool:
        return any(wording.search(message) for wording in self.wordings)

    @model_validator(mode="after")
    def _matches_its_sample(self) -> Self:
        if not self.matches(self.sample):
            raise ValueError("no wording matches the sample")
        return self


REFUSALS = rows("refusals.toml", "refusal", KnownRefusal)


def known_refusal(message: str) -> KnownRefusal | None:
    return next((refusal for refusal in REFUSALS if refusal.matches(message)), None)
