"""What must hold when a reply was translated, judged by reading the target's own bytes as a native agent would."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import compress

from tests.simulated.dialects import DIALECTS
from tests.simulated.streams import Interrupted, read_events

_MINTED = re.compile("[A-Za-z0-9]{22,40}")
_FILLER = "Thinking."  # the double's reasoning where a script gives none, which every such turn shares


def native_turn(attempt):
    """None if the reply was cut."""
    return _read(attempt.entry.dialect, tuple(attempt.answer.headers.items()), attempt.answer.body)


@lru_cache(64)
def _read(dialect, headers, body):
    with suppress(Interrupted):
        return DIALECTS[dialect].read(read_events(dict(headers), body))
    return None


def has_reasoning(attempt):
    return bool((turn := native_turn(attempt)) and turn.thought)


def sealed_reasoning(answered):
    return reasoning_of(answered.by) if answered.request.is_translated(answered.by) else []


def reasoning_of(attempt):
    thought = (turn := native_turn(attempt)) and turn.thought
    return [mark for mark in (thought.text, thought.signature) if mark and mark != _FILLER] if thought else []


def faults_in_reply(attempt, turn, received, *, is_cut):
    """`turn` is what the agent made of the bytes that it `received`."""
    say = attempt.say
    for mark in ("Weighing", *reasoning_of(attempt)):  # a stream splits a thought, but not its first word
        if mark.encode() in received:
            yield f"the target's reasoning reached the agent: {mark}"
    if not turn:
        if not (is_cut or attempt.answer.cut):
            yield "the agent can't read a whole reply"
        return
    if turn.thought:
        yield f"the agent got reasoning: {turn.thought}"
    if not all(_MINTED.fullmatch(call.id or "") for call in turn.calls):
        yield f"the agent got ids that were not minted: {[call.id for call in turn.calls]}"
    got, said = [(call.name, call.args) for call in turn.calls], list(say.calls)
    if (turn.text, got) != (say.text, said):
        yield f"the agent got {turn.text!r} and {got}, for {say.text!r} and {said}"


def missing_from(later, attempt, is_echoed):
    """The reasoning and real ids of an attempt's reply that a later request to its author lacks.

    `is_echoed` says of each call whether the agent still has it under its minted id.
    """
    turn = native_turn(attempt)
    ids = [call.id for call in compress(turn.calls, is_echoed) if call.id] if turn else []
    marks = reasoning_of(attempt)
    if attempt.entry.dialect == "gemini":  # its thought is only a summary, and the signature holds the reasoning
        marks = marks[-1:]
    return [mark for mark in (*marks, *ids) if mark.encode() not in later.entry.raw]


def tells_the_error(attempt, received):
    """Whether the agent got an error that names the target, if that attempt failed."""
    return attempt.has_failed and b'"error"' in received and attempt.entry.model.encode() in received


def only_extends_last_text(earlier, later):
    """Then the prompt still begins with the earlier one's tokens, though the double caches whole blocks alone."""
    *settled, last = earlier.blocks
    if earlier._replace(blocks=settled).first_change_in(later) or len(later.blocks) <= len(settled):
        return False
    now = later.blocks[len(settled)]
    return last[:2] == now[:2] == ("user", "text") and now.value.startswith(last.value)
