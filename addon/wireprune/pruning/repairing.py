"""Which other views of a refused history are worth an attempt, the best first. It does no I/O.

1. Where a guess holds, the other of its two views: the guess's after a test, and else the unrepaired one.
   A known error may settle it first.
2. What the error calls for, by its known wording or by the item that it names, and the repairs of the view's flaws.
3. Guesses, the least lossy first.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from wireprune.catalog.endpoints import facts_of
from wireprune.catalog.errors import ErrorRule, StepName
from wireprune.model.decisions import Decision, Unsigned, Verbatim
from wireprune.model.flaws import Flaw, FlawKind
from wireprune.model.history import Entry, Kind, Part, Role, parts_of
from wireprune.model.plans import Plan, View
from wireprune.model.requests import Counts
from wireprune.model.turns import StoredTurn
from wireprune.pruning.flaws import find_flaws, repair_flaws
from wireprune.pruning.flaws.choosing import is_named, likely_repairs, suspects, unlikely_repairs
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.repairs import Priority, Repair, guesses, within
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.renderer import render
from wireprune.wire.errors import UpstreamError


class Refused(NamedTuple):
    prepared: Prepared
    error: UpstreamError


def candidate_repairs(refusals: Sequence[Refused], whole: Prepared, room: int) -> Iterator[Repair]:
    """The untried views. `whole` is the request as planned, and `room` how many may still be sent."""
    views = _Views(whole)
    # A first attempt's view is not today's if another request has changed the map since.
    current = [each for each, _ in refusals if each.repair or each.tracing.trace.sent == whole.tracing.trace.sent]
    tried = {views.of(each.applied).digest for each in current}

    def untried(repair: Repair) -> bool:
        return views.of(repair).digest not in tried

    stored = [Repair(priority=Priority.BROAD)]
    if whole.plans.guess:
        stored.insert(0, Repair(on_guess=True, priority=Priority.PROMISE))
    if whole.view.restores_trimmed:  # the additions for a summary may be what is too much
        stored.append(Repair(known=("leave_trimmed",), on_guess=whole.applied.on_guess, priority=Priority.LIKELY))
    base, error = _base_for_guesses(refusals, whole), _error_for_flaws(refusals)
    of_flaws = likely_repairs(views.flaws(base), error, base) if error else []
    if error and base.on_guess:  # a new flaw should not keep a guess alive
        of_flaws[:0] = likely_repairs(views.flaws(Repair()), error, Repair())[:1]
    if not any(error.blames_history for _, error in refusals):  # an overflow or a crash is no reason for other guesses
        yield from filter(untried, chain(stored, of_flaws))
        return
    harmless = unlikely_repairs(views.flaws(base), error, base) if error else []
    harmless += (guess for guess in guesses(whole.policy, base) if views.keeps_what_is_irreplaceable(guess, base))
    ahead = list(filter(untried, views.distinct([*stored, *harmless])))

    if room > sum(repair.priority is Priority.PROMISE for repair in ahead):  # those always keep their attempts
        latest = {refused.prepared.applied.is_guess: refused for refused in _without_idle_flaw_repairs(refusals)}
        certain, on_a_guess = (list(_called_for(latest[key], whole)) if key in latest else [] for key in (False, True))
        # A step beyond a view that was refused in unknown words would be a guess, and must not be stored as certain.
        unclear = {views.of(each.applied).digest for each, error in refusals if error.is_unknown and each.repair}
        certain = list(takewhile(lambda repair: views.of(repair).digest not in unclear, certain))
        if refusals[0].error.is_unknown and False in latest and latest[False].prepared.applied.ends_on_flaws:
            # The flaw was only suspected, so dropping the thinking that its repair invalidated is a guess.
            on_a_guess[:0] = (replace(repair, known=(), guessed=repair.steps) for repair in certain)
            certain = []
        settling = _in_place_of_guess(next(filter(untried, certain), None), whole)
        is_flaw_first = error and _may_be_about(views.flaws(base), error)
        ordered = [*of_flaws, *certain, *on_a_guess] if is_flaw_first else [*certain, *on_a_guess, *of_flaws]
        yield from filter(untried, chain(settling, stored if whole.plans.guess else (), ordered))
    yield from within(ahead, room)


def has_suspect_flaw(whole: Prepared, error: UpstreamError) -> bool:
    """Whether the history shows a flaw that may have made the server fail."""
    return bool(suspects(_Views(whole).flaws(whole.applied), error))


def _error_for_flaws(refusals: Sequence[Refused]) -> UpstreamError | None:
    """The latest error that a flaw may have caused. An unpruned view has others, which say nothing of the pruned."""
    errors = (error for prepared, error in reversed(refusals) if not prepared.applied.undoes_pruning)
    return next((error for error in errors if error.blames_history or error.may_hide_flaw), None)


def _may_be_about(flaws: list[Flaw], error: UpstreamError) -> bool:
    """Otherwise the error's wording, or the item that it names, is the better lead."""
    if error.rule:
        return error.rule.may_be_flaw
    # Where the named entry is all reasoning, its ciphertext is the likelier fault.
    return any(is_named(flaw, error) for flaw in flaws if flaw.kind is not FlawKind.ONLY_REASONING)


def _without_idle_flaw_repairs(refusals: Sequence[Refused]) -> list[Refused]:
    """A repair of flaws that drew the same error again was not needed, so nothing builds on it."""
    pairs = pairwise(refusals)
    idle = [new for old, new in pairs if new.prepared.applied.ends_on_flaws and new.error.gist == old.error.gist]
    return [refused for refused in refusals if not any(refused is other for other in idle)]


def _base_for_guesses(refusals: Sequence[Refused], whole: Prepared) -> Repair:
    """The last repair that mended a known fault and then met another, or else the view that was last answered."""
    base = Repair(on_guess=bool(whole.plans.guess))
    for (_, before), (prepared, after) in pairwise(refusals):
        repair = prepared.applied
        was_called_for = before.rule and repair.steps and repair.steps[-1] in before.rule.steps
        if (was_called_for or (repair.ends_on_flaws and not repair.guessed)) and before.gist != after.gist:
            base = repair
    return base


def _called_for(refused: Refused, whole: Prepared) -> Iterator[Repair]:
    """The steps that the error calls for, added one by one to the repair that drew it."""
    repair, error = refused.prepared.applied, refused.error
    sent = (refused.prepared if refused.prepared.repair else whole).view.entries
    # An unpruned history is expected to draw most refusals. Only what wireprune itself caused is mended in it.
    is_unpruned = repair.undoes_pruning or whole.policy.settings.mode == "off"
    if is_unpruned and not (error.rule and error.rule.even_when_off):
        return
    steps, blamed = _by_wording(error.rule, error, sent, whole) if error.rule else _by_item(error, sent, repair, whole)
    repair = replace(repair, blamed=repair.blamed.union(*(filter(None, part.signatures) for part in blamed)))
    for step in steps:
        repair = repair.with_known(step).without_idle_steps(whole.plans.base_of(repair), whole.policy)
        yield repair


def _by_wording(
    rule: ErrorRule, error: UpstreamError, sent: list[Entry], whole: Prepared
) -> tuple[Sequence[StepName], list[Part]]:
    """All from the error's place on is blamed, since later thinking is bound to the block that doesn't fit."""
    start = (error.item or 0) if facts_of(whole.target.dialect).places_errors else 0
    return rule.steps, [part for part in parts_of(sent[start:]) if part.kind is not Kind.COMPACTION]


def _by_item(
    error: UpstreamError, sent: list[Entry], repair: Repair, whole: Prepared
) -> tuple[Sequence[StepName], list[Part]]:
    """For an unknown wording: the entry that it names loses what only a provider can read, and nothing else."""
    with_id = (place for place, entry in enumerate(sent) if any(f'"{id_}"'.encode() in entry.raw for id_ in error.ids))
    place = next(with_id, error.item)
    if place is None or place >= len(sent):
        return (), []
    entry = sent[place]
    if entry.role is not Role.ASSISTANT:
        return ["note_named_ciphertext"], entry.parts
    for index, part in enumerate(entry.parts):
        is_named = len(entry.parts) == 1 or re.search(rf"content[.\[]{index}\b", error.message)
        if part.kind is Kind.COMPACTION and is_named:
            return ["lose_named_compaction"], [part]
    if not any(part.signatures for part in entry.parts):
        return (), []
    # Claude takes no gap in its thinking. And a second bad item suggests more than there are attempts to name.
    takes_later = whole.policy.binds_thinking or "unsign_named" in repair.steps
    said = parts_of(each for each in (sent[place:] if takes_later else [entry]) if each.role is Role.ASSISTANT)
    return ["unsign_named"], [part for part in said if part.kind is not Kind.COMPACTION]


def _in_place_of_guess(known: Repair | None, whole: Prepared) -> list[Repair]:
    """A known error has refused the unrepaired view, and calls for `known`. That may settle the guess for good."""
    guess, unrepaired = whole.plans.guess, whole.plans.unrepaired
    if not (guess and known):
        return []
    repaired, _ = whole.plans.repaired(known, whole.policy)
    rows = zip(repaired.turns, guess.plan.turns, unrepaired.turns, strict=True)
    differing = [(a.decision, b.decision, c.decision) for a, b, c in rows if a.decision != b.decision]
    # What the guess does beyond the known repair, apart from keeping the thinking that is bound to it.
    is_excess = [guessed != before and not _keeps_thinking(guessed, before) for _, guessed, before in differing]
    if guess.plan.flaws != repaired.flaws:
        return []
    if not any(is_excess) and guess.plan.unreadable <= repaired.unreadable:
        return [Repair(confirms_guess=True)]
    does_less = all(new == before for new, _, before in differing) and repaired.unreadable <= guess.plan.unreadable
    # A model may bind its thinking without the catalogue knowing. Its error then says which was bound to the guess.
    return [known] if does_less or known.known == ("unbind_thinking",) else []


def _keeps_thinking(guessed: Decision, unrepaired: Decision) -> bool:
    return isinstance(guessed, Verbatim) and isinstance(unrepaired, Unsigned)


def _is_plain_reply(turn: StoredTurn | None, policy: Policy) -> bool:
    """Whether the target wrote the turn, in answer to a view that was no guess."""
    return bool(turn and policy.is_own_reply(turn) and not turn.is_under_guess)


class _View(NamedTuple):
    digest: bytes
    irreplaceable: frozenset[str]  # those of the history's that it holds
    view: View


class _Views:
    """What each repair would send. A plan is rendered once, however many repairs give it."""

    def __init__(self, whole: Prepared) -> None:
        self._whole = whole
        self._rendered: list[tuple[Plan, _View]] = []
        self._flaws: dict[Repair, list[Flaw]] = {}
        # The ciphertext of compaction items and of sub-agents' messages, which exists nowhere else.
        self._irreplaceable = {
            signature
            for entry in whole.parsed.entries
            for part in entry.parts
            if part.kind is Kind.COMPACTION or entry.role is not Role.ASSISTANT
            for signature in part.signatures
        }

    def of(self, repair: Repair) -> _View:
        whole = self._whole
        plan, _ = whole.plans.repaired(repair, whole.policy)
        if view := next((view for other, view in self._rendered if other == plan), None):
            return view
        history, dialect = whole.parsed.history, whole.parsed.incoming.dialect
        rendered = whole.view
        if plan != whole.plan:
            rendered = repair_flaws(render(history, plan, dialect, Counts()), plan.flaws, whole.policy)
        raw = b",".join(entry.raw for entry in rendered.entries)
        held = frozenset(text for text in self._irreplaceable if text.encode(errors="replace") in raw)
        self._rendered.append((plan, view := _View(hashlib.sha256(raw).digest(), held, rendered)))
        return view

    def flaws(self, repair: Repair) -> list[Flaw]:
        """Those that the repair's view still has."""
        whole, policy = self._whole, self._whole.policy
        if policy.settings.mode == "off":
            return []
        if repair not in self._flaws:
            replies = [turn for turn in whole.attribution.turns if _is_plain_reply(turn.stored, policy)]
            answered = whole.parsed.entries.index(replies[-1].round.said[0]) if replies else 0
            self._flaws[repair] = find_flaws(self.of(repair).view, policy, answered)
        return self._flaws[repair]

    def keeps_what_is_irreplaceable(self, guess: Repair, base: Repair) -> bool:
        """Narrating a turn drops the ciphertext in its results, so even a step that isn't meant to can lose some."""
        return not self._irreplaceable or self.of(guess).irreplaceable >= self.of(base).irreplaceable

    def distinct(self, repairs: list[Repair]) -> list[Repair]:
        """Of repairs that give the same view, the first stands for all, with the highest priority among them."""
        found: dict[bytes, Repair] = {}
        for listed in repairs:
            repair = listed.without_idle_steps(self._whole.plans.base_of(listed), self._whole.policy)
            first = found.setdefault(digest := self.of(repair).digest, repair)
            found[digest] = replace(first, priority=min(first.priority, repair.priority))
        return list(found.values())
