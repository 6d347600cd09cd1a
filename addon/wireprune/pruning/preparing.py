"""Turns a request into the view that is sent. It reads the session map and changes nothing."""

from contextlib import closing, suppress
from math import inf
from typing import NamedTuple

from wireprune.model.turns import Attribution
from wireprune.pruning.checkpoints import CheckpointCache, CheckpointMismatch, Resumption
from wireprune.pruning.flaws import repair_flaws
from wireprune.pruning.guessing import Plans, plan_both
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repairs import Repair
from wireprune.pruning.planning.sharing import other_names
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.recognition import attribute
from wireprune.pruning.recognition.twins import with_own_twin
from wireprune.pruning.rendering.renderer import render
from wireprune.pruning.sizing import sized
from wireprune.pruning.tracing import trace
from wireprune.settings import Settings
from wireprune.store import imitators
from wireprune.store.database import Database
from wireprune.store.session_map import SessionMap
from wireprune.store.store import Store
from wireprune.wire.parsing import Incoming, Parsed, parse, splice


class PruneOptions(NamedTuple):
    """What a request is prepared under."""

    settings: Settings
    narration: int
    repair: Repair | None = None


class TooLong(Exception):
    """So much of the request is new that reading it here would hold up every stream."""

    def __init__(
        self, incoming: Incoming, options: PruneOptions, resumed: Resumption, mismatch: Resumption | None
    ) -> None:
        self._incoming, self._options, self._resumed, self._mismatch = incoming, options, resumed, mismatch

    def prepare_apart(self) -> Prepared | None:
        """For another thread: it has a connection of its own. None leaves the request to be prepared as usual."""
        folder = self._options.settings.state_folder
        with suppress(Exception), closing(Database(folder, read_only=True)) as database, database.snapshot():
            return _prepare_from(self._resumed, self._incoming, self._options, SessionMap(database), self._mismatch)
        return None


def prepare(
    incoming: Incoming,
    options: PruneOptions,
    store: Store,
    checkpoints: CheckpointCache | None,
    most_bytes: float = inf,
) -> Prepared:
    """Goes on from the longest checkpoint that fits, or reads it all. Raises TooLong past `most_bytes`."""

    def attempt(resumed: Resumption, mismatch: Resumption | None = None) -> Prepared:
        if len(incoming.raw) - (resumed.offset or 0) > most_bytes:
            raise TooLong(incoming, options, resumed, mismatch)
        return _prepare_from(resumed, incoming, options, store.map, mismatch)

    with store.map.database.snapshot():
        whole, longest = Resumption(store.epoch(), incoming.locate_history()), None
        for resumed in checkpoints.find(incoming, whole, store.map) if checkpoints else ():
            try:
                return attempt(resumed)
            except CheckpointMismatch:
                longest = longest or resumed
        return attempt(whole, longest)


def survey(incoming: Incoming, store: Store, checkpoints: CheckpointCache | None) -> tuple[Parsed, Attribution]:
    """The first steps alone, to learn where the request stands. Any target's checkpoint will do for that."""
    whole = Resumption(store.epoch(), incoming.locate_history())
    for resumed in checkpoints.find(incoming, whole, store.map) if checkpoints else ():
        parsed = parse(incoming, resumed.start, resumed.offset, resumed.values)
        if resumed.checkpoint and resumed.checkpoint.session == parsed.session:
            attribution = attribute(parsed, store.map, resumed.first_turn)
            with suppress(CheckpointMismatch):
                resumed.confirm_turns(parsed, attribution, needs_all=False)
                return _handed_on(parsed, attribution, resumed)
    parsed = parse(incoming, whole.start)
    return _handed_on(parsed, attribute(parsed, store.map), whole)


def _handed_on(parsed: Parsed, attribution: Attribution, resumed: Resumption) -> tuple[Parsed, Attribution]:
    if parsed.incoming.surveyed is not None:
        parsed.incoming.surveyed[_survey_key(parsed, resumed)] = attribution
    return parsed, attribution


def _survey_key(parsed: Parsed, resumed: Resumption) -> object:
    """All that an attribution depends on, within one request."""
    return resumed.epoch, resumed.offset, resumed.first_turn, parsed.target, parsed.session


def _prepare_from(
    resumed: Resumption,
    incoming: Incoming,
    options: PruneOptions,
    session_map: SessionMap,
    mismatch: Resumption | None = None,
) -> Prepared:
    parsed = parse(incoming, resumed.start, resumed.offset, resumed.values)
    resumed.confirm_owner(parsed)

    attribution = (incoming.surveyed or {}).pop(_survey_key(parsed, resumed), None) or attribute(
        parsed, session_map, resumed.first_turn, mismatch.rounds_for(parsed) if mismatch else ()
    )
    policy = Policy.of(parsed, attribution.seen_by, options.settings, options.narration, resumed.overrides)
    conversation = attribution.last_stored.conversation if attribution.last_stored else None
    policy = policy._replace(imitation=imitators.read(session_map, policy.target.model, conversation))
    if policy.settings.style_for(policy.target.model) == "record":
        policy = policy._replace(with_own_twin=with_own_twin(attribution, policy.is_own, session_map))
    changes_name = bool(other_names(attribution.turns, policy.target))  # their views may differ at any turn
    branch = [pin for pin in session_map.branch_pins(attribution.stored_ids) if policy.is_own(pin.target)]
    resumed.confirm_turns(parsed, attribution, needs_all=policy.compacts or changes_name or bool(branch))

    plans = plan_both(attribution, policy, branch, session_map, is_partial=bool(resumed.checkpoint))

    def carry_out(plans: Plans) -> Prepared:
        planned, lasting = plans.repaired(options.repair or plans.first, policy)
        view = render(parsed.history, planned, incoming.dialect, resumed.counts)
        if planned.flaws:
            view = repair_flaws(view, planned.flaws, policy, resumed.skipped_entries)
        return Prepared(
            resumed=resumed,
            parsed=parsed,
            attribution=attribution,
            policy=policy,
            plans=plans,
            plan=planned,
            lasting=lasting,
            view=view,
            body=splice(parsed, view, resumed.sent(incoming.raw), resumed.changed),
            tracing=trace(parsed, attribution, view, resumed, session_map),
            repair=options.repair,
            is_on_branch=bool(branch),
            is_repeatable=not plans.holds_old_guess,
        )

    prepared = carry_out(plans)
    guess, move = plans.guess, prepared.tracing.move
    if guess and guess.can_be_tested and not guess.is_due and move and move.at < 0:
        # New tools or instructions leave nothing cached, so a test is as cheap as on a cold cache.
        prepared = carry_out(plans._replace(guess=guess._replace(is_due=True)))
    return sized(prepared, carry_out)
