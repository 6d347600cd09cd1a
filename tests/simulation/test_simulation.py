"""A slice of `make simulate`. `make planted` shows that it can fail."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation import findings
from tests.simulation.running import play
from tests.simulation.story import TRANSLATED_SEEDS, story_of

SEEDS = (
    *range(16),
    *(1506, 1908, 5559, 6415, 6925, 8030, 9287),  # a filler meets a cut reply or another branch, or a turn its sibling
    *(507516, 513810, 514142, 515438),  # a turn looks like its twin, or like a cut reply
    100411,  # the request for a summary is joined to a prompt that the target has answered
    100713,  # an unknown refusal comes between two of bound thinking
    *(505623, 511417),  # a cache marker loses its block, and the one before is an empty result
    *(201, 248),  # an end marker follows an error inside a stream
    *(101173, 2000341),  # an unknown refusal leads to the repair of a long id, or of an empty result
    *(101114, 2000362),  # after a broken turn, the agent lengthens every id
    2001429,  # the repair of a flaw that the model has answered is a guess
    2001147,  # a repaired turn says the same as one that is not
    3000016,  # a guess was tested by requests whose replies the agent threw away
    3000106,  # a broken turn is refused in words that name no cause
    2000164,  # the reply under a guess is empty
    2000762,  # a broken image first reaches a model with the request for a summary
    2001060,  # the agent strips a shifted turn of its reasoning, and asks its author
    *(4000013, 4000112),  # a reply that was cut too short to know is taken for foreign, in style record
    4000430,  # a request takes up the guess that another made between two of its attempts
    4000774,  # a rate limit has the very words of a spent quota
    4001526,  # Claude, as a fallback, has nothing to say after its own call
    4002606,  # an agent's filler is taken for a cut reply, and the next history lacks the filler
    4002922,  # a repair in one fork replaces pins that another shares
    *(4000910, 4004124),  # in style record, the target's answer has another model's twin
    4000819,  # an agent edits the history while Claude answers in translation, with no call
    4000068,  # an agent strips an answered turn of its reasoning
    3000939,  # in mode drop, the request for a summary is joined to an earlier prompt
    3001446,  # after a rewind, the same prompt is sent again
    3001533,  # style record moves the reply that closed a loop of unsigned calls
    *(2001698, 3000294),  # a server error meets a repaired view, or mode off follows a guess
    4005851,  # mode off leaves a call real in translation
    3002117,  # a guess's test passes after a known repair
    3002108,  # a history holds an empty turn
    *(77, 7000065, 7001153),  # one dialect joins the prompts before a first turn, and another parts them
    *(7000016, 7000324),  # an overlapping request renews a guess, or is the first to answer an unrecorded turn
)


@pytest.mark.parametrize("seed", SEEDS)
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
