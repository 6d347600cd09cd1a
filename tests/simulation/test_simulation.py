"""A slice of `make simulate`, and proof that it can fail: each promise is broken on purpose, and caught."""

import re
from collections import Counter
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest

from tests.simulation import findings
from tests.simulation.running import play, shrink
from tests.simulation.story import TRANSLATED_SEEDS, story_of
from wireprune.gateway import call, options
from wireprune.model.plans import StoredPins
from wireprune.pruning import guessing
from wireprune.pruning.planning import planner
from wireprune.pruning.pruner import Pruner
from wireprune.pruning.rendering import renderer
from wireprune.store.session_map import SessionMap
from wireprune.translation import replies, sealing

SEEDS = range(16)
# Rare meetings of an agent's filler with a cut reply or another branch, and of a turn with its sibling.
RARE_SEEDS = (1506, 1908, 5559, 6415, 6925, 8030, 9287)
LOOKALIKE_SEEDS = (507516, 513810, 514142, 515438)  # a turn was taken for its twin, or for a cut reply
SUMMARY_SEEDS = (100411,)  # the request for a summary is joined to a prompt that the target has answered
EMPTY_RESULT_SEEDS = (505623, 511417)  # a cache marker loses its block, and the one before is an empty result
STREAM_ERROR_SEEDS = (201, 248)  # an end marker follows an error inside a stream


@pytest.mark.parametrize(
    "seed", [*SEEDS, *RARE_SEEDS, *LOOKALIKE_SEEDS, *SUMMARY_SEEDS, *EMPTY_RESULT_SEEDS, *STREAM_ERROR_SEEDS]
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


def wrap(monkeypatch, owner, name, alter):
    """`alter` gets the real result, and then the arguments."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: alter(real(*args, **options), *args))


def edit_bodies(monkeypatch, edit):
    wrap(monkeypatch, Pruner, "prepare", lambda done, *_: done._replace(body=done.body and edit(done.body)))


def never_repairs(monkeypatch):
    monkeypatch.setattr(options, "candidate_repairs", lambda *_: ())


def never_tests_a_guess(monkeypatch):
    wrap(monkeypatch, guessing, "_held", lambda held, *_: held and held._replace(is_due=False))


def alters_replies(monkeypatch):
    wrap(monkeypatch, call.Call, "pass_on", lambda chunk, *_: chunk.replace(b"stop", b"STOP"))


def respaces_every_request(monkeypatch):
    wrap(monkeypatch, Pruner, "prepare", lambda done, *_: done._replace(body=done.sent + b" "))


def guesses_authors(monkeypatch):
    wrap(monkeypatch, planner, "_is_foreign", lambda is_foreign, turn, _: is_foreign or not turn.stored)


def tells_calls_as_the_assistant(monkeypatch):
    edit_bodies(monkeypatch, lambda body: body.replace(b"Let me look.", b"Let me look. read(path)"))


def forgets_pins(monkeypatch):
    monkeypatch.setattr(SessionMap, "pins", lambda *_: StoredPins({}, frozenset()))


def forgets_branches(monkeypatch):
    monkeypatch.setattr(SessionMap, "branch_pins", lambda *_: [])


def leaves_results_without_calls(monkeypatch):
    monkeypatch.setattr(renderer.PlanIndex, "is_gone", lambda *_: False)


def stores_text(monkeypatch):
    wrap(monkeypatch, Pruner, "follow", lambda exchange, _, prepared: _leak(prepared) or exchange)


def _leak(prepared):
    (prepared.policy.settings.state_folder / "last-request").write_bytes(prepared.given)


PLANTED = {
    never_repairs: findings.NEVER_WORSE,
    never_tests_a_guess: findings.NOTHING_LOST,
    alters_replies: findings.WIRE_ONLY,
    respaces_every_request: findings.NOTHING_CHANGED,
    guesses_authors: findings.AUTHORSHIP,
    tells_calls_as_the_assistant: findings.NO_CALL_AS_TEXT,
    forgets_pins: findings.VIEW_GROWS,
    forgets_branches: findings.VIEW_GROWS,
    leaves_results_without_calls: findings.VALID,
    stores_text: findings.PRIVATE,
}


def first_to_break(promise, kinds=()):
    """Each story's rarer moves become those that the fault needs, which saves time."""
    for story in map(story_of, range(30, 90)):
        wanted = cycle(kinds or ["step"])
        moves = (
            move if move.kind == "switch" or move.seed % 2 else move._replace(kind=next(wanted)) for move in story.moves
        )
        story = replace(story, moves=tuple(move for move in moves if move.kind in ("step", "switch", *kinds)))
        if (found := play(story).broken) and found.promise == promise:
            return story
    return None


NEEDS = {
    never_repairs: ["unknown_refusal"],
    never_tests_a_guess: ["unknown_refusal"],
    guesses_authors: ["bypass"],
    forgets_branches: ["overlap", "settings"],
    forgets_pins: ["settings"],
}


@pytest.mark.parametrize("plant", PLANTED)
def test_a_planted_fault_is_caught(plant, monkeypatch):
    plant(monkeypatch)

    assert first_to_break(PLANTED[plant], NEEDS.get(plant, ()))


def loses_sealed_turns(monkeypatch):
    monkeypatch.setattr(sealing, "unseal", lambda *_: None)


def gives_away_real_ids(monkeypatch):
    monkeypatch.setattr(replies, "mint_id", lambda: "call_1")


def lets_reasoning_through(monkeypatch):
    def with_thought(written, translator, chunk):
        return written + translator.writer.text("Weighing") if b"Weighing" in chunk else written

    wrap(monkeypatch, replies.ReplyTranslator, "feed", with_thought)


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (loses_sealed_turns, findings.OWN_TURNS),
        (gives_away_real_ids, "ids that were not minted"),
        (lets_reasoning_through, "reasoning reached the agent"),
    ],
)
def test_a_planted_fault_in_translation_is_caught(plant, words, monkeypatch):
    plant(monkeypatch)

    assert any(words in str(play(story_of(seed)).broken) for seed in TRANSLATED_SEEDS[:10])


def test_a_failure_shrinks_to_a_few_moves(monkeypatch):
    leaves_results_without_calls(monkeypatch)
    shrunk = shrink(first_to_break(findings.VALID), findings.VALID)

    assert len(shrunk.moves) <= 3
    assert play(shrunk).broken.promise == findings.VALID
