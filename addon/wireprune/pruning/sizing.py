"""Sizes a view to its target's window, after pruning.

- A shift's target gets a cut if it needs one. The model that the agent asked for never does: the agent knows that
  window, and compacts when it meets the overflow.
- A compaction request gets the trimmed parts of results appended, as far as there is room.
"""

import sys
from collections.abc import Callable

from wireprune.model.decisions import Foreign
from wireprune.model.plans import Plan
from wireprune.model.windows import Window, WindowFit
from wireprune.pruning.checkpoints import CheckpointMismatch
from wireprune.pruning.flaws import repair_flaws
from wireprune.pruning.guessing import Plans
from wireprune.pruning.planning.cutting import cut_to_fit
from wireprune.pruning.prepared import Prepared
from wireprune.pruning.rendering.renderer import render
from wireprune.settings import prices
from wireprune.wire.parsing import splice
from wireprune.wire.tokens import BYTES_PER_TOKEN, FEWEST_BYTES_PER_TOKEN, may_exceed, text_size

type _Prepare = Callable[[Plans], Prepared]


def sized(prepared: Prepared, prepare: _Prepare) -> Prepared:
    """Raises CheckpointMismatch if a cut is needed and a checkpoint has skipped turns."""
    parsed, policy = prepared.parsed, prepared.policy
    if policy.settings.mode == "off" or parsed.fields.is_delta:
        return prepared
    window = parsed.window
    # A repair goes on from the plan of the first attempt, so it gets the same cut whatever its own size.
    if window and parsed.incoming.is_shifted and (prepared.repair or may_exceed(prepared.sent, window.room)):
        prepared = _cut(prepared, window, prepare)
    if policy.compacts and (room := _room_for_summary(prepared, window)) is not None:
        plans = _map_plans(prepared.plans, lambda plan: plan._replace(room_for_trimmed=room))
        prepared = prepare(plans)._replace(fit=prepared.fit)
    return prepared


def _map_plans(plans: Plans, change: Callable[[Plan], Plan]) -> Plans:
    guess = plans.guess._replace(plan=change(plans.guess.plan)) if plans.guess else None
    return plans._replace(unrepaired=change(plans.unrepaired), guess=guess)


def _cut(prepared: Prepared, window: Window, prepare: _Prepare) -> Prepared:
    if prepared.resumed.checkpoint:
        raise CheckpointMismatch
    parsed, plans, room = prepared.parsed, prepared.plans, int(window.room * FEWEST_BYTES_PER_TOKEN)
    if not window.is_certain and _has_answered_uncut(plans.unrepaired):
        return prepared  # the listed window may be too small, so the provider decides

    def size_of(plan: Plan) -> int:
        view = render(parsed.history, plan, parsed.incoming.dialect, prepared.resumed.counts)
        view = repair_flaws(view, plan.flaws, prepared.policy)
        return text_size(splice(parsed, view, (), unread_changed=False) or prepared.given)

    def fitted(plan: Plan) -> Plan:
        policy = prepared.policy._replace(overrides=plan.overrides)
        return plan if size_of(plan) <= room else cut_to_fit(plan, policy, room, size_of)

    cut = _map_plans(plans, fitted)
    if size_of(cut.base_of(cut.first)) > window.tokens * BYTES_PER_TOKEN:
        return prepared._replace(fit=WindowFit.TOO_LONG)  # a cut would lose results, and gain nothing
    return prepared if cut == plans else prepare(cut)._replace(fit=WindowFit.CUT)


def _has_answered_uncut(plan: Plan) -> bool:
    pins = [turn.pinned for turn in plan.turns if turn.pinned]
    return bool(pins) and not any(isinstance(pin, Foreign) and pin.ends_cut for pin in pins)


def _room_for_summary(prepared: Prepared, window: Window | None) -> int | None:
    """The bytes left for trimmed parts. With no known window all are sent, and a repair drops them on a refusal."""
    if not prepared.view.counts.foreign_turns:
        return None
    size = text_size(prepared.sent)
    if not window and (listed := prices.context_window(prepared.target)):
        window = Window(listed, is_certain=False)
    if window and (window.is_certain or size < window.tokens * BYTES_PER_TOKEN):
        return max(0, int(window.room * FEWEST_BYTES_PER_TOKEN) - size)
    return 0 if prepared.parsed.incoming.route.is_local else sys.maxsize  # Ollama refuses nothing, and drops the start


def notice(prepared: Prepared) -> str:
    """What the user is told of a view that is about to be sent."""
    if prepared.fit is WindowFit.WHOLE or not (window := prepared.parsed.window):
        return ""
    exceeds = (
        f"after {len(prepared.plan.turns):,} turns the conversation exceeds its window of {window.tokens:,} tokens"
    )
    if prepared.fit is WindowFit.TOO_LONG:
        return f"{exceeds}, even without old tool results; the server may refuse it, or drop its start"
    return f"{exceeds}, so old tool results were shortened or left out for this model; other models still get them"
