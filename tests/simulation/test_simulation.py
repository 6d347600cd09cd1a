"""A slice of `make simulate`. `make planted` shows that it can fail."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation import findings
from tests.simulation.running import play
from tests.simulation.story import TRANSLATED_SEEDS, story_of

SEEDS = range(16)
# Rare meetings of an agent's filler with a cut reply or another branch, and of a turn with its sibling.
RARE_SEEDS = (1506, 1908, 5559, 6415, 6925, 8030, 9287)
LOOKALIKE_SEEDS = (507516, 513810, 514142, 515438)  # a turn was taken for its twin, or for a cut reply
SUMMARY_SEEDS = (100411,)  # the request for a summary is joined to a prompt that the target has answered
GUESS_SEEDS = (100713,)  # an unknown refusal comes between two of bound thinking
EMPTY_RESULT_SEEDS = (505623, 511417)  # a cache marker loses its block, and the one before is an empty result
STREAM_ERROR_SEEDS = (201, 248)  # an end marker follows an error inside a stream


@pytest.mark.parametrize(
    "seed",
    [*SEEDS, *RARE_SEEDS, *LOOKALIKE_SEEDS, *SUMMARY_SEEDS, *GUESS_SEEDS, *EMPTY_RESULT_SEEDS, *STREAM_ERROR_SEEDS],
)
def test_every_promise_holds(seed):
    assert not play(story_of(seed)).broken, f"make simulate ARGS='--replay {seed}'"


def test_translated_stories_reach_the_checks_for_translation():
    played = [play(story_of(seed)) for seed in TRANSLATED_SEEDS[2:8]]
    counts = sum((each.counts for each in played), Counter())

    assert [each.broken for each in played if each.broken] == []
    assert counts["requests", "answered in translation"] > 30
    assert counts["could fail", findings.Check(findings.OWN_TURNS)] > 20


def test_a_seed_replays_byte_for_byte():
    def sent():
        events = []
        play(story_of(3), events.append)
        tries = [each for event in events for each in getattr(event, "tries", ())]
        return [(re.sub(rb"/[^ \"]*/recall", b"", each.entry.raw), each.answer.body) for each in tries]

    first = sent()
    assert len(first) > 40
    assert first == sent()


def test_the_judges_import_nothing_from_the_product():
    here = Path(__file__).parent
    judges = [path for path in here.glob("*.py") if path.name != "process.py"]
    judges += [here / "../rig/cast.py", *here.glob("../double/**/*.py"), *here.glob("../simulated/**/*.py")]
    importing = re.compile(r"^\s*(from|import) wireprune", re.MULTILINE)

    assert [path for path in judges if importing.search(path.read_text()) and "test_" not in path.name] == []
