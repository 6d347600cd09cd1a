"""Groups a history into rounds. A round is what the assistant said, and then all that it heard in answer."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from wireprune.translation.prompt import Call, Media, Message, Omitted, Part, Text
from wireprune.translation.sealing import OwnTurn


@dataclass(slots=True)
class Round:
    offset: int  # of its first entry in the pruned body
    said: list[Message] = field(default_factory=list)
    heard: list[Message] = field(default_factory=list)
    own: list[OwnTurn] = field(default_factory=list)  # the sealed turns that its calls open

    @property
    def calls(self) -> list[Call]:
        return [part for message in self.said for part in message.parts if isinstance(part, Call)]


def rounds_of(messages: Iterable[tuple[int, Message]], offset: int) -> list[Round]:
    """The first round holds what precedes any reply. A reply with neither text nor a call starts no round."""
    rounds = [Round(offset)]
    for at, message in messages:
        if message.role != "assistant":
            rounds[-1].heard.append(message)
        elif not any(map(_is_sent_on, message.parts)):
            if any(isinstance(part, Media | Omitted) for part in message.parts):  # it gets a note
                is_in_reply = rounds[-1].said and not rounds[-1].heard
                (rounds[-1].said if is_in_reply else rounds[-1].heard).append(message)
        elif rounds[-1].heard or not rounds[-1].said:
            rounds.append(Round(at, [message]))
        else:
            rounds[-1].said.append(message)
    return rounds


def _is_sent_on(part: Part) -> bool:
    return isinstance(part, Call) or (isinstance(part, Text) and bool(part.text.strip()))
