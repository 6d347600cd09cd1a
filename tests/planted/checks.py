"""Runs the check that a fault names. A crash is no catch: the check itself must find the fault."""

import contextlib
import io
from typing import NamedTuple

import pytest

from tests.planted.faults import SOURCE, process_with
from tests.simulation import findings
from tests.simulation.running import play, shrink
from tests.simulation.story import story_of

MAX_STORIES = 100


class Verdict(NamedTuple):
    is_caught: bool
    words: str


def judge(fault, without, stories=MAX_STORIES):
    """`without` makes a call in a process that has no fault."""
    try:
        fault.planted_source()
    except LookupError as error:
        return Verdict(False, str(error))
    with process_with(fault) as planted:
        return _by_test(fault, planted, without) if fault.test else _by_oracle(fault, planted, without, stories)


def _by_oracle(fault, planted, without, stories):
    promise, seeds = getattr(findings, fault.promise), range(fault.seed, fault.seed + stories)
    if not (found := planted(first_to_break, promise, seeds)):
        return Verdict(False, f"no story in seeds {seeds[0]} to {seeds[-1]} breaks: {promise}")
    seed, words = found
    if without(first_to_break, None, [seed]):
        return Verdict(False, f"seed {seed} fails without the fault too")
    return Verdict(True, f"the oracle, in seed {seed}: {words}")


def _by_test(fault, planted, without):
    status, failed = planted(run_test, fault.test)
    if not failed:
        return Verdict(False, f"no assertion fails in {fault.test} (pytest: {status.name})")
    if (status := without(run_test, fault.test)[0]) != pytest.ExitCode.OK:
        return Verdict(False, f"{fault.test} doesn't pass without the fault (pytest: {status.name})")
    return Verdict(True, failed[0])


def first_to_break(promise, seeds):
    """The seed, and the oracle's words. With no promise, any will do."""
    for seed in seeds:
        if (broken := play(story_of(seed)).broken) and promise in (None, broken.promise):
            return seed, str(broken)
    return None


def run_test(test):
    """Returns pytest's status, and the tests in which an assertion failed."""
    failed = []

    class Plugin:
        def pytest_runtest_makereport(self, item, call):
            if call.when == "call" and call.excinfo and call.excinfo.errisinstance(AssertionError):
                failed.append(item.nodeid)

    with contextlib.chdir(SOURCE.parents[1]), contextlib.redirect_stdout(io.StringIO()):
        return pytest.main([test, "-x", "--tb=no", "-p", "no:cacheprovider"], [Plugin()]), failed


def shrunk(seed, promise):
    """How many moves are left of the story, and the promise that they break."""
    story = shrink(story_of(seed), promise)
    return len(story.moves), play(story).broken.promise
