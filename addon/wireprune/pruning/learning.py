"""Builds the commit for a reply: the reply as a turn, and the view that it answered. It does no I/O."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from wireprune.model import fingerprints
from wireprune.model.commits import Answered, Commit, NewTurn, Pin
from wireprune.model.decisions import Foreign
from wireprune.model.fingerprints import Fingerprint, Prompting
from wireprune.model.handoffs import HandoffCounts
from wireprune.model.history import Author, Part
from wireprune.model.plans import PlannedTurn
from wireprune.model.requests import LoggedRequest, SideUsage, Usage
from wireprune.model.turns import Origin, Turn
from wireprune.pruning.guessing import new_guess
from wireprune.pruning.prepared import Prepared


class ReplySoFar(NamedTuple):
    id: str
    parts: list[Part]
    origin: Origin


class Ending(NamedTuple):
    status: int
    usage: Usage | None
    side_usage: tuple[SideUsage, ...]
    handoff_counts: HandoffCounts | None
    imitates: bool


def learn(prepared: Prepared, answered: Answered | None, reply: NewTurn | None, ending: Ending | None) -> Commit:
    last, parsed = prepared.attribution.last_stored, prepared.parsed
    return Commit(
        target=prepared.target,
        session=parsed.session,
        inherited=last.conversation if last else parsed.incoming.conversation,
        answered=answered,
        reply=reply,
        request=_logged(prepared, ending) if ending else None,
        recalled=tuple(path.name for path in prepared.view.recalled) if ending else (),
        imitates=bool(ending and ending.imitates),
    )


def answered_view(prepared: Prepared) -> Answered:
    """A view that pins stores each unrecorded turn too, as yet with no author."""
    turns = dict(_history(prepared, prepared.pins))
    places = {turn: place for place, turn in enumerate(turns)}
    pins, guess, repair = [], None, prepared.applied
    for turn, sent in zip(prepared.lasting.turns, prepared.plan.turns, strict=True) if prepared.pins else ():
        claims = _claims(turn) and _claims(sent)  # a turn that a guess narrates may well be another model's
        if turn.pieces[0] in places and (not turn.is_own_pin or turn.decision != turn.pinned or claims):
            pins.append(Pin(places[turn.pieces[0]], turn.decision, turn.is_own_pin, claims, _moved_names(turn)))
    if repair.is_guess and prepared.pins:
        guess = new_guess(prepared.plans, repair, prepared.plan, prepared.lasting, prepared.policy, places)
    after, is_one_off = prepared.attribution.after, prepared.view.one_off
    return Answered(
        after=after.id if after else None,
        turns=tuple(turns.values()),
        pins=tuple(pins),
        trace=None if is_one_off or prepared.parsed.fields.is_delta else prepared.tracing.trace,
        outdated_trace=prepared.tracing.compared_with,
        one_off=is_one_off,
        is_on_branch=prepared.is_on_branch,
        ciphertext=_ciphertext(prepared),
        binds_thinking=prepared.policy.binds_thinking,
        guess=guess,
        flaws=prepared.lasting.flaws - prepared.plans.unrepaired.flaws if prepared.pins else frozenset(),
        drops_earlier_reasoning=prepared.drops_earlier_reasoning,
    )


def _ciphertext(prepared: Prepared) -> tuple[tuple[int, bool], ...]:
    plans, unreadable = prepared.plans, prepared.lasting.unreadable
    changed = (unreadable ^ plans.unrepaired.unreadable) | plans.old_ciphertext
    return tuple((key, key in unreadable) for key in changed) if prepared.pins else ()


def _moved_names(turn: PlannedTurn) -> tuple[Author, ...]:
    return turn.sharers if turn.decision != turn.pinned else ()


def _claims(turn: PlannedTurn) -> bool:
    return not turn.author and not isinstance(turn.decision, Foreign)


def _history(prepared: Prepared, adopts: bool) -> Iterator[tuple[Turn, int | NewTurn]]:
    after = prepared.attribution.after
    previous = after.fingerprint if after else None
    for turn in prepared.attribution.turns:
        if turn.stored:
            yield turn, turn.stored.id
        elif adopts:
            # A short id in a history may be the agent's hash of one that repeats.
            keys = frozenset(key for part in turn.parts for key in fingerprints.sure_keys(part, short_ids=False))
            opening = 0 if previous else fingerprints.opening_key(prepared.parsed.history.rounds[0].heard)
            hints = fingerprints.hints(turn.fingerprint, turn.prompting, previous, prepared.parsed.session, opening)
            if previous and previous.calls and not (turn.fingerprint.calls or turn.fingerprint.signed):
                hints = hints._replace(filler_after=fingerprints.filler_key(previous))
            yield turn, NewTurn(Origin.HISTORY, turn.fingerprint, turn.prompting, keys, hints)
        previous = turn.fingerprint


def reply_turn(
    reply: ReplySoFar, prompting: Prompting, previous: Fingerprint | None, session: str, opening: int = 0
) -> NewTurn:
    """`opening` is a first turn's `opening_key`."""
    said = fingerprints.fingerprint_of(reply.parts, fingerprints.squeeze(reply.parts))
    keys = frozenset(key for part in reply.parts for key in fingerprints.sure_keys(part))
    hints = None
    if said.calls or said.length or reply.origin is not Origin.UNFINISHED_REPLY:  # thinking alone says nothing yet
        hints = fingerprints.hints(said, prompting, previous, session, opening)
    return NewTurn(reply.origin, said, prompting, keys, hints, reply.id, frozenset(fingerprints.item_keys(reply.parts)))


def _logged(prepared: Prepared, ending: Ending) -> LoggedRequest:
    return LoggedRequest(
        time=time.time() - prepared.parsed.incoming.age,
        target=prepared.target,
        status=ending.status,
        switched=bool(prepared.switched_from),
        bytes_given=len(prepared.given),
        bytes_sent=len(prepared.sent),
        counts=prepared.view.counts,
        move=prepared.tracing.move,
        usage=ending.usage,
        side_usage=ending.side_usage,
        handoff_counts=ending.handoff_counts,
        repair_steps=prepared.repair_steps if 200 <= ending.status < 300 else "",
        holds_turns=bool(prepared.attribution.turns) or prepared.parsed.fields.is_delta,
    )
