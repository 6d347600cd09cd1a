"""What the first replies after a switch did, by model and style."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from wireprune.model.handoffs import Deed, advice_on_frames
from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest
from wireprune.support.jsonio import Json

_KEYS = {
    Deed.REAL_CALL: "real_calls",
    Deed.TEXT_ANSWER: "text_answers",
    Deed.FRAME: "frames",
    Deed.CALL_AS_TEXT: "calls_as_text",
    Deed.REPEATED_CALL: "repeated_calls",
}


@dataclass(slots=True)
class Tally:
    target: Author
    style: str
    switches: int = 0
    replies: int = 0
    deeds: Counter[Deed] = field(default_factory=Counter)

    @property
    def advice(self) -> str:
        return advice_on_frames(self.target.model, self.style) if self.deeds[Deed.FRAME] else ""

    def as_json(self) -> Json:
        counts = {"switches": self.switches, "replies": self.replies} | {_KEYS[d]: self.deeds[d] for d in Deed}
        return {**self.target._asdict(), "style": self.style, **counts}


def tallies(requests: Iterable[LoggedRequest]) -> list[Tally]:
    found: dict[tuple[Author, str], Tally] = {}
    for request in requests:
        if conduct := request.conduct:
            tally = found.setdefault((request.target, conduct.style), Tally(request.target, conduct.style))
            tally.switches += conduct.place == 1
            tally.replies += 1
            tally.deeds.update(conduct.deeds)
    return [found[key] for key in sorted(found)]
