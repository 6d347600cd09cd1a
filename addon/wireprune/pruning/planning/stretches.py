"""The fate of each turn in a run of foreign ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from wireprune.catalog.providers import share_no_backend
from wireprune.model.decisions import Cut, Decision, Foreign, Format, KeptAsCall, Narrated, Unsigned
from wireprune.model.history import CallResult, Kind, Role, Round
from wireprune.model.plans import PlannedTurn
from wireprune.pruning.planning.instructions import is_instruction
from wireprune.pruning.planning.policy import Policy
from wireprune.wire.parsing import Parsed

type _Cutter = Callable[[CallResult], Cut]


def plan_stretch(stretch: Sequence[PlannedTurn], policy: Policy, format_: Format | None = None) -> list[PlannedTurn]:
    """A turn that is pinned as foreign keeps its pin, unless a format is given."""
    cut, planned, fresh = _cutter(stretch, policy), [], []
    newest, open_loop = format_, None
    for turn in stretch:
        if isinstance(turn.pinned, Narrated | KeptAsCall) and not format_:
            planned.append(turn.given(_with_late_results(turn, turn.pinned, cut)))
            continue
        newest = newest or policy.format()
        open_loop = open_loop_of(policy.parsed) if open_loop is None else open_loop
        fresh.append(len(planned))
        planned.append(turn.given(_decide(turn, policy, newest, cut, open_loop, is_last=turn is stretch[-1])))
    for place in reversed(fresh):
        if isinstance(decision := planned[place].decision, Narrated | KeptAsCall) and _tells_results(decision):
            planned[place] = planned[place].given(replace(decision, concludes=decision.format.is_fitted))
            break
    return planned


def _cutter(stretch: Sequence[PlannedTurn], policy: Policy) -> _Cutter:
    settings = policy.settings
    results = [pair for turn in stretch for pair in turn.call_results if pair.result]
    # No model has read the results of a stretch's last turn.
    whole = {*results[max(0, len(results) - settings.keep_whole) :], *stretch[-1].call_results}

    def cut(pair: CallResult) -> Cut:
        if is_instruction(pair.call, settings):
            return Cut.INSTRUCTION
        if settings.mode == "drop":
            return Cut.DROPPED
        return Cut.WHOLE if settings.mode == "keep" or pair in whole else Cut.TRIMMED

    return cut


def _with_late_results(turn: PlannedTurn, pinned: Narrated | KeptAsCall, cut: _Cutter) -> Decision:
    """Adds cuts for results that came after the pin. The rest stays, or a fork would change a longer branch."""
    late = turn.call_results[len(pinned.cuts) :]
    if not late:
        return pinned
    cuts = tuple(map(cut, late))
    extended = replace(pinned, cuts=pinned.cuts + cuts)
    if Cut.DROPPED in cuts:
        extended = replace(extended, restores_after_prompt=True)
    if isinstance(extended, KeptAsCall):
        real = {turn.call_results[place].call for place in extended.kept}
        return replace(extended, kept=frozenset(i for i, pair in enumerate(turn.call_results) if pair.call in real))
    return extended


def _decide(
    turn: PlannedTurn, policy: Policy, format_: Format, cut: _Cutter, open_loop: set[Round], *, is_last: bool
) -> Decision:
    if format_.is_fitted and policy.parsed.fields.may_be_chained and _awaits_a_result(turn):
        return Unsigned()  # the result may come in a delta, which needs the call and its id in the server's chain
    if format_.style == "record" and turn.pieces[0] in policy.with_own_twin:
        format_ = format_._replace(style="inline")  # moved prose would join the prompt that the target has answered
    cuts = tuple(map(cut, turn.call_results))
    compaction_lost = _loses_compaction(turn, policy)
    if kept := _keepable(turn, policy, format_, open_loop):
        if format_.reasoning_field == "empty":  # an empty field is accepted only on a message with no calls
            format_ = format_._replace(reasoning_field="filler")
        return KeptAsCall(format_, cuts, compaction_lost=compaction_lost, kept=kept)
    drops = Cut.DROPPED in cuts
    return Narrated(
        format_, cuts, ends_stretch=is_last and drops, compaction_lost=compaction_lost, restores_after_prompt=drops
    )


def _awaits_a_result(turn: PlannedTurn) -> bool:
    latest = {pair.call: pair.result for pair in turn.call_results}
    return any((result or call).stays_open for call, result in latest.items())


def _keepable(turn: PlannedTurn, policy: Policy, format_: Format, open_loop: set[Round]) -> frozenset[int]:
    """The places of the calls that can stay real: each has exactly one result."""
    fields, dialect = policy.parsed.fields, policy.parsed.incoming.dialect
    if format_.style != "native" or not format_.is_fitted or policy.settings.mode == "drop" or fields.refuses_calls:
        return frozenset()
    if fields.loop_needs_thinking and not format_.wants_reasoning and turn.pieces[-1].round in open_loop:
        return frozenset()
    results = Counter(pair.call for pair in turn.call_results)
    return frozenset(
        place
        for place, pair in enumerate(turn.call_results)
        if pair.result and not pair.result.stays_open and results[pair.call] == 1 and dialect.can_keep_call(pair.call)
    )


def open_loop_of(parsed: Parsed) -> set[Round]:
    """The rounds since the user last spoke without handing over results."""
    rounds = set()
    for round_ in reversed(parsed.history.rounds):
        from_user = [entry for entry in round_.heard if entry.role is Role.USER]
        if from_user and not any(part.kind is Kind.RESULT for entry in from_user for part in entry.parts):
            break
        rounds.add(round_)
    return rounds


def _tells_results(decision: Foreign) -> bool:
    kept = decision.kept if isinstance(decision, KeptAsCall) else ()
    return any(cut is not Cut.DROPPED and place not in kept for place, cut in enumerate(decision.cuts))


def _loses_compaction(turn: PlannedTurn, policy: Policy) -> bool:
    """A compaction item that the target may be able to read stays until it is refused."""
    if not turn.author or not turn.has(Kind.COMPACTION):
        return False
    return share_no_backend(turn.author.provider, policy.target.provider)
