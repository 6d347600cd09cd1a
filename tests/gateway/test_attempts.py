"""What follows a failed attempt, as a table."""

import pytest

from wireprune.catalog.errors import REFUSALS
from wireprune.gateway.attempts import (
    MAX_ATTEMPTS,
    MAX_VIEWS,
    AskWhole,
    Attempt,
    GiveUp,
    KeepWaiting,
    Options,
    Try,
    next_attempt,
)
from wireprune.pruning.planning.repairs import Repair
from wireprune.shifting.destinations import Destination
from wireprune.wire.errors import UpstreamError

HOME, FIRST, SECOND = (Destination(name, None, None, None) for name in ("", "first", "second"))
REPAIR, OTHER_REPAIR = Repair(("other_style",)), Repair(("all_as_sent",))

UNKNOWN = UpstreamError("invalid", 400)
KNOWN = UpstreamError("invalid", 400, rule=REFUSALS[0])
NAMES_ITEM = UpstreamError("invalid", 400, item=0)
PARAMETER = UpstreamError("invalid", 400, parameter="temperature")
QUOTA, CONTEXT, POLICY = UpstreamError("quota", 429), UpstreamError("context", 400), UpstreamError("policy", 500)
BRIEF, LONG = UpstreamError("rate", 429, wait=2), UpstreamError("rate", 429, wait=60)
DEAD, DROPPED = UpstreamError("network"), UpstreamError("network", may_have_arrived=True)
LOST = UpstreamError("missing", 400)
SERVER = UpstreamError("server", 500)
STALL = UpstreamError("stall", may_have_arrived=True, is_timeout=True)
NO_CONNECTION = UpstreamError("network", is_timeout=True)

REPAIRS = {"repairs": lambda room: [OTHER_REPAIR]}
NO_REPAIRS = {"repairs": lambda room: []}
SPARE = {"fallbacks": [FIRST, SECOND]}


def failed(error, target=HOME, repair=None, **more):
    return Attempt(target, repair, error, **more)


CASES = {
    "with no fallback a rate limit is the agent's": ([failed(BRIEF)], {}, GiveUp(0)),
    "and so is a dead host": ([failed(DEAD)], {}, GiveUp(0)),
    "an unknown refusal gets the same bytes": ([failed(UNKNOWN)], REPAIRS, Try(HOME)),
    "and only then another view": ([failed(UNKNOWN)] * 2, REPAIRS, Try(HOME, OTHER_REPAIR)),
    "a tested guess goes straight back": ([failed(UNKNOWN, tests_guess=True)], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "a known refusal is repaired at once": ([failed(KNOWN)], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "and so is one that names an item": ([failed(NAMES_ITEM)], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "a parameter gets no other view": ([failed(PARAMETER)], REPAIRS, GiveUp(0)),
    "nor does an overflow": ([failed(CONTEXT)], REPAIRS, GiveUp(0)),
    "unless a repair caused it": ([failed(KNOWN), failed(CONTEXT, repair=REPAIR)], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "or a guess did": ([failed(CONTEXT, has_other_view=True)], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "a crash keeps the repair": ([failed(KNOWN), failed(SERVER, repair=REPAIR)], REPAIRS, Try(HOME, REPAIR)),
    "but not twice": ([failed(KNOWN), *[failed(SERVER, repair=REPAIR)] * 2], REPAIRS, Try(HOME, OTHER_REPAIR)),
    "a signed request gets none": ([failed(UNKNOWN)], {}, GiveUp(0)),
    "with no view left it is the first refusal": (
        [failed(KNOWN), failed(UNKNOWN, repair=REPAIR)],
        NO_REPAIRS,
        GiveUp(0),
    ),
    "a rate limit breaks the repairs off": ([failed(KNOWN), failed(LONG, repair=REPAIR)], REPAIRS, GiveUp(1)),
    "a delta is asked for whole": ([failed(UNKNOWN)], {"is_delta": True, "resends": True, **REPAIRS}, AskWhole()),
    "or repaired as far as it is seen": ([failed(KNOWN)], {"is_delta": True, **REPAIRS}, Try(HOME, OTHER_REPAIR)),
    "a lost history is the agent's": ([failed(LOST, FIRST)], {"is_delta": True, "fallbacks": [HOME]}, GiveUp(0)),
    "policy goes nowhere else": ([failed(QUOTA), failed(POLICY, FIRST)], SPARE | REPAIRS, GiveUp(1)),
    "quota falls back": ([failed(QUOTA)], SPARE, Try(FIRST)),
    "each target is tried once": ([failed(QUOTA), failed(QUOTA, FIRST)], SPARE, Try(SECOND)),
    "a short wait is waited out": ([failed(BRIEF)], SPARE, Try(HOME, None, 2)),
    "with the same view": ([failed(KNOWN), failed(BRIEF, repair=REPAIR)], SPARE, Try(HOME, REPAIR, 2)),
    "but only once": ([failed(BRIEF)] * 2, SPARE, Try(FIRST)),
    "a long one is not": ([failed(LONG)], SPARE, Try(FIRST)),
    "a dead host is tried again": ([failed(DEAD)], SPARE, Try(HOME)),
    "and then left": ([failed(DEAD)] * 2, SPARE, Try(FIRST)),
    "what may have had effects is not resent": ([failed(DROPPED)], {"has_effects": True, **SPARE}, GiveUp(0)),
    "unless it never left": ([failed(DEAD)], {"has_effects": True, **SPARE}, Try(HOME)),
    "so is the last fallback": ([failed(QUOTA), failed(DEAD, FIRST)], {"fallbacks": [HOME]}, Try(FIRST)),
    "a server error falls back": ([failed(SERVER)], SPARE, Try(FIRST)),
    "and so does a stall": ([failed(STALL)], SPARE, Try(FIRST)),
    "whatever the view": ([failed(STALL, has_other_view=True)], SPARE | REPAIRS, Try(FIRST)),
    "a slow connection is tried again": ([failed(NO_CONNECTION)], SPARE, Try(HOME)),
    "with no fallback a stall ends nothing": ([failed(STALL)], {}, KeepWaiting()),
    "nor does a slow connection": ([failed(NO_CONNECTION)], {}, KeepWaiting()),
    "nor a stall with effects": ([failed(STALL)], {"has_effects": True, **SPARE}, KeepWaiting()),
    "a silent last target is left": ([failed(QUOTA), failed(STALL, FIRST)], {"fallbacks": [HOME]}, GiveUp(0)),
    "a slow model beats none": ([failed(STALL), failed(QUOTA, FIRST)], {"fallbacks": [HOME]}, Try(HOME)),
    "and then has all the time": ([failed(STALL), failed(QUOTA, FIRST), failed(STALL)], {}, KeepWaiting()),
    "one late failure may be a blip": ([failed(SERVER, is_late=True)], SPARE, GiveUp(0)),
    "two are not": ([failed(SERVER, is_late=True, is_repeat=True)], SPARE, Try(FIRST)),
    "nor is a spent quota": ([failed(QUOTA, is_late=True)], SPARE, Try(FIRST)),
    "late policy moves nothing": ([failed(POLICY, is_late=True, is_repeat=True)], SPARE, GiveUp(0)),
    "the asked model's error wins": ([failed(QUOTA, FIRST), failed(CONTEXT)], {}, GiveUp(1)),
    "a target's refusal ends at home": ([failed(KNOWN, FIRST)], {"fallbacks": [HOME], **NO_REPAIRS}, Try(HOME)),
}


@pytest.mark.parametrize(("attempts", "options", "expected"), CASES.values(), ids=CASES)
def test_what_follows(attempts, options, expected):
    step = next_attempt(attempts, Options(**options))
    assert (type(step), step) == (type(expected), expected)


@pytest.mark.parametrize("count", range(15))
def test_the_budget_holds_and_leaves_the_asked_model_two_views(count):
    targets = [Destination(str(number), None, None, None) for number in range(count)] + [HOME]
    options = Options(targets, lambda room: [Repair(("other_style",) * (len(attempts) + 1))])
    attempts, step = [], Try(targets[0])
    while isinstance(step, Try):
        attempts.append(failed(UNKNOWN, step.target, step.repair))
        step = next_attempt(attempts, options)

    assert len(attempts) <= MAX_ATTEMPTS
    assert 2 <= len({attempt.repair for attempt in attempts if attempt.target is HOME}) <= MAX_VIEWS
    assert attempts[step.attempt].target is HOME
