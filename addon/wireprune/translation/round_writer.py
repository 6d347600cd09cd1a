"""Writes a history for a target, one round at a time.

A round's entries depend only on that round and those before it, so the target's prefix only grows.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from copy import copy

from wireprune.catalog import models
from wireprune.model.sealed import minted_in
from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation import stand_ins
from wireprune.translation.codecs.base import Codec
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import (
    Call,
    Heard,
    Media,
    Message,
    Omitted,
    Part,
    Reasoning,
    Result,
    Said,
    Text,
    without_reasoning,
)
from wireprune.translation.rounds import Round
from wireprune.translation.tools import Toolbox

_LONGEST_ID = 40  # OpenAI's limit on a call's id, which gateways may apply to any model
_ID_LENGTH = 9  # Mistral takes no other length, and every other host takes this one


class RoundWriter:
    """Holds all that earlier rounds mean for later ones, so a copy can go on from any round."""

    def __init__(self, codec: Codec, profile: Profile, toolbox: Toolbox) -> None:
        self._codec, self._profile, self.toolbox = codec, profile, toolbox
        self.system: tuple[str, ...] = ()  # from messages before the user's first
        self.effort = ""  # the last that a message has set
        self.left_out: frozenset[str] = frozenset()
        self.has_reasoning = self.is_in_foreign_loop = False
        self._calls = 0
        self._is_in_loop = False

    def copy(self) -> "RoundWriter":
        twin = copy(self)
        twin.toolbox = self.toolbox.copy()
        return twin

    def write(self, round_: Round, *, keeps_reasoning: bool) -> list[Json]:
        codec, profile = self._codec, self._profile
        said, calls = self._said(round_, keeps_reasoning)
        results, others = self._heard(round_, calls)
        has_reasoning = any(isinstance(part, Reasoning) or part.native for part in said)
        self.has_reasoning |= has_reasoning
        self.is_in_foreign_loop = bool(calls) and (self.is_in_foreign_loop if self._is_in_loop else not has_reasoning)
        self._is_in_loop = bool(calls)

        entries = codec.write_said(said, profile) if said else []
        if profile.strict_order or not profile.dialect.results_hold_media:
            results, attachments = _without_media(results)
            others = attachments + others
        if profile.strict_order and results and others:  # no user's message may follow a result
            entries += codec.write_heard(results, profile) + codec.write_said([stand_ins.BRIDGE], profile)
            results = []
        heard: list[Heard] = [*results, *others]
        return entries + codec.write_heard(heard or [stand_ins.BRIDGE], profile)

    def _said(self, round_: Round, keeps_reasoning: bool) -> tuple[list[Said], list[tuple[Call, Call]]]:
        """The assistant's parts, restored from sealed turns. Also each call as a pair: the agent's, the target's."""
        given = [part for message in round_.said for part in message.parts]
        echoed = {minted_in(call.id): call for call in reversed(round_.calls)}
        pairs: list[tuple[Call, Call]] = []
        parts: list[Said] = []
        for turn in round_.own:
            minted = iter(turn.minted)
            for part in turn.parts:
                if not isinstance(part, Call):
                    parts.append(part)
                elif call := echoed.pop(next(minted, "none"), None):
                    pairs.append((call, self._own_call(part, call)))
                    parts.append(pairs[-1][1])
        if _text_without_spaces(parts) != _text_without_spaces(given):  # the agent edited the text, so use the agent's
            parts = [part for part in parts if not isinstance(part, Text)]
            at = next((place for place, part in enumerate(parts) if isinstance(part, Call)), len(parts))
            parts[at:at] = [part for part in given if isinstance(part, Text) and part.text.strip()]
        for call in round_.calls:
            if not any(call is own for own, _ in pairs):
                foreign = self.toolbox.for_target(call)
                pairs.append((call, foreign._replace(id=self._new_id(foreign.name))))
                parts.append(pairs[-1][1])
        while parts and isinstance(parts[-1], Reasoning):  # targets refuse reasoning that nothing follows
            parts.pop()
        return parts if keeps_reasoning else without_reasoning(parts), pairs

    def _own_call(self, own: Call, echoed: Call) -> Call:
        """The call as the target wrote it, but with the agent's arguments if the agent has edited them."""
        current = self.toolbox.for_target(echoed)
        if current.arguments != own.arguments:
            own = own._replace(arguments=current.arguments, raw_arguments="")
        return own._replace(id=own.id or self._new_id(own.name))

    def _new_id(self, name: str) -> str:
        self._calls += 1
        if not self._codec.needs_call_ids:
            return ""
        named = f"functions.{name}:{9000 + self._calls}"  # above the numbers that the model gives its own
        if models.call_ids(self._profile.author) == "named" and len(named) <= _LONGEST_ID:
            return named
        return hashlib.sha256(b"%d" % self._calls).hexdigest()[:_ID_LENGTH]

    def _heard(self, round_: Round, calls: list[tuple[Call, Call]]) -> tuple[list[Result], list[Text | Media]]:
        """One result for each call, in the calls' order, and then the rest of the user's side."""
        others: list[Text | Media] = [*self._notes_for(round_.said)]
        waiting, answers = list(range(len(calls))), dict[int, Result]()
        for message in round_.heard:
            self._apply_settings(message)
            if message.role == "assistant":
                others += self._notes_for([message])
                continue
            if message.role == "system":
                content = list(self._accepted(message.parts))
                texts = [part.text for part in content if isinstance(part, Text)]
                others += [part for part in content if isinstance(part, Media)]
                if not round_.said and not others:
                    self.system += tuple(texts)
                elif texts:
                    others.append(stand_ins.system_message(texts))
                continue
            for part in message.parts:
                if not isinstance(part, Result):
                    others += self._accepted([part])
                elif (place := _call_of(part, calls, waiting)) is not None:
                    waiting.remove(place)
                    answers[place] = part
                else:
                    others += self._accepted([stand_ins.STRAY_RESULT, *part.content])
        ordered = (answers.get(place) or Result("", [stand_ins.NO_RESULT]) for place in range(len(calls)))
        results = [
            Result(call.id, list(self._accepted(result.content)), call.name, result.failed)
            for (_, call), result in zip(calls, ordered, strict=True)
        ]
        return results, others

    def _apply_settings(self, message: Message) -> None:
        if message.unloads:
            self.toolbox.unload(message.unloads)
        if message.loads:
            self.toolbox.load(message.loads)
        self.effort = message.effort or self.effort
        self.left_out = self.left_out.union(message.left_out)

    def _accepted(self, parts: Iterable[Part]) -> Iterator[Text | Media]:
        """The content as the target can take it. Blank text goes, since Claude refuses it."""
        for part in parts:
            if isinstance(part, Text):
                yield from [part] if part.text.strip() else []
            elif isinstance(part, Call):  # in a message that is not the assistant's
                yield Text(f"{part.name}: {jsonio.dumps(part.arguments).decode()}")
            elif isinstance(part, Media) and (accepted := stand_ins.accepted(part, self._profile.dialect)):
                yield accepted
            elif isinstance(part, Media | Omitted):
                yield self._note_for(part)

    def _notes_for(self, replies: Iterable[Message]) -> list[Text]:
        """For the assistant's own media. They go on the user's side, since no text is added to the assistant's."""
        parts = (part for message in replies for part in message.parts)
        return [self._note_for(part) for part in parts if isinstance(part, Media | Omitted)]

    def _note_for(self, part: Media | Omitted) -> Text:
        self.left_out |= {stand_ins.described(part)}
        return stand_ins.note_for(part)


def _without_media(results: list[Result]) -> tuple[list[Result], list[Text | Media]]:
    """The results with only their text, and the media under labels that say whose they are."""
    bare: list[Result] = []
    attachments: list[Text | Media] = []
    for number, result in enumerate(results, 1):
        if media := result.media:
            attachments += [stand_ins.attachment_label(result, number), *media]
        text = Text(result.text) if result.text else stand_ins.ATTACHED_BELOW
        bare.append(result._replace(content=[text]) if media else result)
    return bare, attachments


def _call_of(result: Result, calls: Sequence[tuple[Call, Call]], waiting: Sequence[int]) -> int | None:
    """The place of the call that a result answers: by id, or by name and order if either lacks an id."""
    given = [(place, calls[place][0]) for place in waiting]
    by_id = (place for place, call in given if call.id and call.id == result.id)
    by_name = (place for place, call in given if not (call.id and result.id) and result.name in ("", call.name))
    return next(by_id, next(by_name, None))


def _text_without_spaces(parts: Iterable[Part | Said]) -> str:
    return "".join("".join(part.text.split()) for part in parts if isinstance(part, Text))
