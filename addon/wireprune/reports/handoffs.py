"""What the first replies after a switch did, by model and style."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from wireprune.model.handoffs import ReplyKind
from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest
from wireprune.support.jsonio import Json

_KEYS = {
    ReplyKind.REAL_CALL: "real_calls",
    ReplyKind.TEXT_ANSWER: "text_answers",
    ReplyKind.FRAME: "frames",
    ReplyKind.CALL_AS_TEXT: "calls_as_text",
    ReplyKind.REPEATED_CALL: "repeated_calls",
}


@dataclass(slots=True)
class Tally:
    target: Author
    style: str
    switches: int = 0
    replies: int = 0
    kinds: Counter[ReplyKind] = field(default_factory=Counter)

    def as_json(self) -> Json:
        kinds = {key: self.kinds[kind] for kind, key in _KEYS.items()}
        counts = {"switches": self.switches, "replies": self.replies, **kinds}
        return {**self.target._asdict(), "style": self.style, **counts}


def tallies(requests: Iterable[LoggedRequest]) -> list[Tally]:
    found: dict[tuple[Author, str], Tally] = {}
    for request in requests:
        if handoff := request.handoff_counts:
            tally = found.setdefault((request.target, handoff.style), Tally(request.target, handoff.style))
            tally.switches += handoff.place == 1
            tally.replies += 1
            tally.kinds.update(handoff.kinds)
    return [found[key] for key in sorted(found)]
