"""Decides what follows a failed attempt. Nothing else does, and this does no I/O.

The error                                    What follows
policy, or a delta's history is lost         the agent gets it
comes too late for this request              the next request falls back, unless this may be a single blip
a time-out, with nothing better to turn to   the attempt goes on
a target names a field, a role or images     the same target, with the request fitted
refuses the history in unknown words         the same bytes once more, then as below
a server error, and the history has a flaw   the same bytes once more, then the flaw's repair
a server error on a known repair             the same bytes once more, then as below
refuses the history                          another view; for a delta, the agent is asked for its whole history
a wait under 10 s, or a dead connection      the same attempt once more, if there is a fallback
any other, and those above when used up      the next fallback, or the agent gets the error
every fallback failed after a time-out       the asked model again, for as long as it takes
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from wireprune.pruning.planning.repairs import Repair
from wireprune.shifting.destinations import Destination
from wireprune.shifting.outages import SHORT_WAIT_S
from wireprune.wire.errors import UpstreamError

MAX_ATTEMPTS, MAX_VIEWS = 12, 8  # for one request, and for one target
_KEPT_FOR_ASKED = 3  # attempts reserved for the asked model: the planned view twice, then the agent's own request
_UNRELATED_TO_VIEW = ("rate", "quota", "overload", "network", "stall", "authentication")


class Attempt(NamedTuple):
    """An attempt that has failed."""

    target: Destination
    repair: Repair | None
    error: UpstreamError
    tests_guess: bool = False  # its view left out a guessed repair, to see if that is still needed
    has_other_view: bool = False  # besides the planned one: a guess's, or a summary's without its additions
    is_late: bool = False  # content had gone on, or the agent had given up, so only its next request can move
    is_repeat: bool = False  # of a late failure, with no whole reply in between
    has_flaw: bool = False  # the error doesn't blame the history, but a flaw there may have caused it

    @property
    def rules_out_view(self) -> bool:
        """Whether another view might be answered. A repaired one may be too long, or make a server fail."""
        if self.error.kind == "invalid":
            return self.error.blames_history
        may_be_the_view = self.repair is not None or self.has_other_view or self.has_flaw
        return may_be_the_view and self.error.kind not in _UNRELATED_TO_VIEW

    def is_refusal_by(self, target: Destination) -> bool:
        return (self.target.name, self.target.fits) == (target.name, target.fits) and self.rules_out_view


class Options(NamedTuple):
    """What is open to the request after its last attempt."""

    fallbacks: Sequence[Destination] = ()  # those that the settings give for the error; the cooling ones last
    repairs: Callable[[int], Iterable[Repair]] | None = None  # untried views, given how many may still go
    is_delta: bool = False
    resends: bool = False  # the agent sends its whole history when it is asked to
    has_effects: bool = False  # the server keeps something of the request, so it must not arrive twice
    refit: Destination | None = None  # the same target, with the fit that its error calls for


class Try(NamedTuple):
    target: Destination
    repair: Repair | None = None
    wait: float = 0.0


class AskWhole(NamedTuple):
    """The server holds the history, so no view can be made until the agent has sent all of it."""


class KeepWaiting(NamedTuple):
    """The attempt that timed out goes on, with no limit."""


class GiveUp(NamedTuple):
    attempt: int  # the index of the one whose error the agent gets


def next_attempt(attempts: Sequence[Attempt], options: Options) -> Try | AskWhole | KeepWaiting | GiveUp:
    last, left = attempts[-1], MAX_ATTEMPTS - len(attempts)
    error = last.error
    if error.kind == "policy" or (error.kind == "missing" and options.is_delta):
        return GiveUp(len(attempts) - 1)
    if last.is_late:
        moves = options.fallbacks and (last.is_repeat or _will_last(error))
        return Try(options.fallbacks[0]) if moves else GiveUp(len(attempts) - 1)
    if not left or (error.may_have_arrived and options.has_effects):
        return KeepWaiting() if error.is_timeout else GiveUp(_attempt_to_report(attempts))

    own = [attempt for attempt in attempts if attempt.target.name == last.target.name]
    tried = {attempt.target.name for attempt in attempts}
    untried = [target for target in options.fallbacks if target.name not in tried]
    asked = next((target for target in untried if target.is_asked), None)
    # The attempts that this target may still use, with enough left over for each untried one.
    unreserved = left - sum(_KEPT_FOR_ASKED if target is asked else 1 for target in untried)
    if last.target.is_asked:
        unreserved = max(unreserved, min(left, _KEPT_FOR_ASKED - len(own)))

    has_left_asked = not last.target.is_asked and any(attempt.target.is_asked for attempt in attempts)
    if error.is_timeout and not untried and not has_left_asked:
        return KeepWaiting()
    has_fallback = bool(untried) or len(tried) > 1
    if options.refit and unreserved > 0:
        return Try(options.refit, last.repair)
    if last.rules_out_view and options.repairs:
        if options.is_delta and options.resends:
            return AskWhole()
        is_first_refusal = sum(attempt.rules_out_view for attempt in own) == 1
        is_unclear = error.is_unknown or last.has_flaw
        if is_unclear and is_first_refusal and not last.tests_guess and unreserved > 0:
            return Try(last.target, last.repair)
        is_first_crash = error.kind == "server" and all(each.error.kind != "server" for each in own[:-1])
        if is_first_crash and last.repair and last.repair.known and unreserved > _KEPT_FOR_ASKED:
            return Try(last.target, last.repair)
        views_left = min(unreserved, MAX_VIEWS - len({attempt.repair for attempt in own}))
        if views_left > 0 and (repair := next(iter(options.repairs(views_left)), None)):
            return Try(last.target, repair)
    elif has_fallback and unreserved > 0 and _is_brief(error) and not any(_is_brief(each.error) for each in own[:-1]):
        return Try(last.target, last.repair, error.wait or 0.0)

    if not untried:
        reported = attempts[index := _attempt_to_report(attempts)]
        return Try(reported.target, reported.repair) if reported.error.is_timeout else GiveUp(index)
    return Try(asked if asked and left <= _KEPT_FOR_ASKED else untried[0])


def _is_brief(error: UpstreamError) -> bool:
    """Whether the error is likely to pass at once, so that the model and its cache are worth one more attempt."""
    if error.kind in ("rate", "quota", "overload", "server"):
        return error.wait is not None and error.wait < SHORT_WAIT_S
    return error.kind == "network"


def _will_last(error: UpstreamError) -> bool:
    """Whether the agent's own retry is sure to meet the error again."""
    return error.kind in ("quota", "context") or (error.wait or 0) >= SHORT_WAIT_S


def _attempt_to_report(attempts: Sequence[Attempt]) -> int:
    """Picks the error for the agent: the asked model's, as without wireprune. Of refused views, the first one's."""
    overflows = [index for index, attempt in enumerate(attempts) if attempt.error.kind == "context"]
    if overflows and attempts[overflows[0]].target.name and not attempts[overflows[0]].rules_out_view:
        return overflows[0]  # a target's overflow comes first, since the agent can mend it by compacting
    name = "" if any(attempt.target.is_asked for attempt in attempts) else attempts[0].target.name
    own = [index for index, attempt in enumerate(attempts) if attempt.target.name == name]
    if not attempts[own[-1]].rules_out_view:
        return own[-1]
    return next(index for index in own if attempts[index].rules_out_view)
