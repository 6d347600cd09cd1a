"""Ways to change a plan whose view was refused. `repairs.py` puts them in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from wireprune.catalog.errors import StepName
from wireprune.model.decisions import VERBATIM, Foreign, KeptAsCall, Narrated, Style, Unsigned
from wireprune.model.fingerprints import ciphertext_key
from wireprune.model.flaws import Flaw, FlawKind
from wireprune.model.history import Kind, Part, Role, parts_of
from wireprune.model.plans import Plan, PlannedTurn
from wireprune.model.turns import Origin
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.planning.stretches import plan_stretch

type _Chooser = Callable[[PlannedTurn], bool]


@dataclass(frozen=True, slots=True)
class Case:
    """What a step knows besides the plan."""

    policy: Policy
    blamed: frozenset[str]  # the signatures and ciphertext that the errors point at
    flaws: frozenset[Flaw]


class RepairStep(NamedTuple):
    apply: Callable[[Plan, Case], Plan]
    told: str  # what it did, and what that loses


def _each(plan: Plan, change: Callable[[PlannedTurn], PlannedTurn], is_chosen: _Chooser) -> Plan:
    turns = (change(turn) if is_chosen(turn) and not turn.out_of_reach else turn for turn in plan.turns)
    return plan._replace(turns=tuple(turns))


def _is_foreign(turn: PlannedTurn) -> bool:
    return isinstance(turn.decision, Foreign)


def _is_new(turn: PlannedTurn) -> bool:
    return _is_foreign(turn) and not isinstance(turn.pinned, Foreign)


def _has_media(turn: PlannedTurn) -> bool:
    pieces = (piece for pair in turn.call_results if pair.result for piece in pair.result.content)
    return _is_foreign(turn) and any(piece.kind in (Kind.IMAGE, Kind.DOCUMENT, Kind.CLIP) for piece in pieces)


def _reformat(
    is_chosen: _Chooser, *, overrides_later: bool, needs_newest: bool, **rule: Any
) -> Callable[[Plan, Case], Plan]:
    def apply(plan: Plan, case: Case) -> Plan:
        def change(turn: PlannedTurn) -> PlannedTurn:
            decision = turn.decision
            assert isinstance(decision, Narrated | KeptAsCall)
            format_ = decision.format._replace(**rule)
            format_ = format_._replace(version=case.policy.narration) if needs_newest else format_
            return turn.given(
                replace(decision, format=format_, rules_are_repair=decision.rules_are_repair or overrides_later)
            )

        return _each(plan, change, is_chosen)

    return apply


def _other_style(plan: Plan, case: Case) -> Plan:
    """Restyles the foreign turns that the target has not answered, or all if it has answered each."""
    is_chosen = _is_new if any(map(_is_new, plan.turns)) else _is_foreign
    style: Style = "inline" if any(isinstance(t.decision, KeptAsCall) for t in plan.turns if is_chosen(t)) else "native"
    turns: list[PlannedTurn] = []
    for chosen, group in groupby(plan.turns, is_chosen):
        run = list(group)
        if chosen and isinstance(old := run[-1].decision, Foreign):
            rules = {name: getattr(old.format, name) for name in ("reasoning_field", "strict_order", "media")}
            restyled = plan_stretch(run, case.policy, case.policy.format()._replace(style=style, **rules))
            run = [_as_repair(turn, keeps_rules=old.rules_are_repair) for turn in restyled]
        turns += run
    return plan._replace(turns=tuple(turns))


def _as_repair(turn: PlannedTurn, *, keeps_rules: bool) -> PlannedTurn:
    decision = turn.decision
    return (
        turn.given(replace(decision, style_is_repair=True, rules_are_repair=keeps_rules))
        if isinstance(decision, Narrated | KeptAsCall)
        else turn
    )


def _unanswered_as_sent(plan: Plan, case: Case) -> Plan:
    return _each(plan, lambda turn: turn.given(VERBATIM), lambda turn: not turn.pinned)


def _all_as_sent(plan: Plan, case: Case) -> Plan:
    turns = tuple(turn.given(VERBATIM) for turn in plan.turns)
    return plan._replace(turns=turns, unreadable=frozenset(), flaws=frozenset())


def _narrate(plan: Plan, case: Case, is_chosen: _Chooser) -> Plan:
    turns: list[PlannedTurn] = []
    prefix_moved = False
    for chosen, group in groupby(plan.turns, lambda t: not _is_foreign(t) and not t.out_of_reach and is_chosen(t)):
        run = list(group)
        if chosen:
            run, prefix_moved = plan_stretch(run, case.policy), True
        elif prefix_moved and case.policy.binds_thinking:
            run = list(_remove_reasoning(plan._replace(turns=tuple(run)), case).turns)
        turns += run
    return plan._replace(turns=tuple(turns))


def _narrate_unrecorded(plan: Plan, case: Case) -> Plan:
    return _narrate(plan, case, lambda turn: not case.policy.is_own(turn.author))


def _narrate_adopted(plan: Plan, case: Case) -> Plan:
    """Narrates unrecorded turns, also those that the target has since answered as its own."""
    return _narrate(plan, case, lambda turn: not turn.stored or turn.stored.origin is Origin.HISTORY)


def _narrate_unsigned(plan: Plan, case: Case) -> Plan:
    return _narrate(plan, case, lambda turn: isinstance(turn.decision, Unsigned))


def _narrate_server_calls(plan: Plan, case: Case) -> Plan:
    """A server-side call can't lose its id and ciphertext and stay valid, so its turn is narrated."""
    return _narrate(plan, case, lambda t: isinstance(t.decision, Unsigned) and any(p.server_side for p in t.parts()))


def _unsign(plan: Plan, case: Case, is_chosen: _Chooser) -> Plan:
    def unsigned(turn: PlannedTurn) -> PlannedTurn:
        was_when_off = isinstance(turn.decision, Unsigned) and turn.decision.even_when_off
        return turn.given(Unsigned(even_when_off=was_when_off or case.policy.settings.mode == "off"))

    return _each(plan, unsigned, lambda turn: not _is_foreign(turn) and is_chosen(turn))


def _is_blamed(part: Part, case: Case) -> bool:
    return not case.blamed.isdisjoint(part.signatures)


def _unsign_blamed(plan: Plan, case: Case) -> Plan:
    return _unsign(plan, case, lambda turn: any(_is_blamed(part, case) for part in turn.parts()))


def _remove_reasoning(plan: Plan, case: Case) -> Plan:
    return _unsign(plan, case, lambda turn: any(map(case.policy.parsed.incoming.dialect.is_bound, turn.parts())))


def _is_bare_reply(turn: PlannedTurn) -> bool:
    """A recorded reply with no reasoning or signature. Every translated reply reaches the agent so."""
    is_reply = turn.stored is not None and turn.stored.origin is not Origin.HISTORY
    return is_reply and not any(part.kind is Kind.REASONING or any(part.signatures) for part in turn.parts())


def _fill_own_reasoning(plan: Plan, case: Case) -> Plan:
    """An unsigned turn gets the target's filler in place of reasoning."""
    return _unsign(plan, case, _is_bare_reply)


def _narrate_bare_calls(plan: Plan, case: Case) -> Plan:
    return _narrate(plan, case, lambda turn: turn.has(Kind.CALL) and _is_bare_reply(turn))


def _note_ciphertext(plan: Plan, case: Case) -> Plan:
    return plan._replace(unreadable=case.policy.parsed.ciphertext_keys())


def _note_blamed_ciphertext(plan: Plan, case: Case) -> Plan:
    heard = parts_of(entry for entry in case.policy.parsed.entries if entry.role is not Role.ASSISTANT)
    blamed = {ciphertext_key(part) for part in heard if part.bare and _is_blamed(part, case)}
    return plan._replace(unreadable=plan.unreadable | blamed)


def _lose_compaction(plan: Plan, case: Case, *, only_blamed: bool = False) -> Plan:
    def lost(turn: PlannedTurn) -> PlannedTurn:
        decision = turn.decision
        return (
            turn.given(replace(decision, compaction_lost=True)) if isinstance(decision, Narrated | KeptAsCall) else turn
        )

    def has_compaction(turn: PlannedTurn) -> bool:
        items = (part for part in turn.parts() if part.kind is Kind.COMPACTION)
        return any(not only_blamed or _is_blamed(item, case) for item in items)

    return _each(_narrate(plan, case, has_compaction), lost, has_compaction)


def _repair_flaws(plan: Plan, case: Case, *, bad_images: bool) -> Plan:
    chosen = (flaw.keys for flaw in case.flaws if (flaw.kind is FlawKind.BAD_IMAGE) == bad_images)
    return plan._replace(flaws=plan.flaws.union(*chosen))


_ADOPTED = "treated the turns that it had not recorded as another model's, so this model loses their reasoning"
_NO_MEDIA = "left out the images and documents in other models' results, so this model can't see them"
_NO_CIPHERTEXT = "put a note in place of encrypted messages, so their content is lost"
_NO_COMPACTION = (
    "replaced an encrypted summary that the provider can't read, so the context before it is lost to this model"
)
STEPS: dict[StepName, RepairStep] = {
    "order_strictly": RepairStep(
        _reformat(_is_foreign, overrides_later=True, needs_newest=False, strict_order=True),
        "sent user messages and tool results separately",
    ),
    "fill_reasoning": RepairStep(
        _reformat(_is_foreign, overrides_later=True, needs_newest=True, reasoning_field="filler"),
        "gave other models' turns a placeholder for their reasoning",
    ),
    "fill_own_reasoning": RepairStep(_fill_own_reasoning, "gave a placeholder to its turns that have no reasoning"),
    "clear_reasoning": RepairStep(
        _reformat(_is_foreign, overrides_later=True, needs_newest=False, reasoning_field="absent"),
        "removed the reasoning field from other models' turns",
    ),
    "other_style": RepairStep(_other_style, "changed the style in which it sends other models' calls"),
    "unanswered_as_sent": RepairStep(_unanswered_as_sent, "sent the newest turns unpruned"),
    "all_as_sent": RepairStep(_all_as_sent, "sent the whole history unpruned, as the agent had it"),
    "narrate_unrecorded": RepairStep(_narrate_unrecorded, _ADOPTED),
    "narrate_adopted": RepairStep(_narrate_adopted, _ADOPTED),
    "narrate_unsigned": RepairStep(_narrate_unsigned, "sent as text the tool calls that had lost their thinking"),
    "narrate_bare_calls": RepairStep(_narrate_bare_calls, "sent as text its own tool calls that have no signature"),
    "narrate_server_calls": RepairStep(_narrate_server_calls, "sent the model's own server-side tool calls as text"),
    "drop_new_media": RepairStep(
        _reformat(
            lambda turn: _is_new(turn) and _has_media(turn), overrides_later=False, needs_newest=True, media=False
        ),
        _NO_MEDIA,
    ),
    "drop_media": RepairStep(_reformat(_has_media, overrides_later=False, needs_newest=True, media=False), _NO_MEDIA),
    "unbind_thinking": RepairStep(_unsign_blamed, "removed thinking that was signed for a different history"),
    "remove_reasoning": RepairStep(_remove_reasoning, "removed the model's own earlier reasoning and item ids"),
    "note_ciphertext": RepairStep(_note_ciphertext, _NO_CIPHERTEXT),
    "lose_compaction": RepairStep(_lose_compaction, _NO_COMPACTION),
    "unsign_named": RepairStep(_unsign_blamed, "removed the reasoning that the error named"),
    "note_named_ciphertext": RepairStep(_note_blamed_ciphertext, _NO_CIPHERTEXT),
    "repair_turns": RepairStep(partial(_repair_flaws, bad_images=False), "repaired the broken parts of its turns"),
    "drop_bad_images": RepairStep(
        partial(_repair_flaws, bad_images=True),
        "put a note in place of images that are too large or unreadable, so this model can't see them",
    ),
    "lose_named_compaction": RepairStep(partial(_lose_compaction, only_blamed=True), _NO_COMPACTION),
    "leave_trimmed": RepairStep(
        lambda plan, _: plan._replace(room_for_trimmed=None),
        "left old results trimmed, so the summary lacks their middles",
    ),
}
