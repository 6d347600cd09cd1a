"""What the user is told about a shift, in the log and in every report."""

from collections.abc import Iterable

from wireprune.model.history import Author
from wireprune.model.shifts import MAIN, NEVER, SIDE, Cause, Shift, State, TargetFailure
from wireprune.shifting.destinations import Destination
from wireprune.wire.errors import UpstreamError

CAUSES: dict[Cause, str] = {
    "overload": "overloaded",
    "rate": "rate limit",
    "quota": "out of quota",
    "context": "context too long",
    "server": "server error",
    "network": "no connection",
    "stall": "no reply in time",
    "failure": "it failed",
    "manual": "you moved it",
}
_OTHER_ERRORS = {
    "authentication": "key refused",
    "invalid": "request refused",
    "policy": "refused by its policy",
    "missing": "not found",
    "empty": "an empty reply",
}
ENDINGS: dict[State, str] = {
    "returned": "its cause has passed",
    "replaced": "another took its place",
    "overruled": "you chose a model",
    "adopted": "the agent now asks for another model",
    "failed": "every target failed",
    "reset": "you reset it",
}


def cause(shift: Shift) -> str:
    return f"rule {shift.rule}" if shift.cause == "rule" else CAUSES[shift.cause]


def payback(shift: Shift) -> str:
    if shift.pays_after is None:
        return "no price known"
    if shift.pays_after == NEVER:
        return "it saves no money"
    return f"saves money after {shift.pays_after:,} request{'' if shift.pays_after == 1 else 's'}"


def target(shift: Shift) -> str:
    is_elsewhere = shift.target.provider != shift.source.provider
    if shift.target == shift.source:
        return f"{shift.target.model} with target {shift.name!r}"
    return f"{shift.target.model} at {shift.target.provider}" if is_elsewhere else shift.target.model


def described(shift: Shift) -> str:
    return f"{shift.source.model} to {target(shift)}{_whose(shift.thread)} ({cause(shift)}; {payback(shift)})"


def ended(shift: Shift) -> str:
    return f"the shift from {shift.source.model} to {target(shift)} ended: {ENDINGS[shift.state]}"


def would_fall_back(source: Author, to: Author, why: Cause) -> str:
    return f"shift from {source.model} to {to.model} ({CAUSES[why]})"


def target_failed(target: Destination, error: UpstreamError) -> str:
    if error.kind == "network":
        problem = _network_problem(error)
    elif error.kind == "authentication":
        problem = f"refused its key (status {error.status})"
    elif 300 <= error.status < 400:
        problem = f"answered with a redirect, which is not followed (status {error.status})"
    else:
        problem = f"failed with status {error.status}" if error.status else "gave no reply"
    return f"shift target {target.name!r} at {target.address.host} {problem}"


def problem(error: UpstreamError) -> str:
    """Never quotes the provider: this is stored, and an error may quote the conversation."""
    words = next((words for kind, words in (CAUSES | _OTHER_ERRORS).items() if kind == error.kind), "an error")
    if error.kind == "network":
        words = _network_problem(error)
    return f"{words}, status {error.status}" if error.status else words


def all_failed(targets: Iterable[TargetFailure], thread: str = MAIN) -> str:
    causes = (
        f"{f'target {each.name!r}' if each.name else each.model} ({'' if each.model else 'not tried: '}{each.problem})"
        for each in targets
    )
    return f"every model failed{_whose(thread)}: {', '.join(causes)}"


def warm_up_refused(name: str, status: int) -> str:
    return f"shift target {name!r} refused a token count or warm-up (status {status}), so the agent's own model got it"


def stays_with_history(name: str) -> str:
    return f"a conversation stays with shift target {name!r} whatever happens, since only its host has the history"


def paused(chosen: Author) -> str:
    return f"you chose {chosen.model}, so shift rules are paused in this conversation until `wireprune shift reset`"


def unusable(asked: Author, name: str, reason: str) -> str:
    return f"can't shift {asked.model} to target {name!r}: {reason}"


def _network_problem(error: UpstreamError) -> str:
    return "dropped the connection" if error.may_have_arrived else "can't be reached"


def _whose(thread: str) -> str:
    return {MAIN: "", SIDE: " for side requests"}.get(thread, " for a sub-agent")
