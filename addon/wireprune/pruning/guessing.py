"""Plans a history twice while a guess is in force: with the guessed repair, and without it.

A guess is a repair that worked after an error which wireprune doesn't understand (see `model/guesses.py`). It may have
been needless, so from time to time the unrepaired view is tried first.

- Pins always record the unrepaired plan, so a guess can end at any request and leave nothing behind.
- The unrepaired view is due on the 1st, 2nd, 4th, 8th... request after the guess, and when the cache is cold.
- Claude's thinking is bound to the view that it answered, so what it wrote under the guess goes with the guess.
- Release 0.2.0 stored its guesses as pins. Those are planned afresh, and the next answer stores the two plans apart.
"""

import time
from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

from wireprune.catalog.models import is_known_to_bind_thinking
from wireprune.model.decisions import Decision, Unsigned
from wireprune.model.fingerprints import ciphertext_key
from wireprune.model.guesses import GuessState, NewGuess, StoredGuess
from wireprune.model.history import parts_of
from wireprune.model.plans import BranchPin, Pins, Plan, PlannedTurn
from wireprune.model.turns import Attribution, Turn
from wireprune.pruning.checkpoints import CheckpointMismatch
from wireprune.pruning.planning.planner import plan
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.planning.sharing import on_branch
from wireprune.pruning.planning.stretches import open_loop_of
from wireprune.store import guesses
from wireprune.store.session_map import SessionMap

_SHORT_CACHE_S, _LONG_CACHE_S = 300, 3600


class HeldGuess(NamedTuple):
    state: GuessState
    carried: Mapping[int, Decision]  # the decisions already stored with earlier replies, by turn
    plan: Plan
    can_be_tested: bool  # this request may try the unrepaired view
    is_due: bool  # the unrepaired view goes first


class Plans(NamedTuple):
    unrepaired: Plan
    guess: HeldGuess | None = None
    holds_old_guess: bool = False  # one that 0.2.0 stored as pins; no checkpoint may skip its turns
    old_ciphertext: frozenset[int] = frozenset()  # keys that 0.2.0 guessed unreadable; the next answer clears them

    @property
    def first(self) -> Repair:
        """The view that the request's first attempt has."""
        return Repair(on_guess=bool(self.guess and not self.guess.is_due))

    def base_of(self, repair: Repair) -> Plan:
        if self.guess and repair.confirms_guess:  # with the unrepaired plan's pins, which are the ones to replace
            pairs = zip(self.unrepaired.turns, self.guess.plan.turns, strict=True)
            return self.guess.plan._replace(turns=tuple(turn.given(guessed.decision) for turn, guessed in pairs))
        return self.guess.plan if self.guess and repair.on_guess else self.unrepaired

    def repaired(self, repair: Repair, policy: Policy) -> tuple[Plan, Plan]:
        """The plan to send, and the plan that an answer pins."""
        known = repair.apply(repair.known, self.base_of(repair), policy)
        return repair.apply(repair.guessed, known, policy), self.unrepaired if repair.on_guess else known


def plan_both(
    attribution: Attribution, policy: Policy, branch: list[BranchPin], session_map: SessionMap, *, is_partial: bool
) -> Plans:
    """Raises CheckpointMismatch if there is a guess and a checkpoint has skipped turns, since it may cover any."""
    parsed, turns = policy.parsed, attribution.turns
    stored = session_map.pins(attribution.stored_ids)
    pins = on_branch(stored.pins, branch, policy)
    refused = session_map.unreadable(parsed.target, parsed.ciphertext_keys())
    replies = _replies_under_guess(attribution, policy)
    discarded = _discarded_under_guess(attribution, policy, session_map)
    old_turns = {turn for turn, name in stored.old_guesses if name == policy.target} - {pin.turn for pin in branch}
    old_keys = frozenset(key for key, is_old_guess in refused.items() if is_old_guess)
    has_old = bool(old_turns or old_keys)
    if is_partial and (replies or discarded or has_old):
        raise CheckpointMismatch

    pinned = plan(parsed, turns, pins, frozenset(refused), policy)
    if policy.settings.mode == "off":
        return Plans(pinned, holds_old_guess=has_old)
    if last := attribution.last_stored:
        flaws = frozenset(key for name, key in session_map.flaws(last.conversation) if policy.is_own(name))
        pinned = pinned._replace(flaws=flaws) if flaws else pinned
    carried = guesses.read(session_map.database, replies)
    if guess := guesses.read(session_map.database, [*replies, discarded]) if discarded else carried:
        unseen = () if discarded else _from_reply_on(replies[-1], attribution)
        guessed = plan(
            parsed, turns, _pins_under(guess, _without_own_pins(pins, unseen, policy), policy), frozenset(), policy
        )
        guessed = guessed._replace(
            unreadable=guess.state.unreadable & parsed.ciphertext_keys(), flaws=guess.state.flaws
        )
        # Only the latest reply's thinking is still unpinned: each answer has pinned that of the one before.
        unrepaired = _without_thinking(pinned, policy, lambda turn: not turn.pinned and _id_of(turn) in replies)
        return Plans(unrepaired, _held(guess.state, carried, guessed, unrepaired, policy), has_old)
    if has_old and _has_answered_since(old_turns, old_keys, policy, turns):
        afresh = plan(parsed, turns, _without_own_pins(pins, old_turns, policy), pinned.unreadable - old_keys, policy)
        unrepaired = _replacing_old_pins(pinned, afresh._replace(flaws=pinned.flaws), old_turns, policy)
        state = GuessState(requests=1, next_test=1, time=0, unreadable=pinned.unreadable, flaws=pinned.flaws)
        return Plans(unrepaired, _held(state, None, pinned, unrepaired, policy), has_old, old_keys)
    return Plans(pinned, holds_old_guess=has_old)


def new_guess(
    plans: Plans, repair: Repair, sent: Plan, lasting: Plan, policy: Policy, places: Mapping[Turn, int]
) -> NewGuess:
    """What to store with the reply to a guessed view. `places` has each turn's place in the commit."""
    held = plans.guess
    earlier = held.carried if held else {}
    decisions = tuple(
        (places[turn.pieces[0]], turn.decision)
        for turn, pinned in zip(sent.turns, lasting.turns, strict=True)
        if turn.pieces[0] in places and turn.decision != earlier.get(_id_of(turn), pinned.decision)
    )
    requests, next_test, unreadable = 1, 1, sent.unreadable
    if held:  # a delta shows only some of the ciphertext
        unreadable |= held.state.unreadable - policy.parsed.ciphertext_keys()
    if held and not repair.steps:
        state = held.state
        requests = state.requests + 1
        next_test = 1 << state.requests.bit_length() if held.is_due else state.next_test
    return NewGuess(GuessState(requests, next_test, _arrival(policy), unreadable, sent.flaws), decisions)


def _id_of(turn: PlannedTurn) -> int:
    return turn.stored.id if turn.stored else 0


def _arrival(policy: Policy) -> float:
    return time.time() - policy.parsed.incoming.age


def _replies_under_guess(attribution: Attribution, policy: Policy) -> list[int]:
    """The target's latest replies, as far back as each was written under a guess. Oldest first."""
    stored = [attribution.after, *(turn.stored for turn in attribution.turns)]
    if not any(turn and turn.is_under_guess for turn in stored):
        return []
    own = (turn for turn in reversed(stored) if turn and policy.is_own_reply(turn))
    return [turn.id for turn in takewhile(lambda turn: turn.is_under_guess, own)][::-1]


def _without_own_pins(pins: Pins, turns: Collection[int], policy: Policy) -> Pins:
    """As if the target had never answered those turns, under any of its names."""
    return {
        turn: {name: pin for name, pin in by_target.items() if turn not in turns or not policy.is_own(name)}
        for turn, by_target in pins.items()
    }


def _discarded_under_guess(attribution: Attribution, policy: Policy, session_map: SessionMap) -> int | None:
    """The target's latest reply to this very history, if that was written under a guess."""
    last = attribution.last_stored
    replies = session_map.children(last.id) if last and last.led_to_guess else ()
    latest = next((reply for reply in replies if policy.is_own_reply(reply)), None)
    return latest.id if latest and latest.is_under_guess else None


def _from_reply_on(reply: int, attribution: Attribution) -> set[int]:
    """That reply and later turns: they are new to the guess, even if another branch has pinned them."""
    ids = attribution.stored_ids
    return set(ids[ids.index(reply) :] if reply in ids else ids)


def _pins_under(guess: StoredGuess, pins: Pins, policy: Policy) -> Pins:
    guessed = [BranchPin(turn, policy.target, decision) for turn, decision in guess.decisions.items()]
    return on_branch(pins, guessed, policy)


def _without_thinking(planned: Plan, policy: Policy, is_under_guess: Callable[[PlannedTurn], bool]) -> Plan:
    def loses_it(turn: PlannedTurn) -> bool:
        return turn.keeps_reasoning and is_under_guess(turn)

    if not is_known_to_bind_thinking(policy.target):  # any other model that binds it says so, in a known error
        return planned
    return planned._replace(turns=tuple(turn.given(Unsigned()) if loses_it(turn) else turn for turn in planned.turns))


def _held(
    state: GuessState, carried: StoredGuess | None, guessed: Plan, unrepaired: Plan, policy: Policy
) -> HeldGuess | None:
    """None if the guess makes no difference any more, as when the agent has compacted its turns away."""
    parsed = policy.parsed
    pairs = zip(guessed.turns, unrepaired.turns, strict=True)
    differs = guessed.unreadable != unrepaired.unreadable or any(a.decision != b.decision for a, b in pairs)
    differs |= guessed.flaws != unrepaired.flaws
    if not differs and not parsed.fields.is_delta:
        return None
    can_be_tested = not (
        parsed.fields.is_delta  # the server holds the guess's view
        or parsed.fields.repeats_body
        or parsed.incoming.route.endpoint.counts_tokens
        or _test_breaks_open_loop(guessed, unrepaired, policy)
    )
    is_due = state.requests >= state.next_test or _is_cache_cold(state, policy)
    return HeldGuess(state, carried.decisions if carried else {}, guessed, can_be_tested, can_be_tested and is_due)


def _test_breaks_open_loop(guessed: Plan, unrepaired: Plan, policy: Policy) -> bool:
    """With a thinking budget an open tool loop needs its thinking, so a test waits for a loop begun under the guess."""
    if not policy.parsed.fields.loop_needs_thinking:
        return False
    loop = open_loop_of(policy.parsed)

    def thinks(planned: Plan) -> bool:
        in_loop = (turn for turn in planned.turns if turn.pieces[-1].round in loop)
        return any(turn.keeps_reasoning for turn in in_loop)

    return thinks(guessed) and not thinks(unrepaired)


def _is_cache_cold(state: GuessState, policy: Policy) -> bool:
    markers = (policy.parsed.fields.automatic_marker, *(part.marker for part in parts_of(policy.parsed.entries)))
    is_long_lived = any(isinstance(marker, dict) and marker.get("ttl") == "1h" for marker in markers)
    return _arrival(policy) - state.time > (_LONG_CACHE_S if is_long_lived else _SHORT_CACHE_S)


def _has_answered_since(old_turns: set[int], old_keys: frozenset[int], policy: Policy, turns: tuple[Turn, ...]) -> bool:
    """Whether the history goes on past 0.2.0's repair. The very request that was repaired keeps its view."""
    repaired = {turn.round for turn in turns if turn.stored and turn.stored.id in old_turns}
    replied = {turn.round for turn in turns if policy.is_own_reply(turn.stored)} - repaired
    is_past = False
    for round_ in policy.parsed.history.rounds:
        if is_past and round_ in replied:
            return not policy.parsed.fields.is_delta
        is_past |= round_ in repaired or any(ciphertext_key(part) in old_keys for part in parts_of(round_.heard))
    return False


def _replacing_old_pins(pinned: Plan, afresh: Plan, old_turns: set[int], policy: Policy) -> Plan:
    """`afresh`, such that its answer replaces 0.2.0's pins, and without the thinking that was written under them."""
    turns, bound, has_moved = [], set(), False
    for old, new in zip(pinned.turns, afresh.turns, strict=True):
        is_old_guess = _id_of(old) in old_turns
        if has_moved and not is_old_guess:
            bound.add(_id_of(old))
        has_moved |= old.decision != new.decision
        turns.append(new._replace(is_own_pin=True, sharers=old.sharers) if is_old_guess else new)
    return _without_thinking(afresh._replace(turns=tuple(turns)), policy, lambda turn: _id_of(turn) in bound)
