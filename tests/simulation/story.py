"""All that one seed decides: who takes part, and a list of moves.

Each move has its own seed, so it does much the same when others are taken out. That is what lets a story shrink.
"""

import random
import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

from tests.simulated import LOOKALIKES, TARGETS, Habits, Target
from tests.simulated.breakage import CarelessHabits

EVERYONE = TARGETS | LOOKALIKES
MOVES_PER_STORY = 70

# Moves by weight. A story has only some of the rarer kinds, so that one kind's excuses don't hide another's faults.
ALWAYS = {"step": 35, "switch": 18, "begin": 2}
SOMETIMES = {
    "fork": 4,
    "rewind": 5,
    "ask_another": 4,
    "compact": 3,
    "interrupt": 5,
    "overlap": 7,
    "bypass": 1.5,
    "restart": 1.5,
    "crash": 2,
    "settings": 4,
    "off": 1,
    "lock": 2,
    "failing_write": 2,
    "outage": 3,
    "unknown_refusal": 3,
}

OTHER_NAMES = {
    TARGETS["opus"]: "claude-opus-5-6-20260910",
    TARGETS["gpt"]: "gpt-5.5-2026-04-23",
    TARGETS["converse"]: "global.anthropic.claude-sonnet-5-6-v1:0",
    TARGETS["ollama"]: "llama3.3:latest",
}


class Shift(NamedTuple):
    source: Target
    to: Target
    url: str | None = None


SHIFTS = (
    Shift(TARGETS["opus"], TARGETS["sonnet"]),
    Shift(TARGETS["opus"], LOOKALIKES["deepseek-anthropic"], "https://api.deepseek.com/anthropic"),
    Shift(TARGETS["gpt"], TARGETS["gpt-mini"]),
    Shift(TARGETS["gpt"], LOOKALIKES["deepseek-responses"], "https://api.deepseek.com/v1"),
    Shift(TARGETS["gpt-chat"], TARGETS["mistral"], "https://api.mistral.ai/v1"),
    Shift(TARGETS["gpt-chat"], TARGETS["kimi"], "https://api.moonshot.ai/v1"),
    Shift(TARGETS["gemini"], TARGETS["gemini-flash"]),
    Shift(TARGETS["converse"], TARGETS["converse"]._replace(model="us.anthropic.claude-opus-5-6-v1:0")),
    Shift(TARGETS["ollama"], TARGETS["ollama"]._replace(model="gemma4:12b")),
    Shift(TARGETS["interactions"], TARGETS["interactions"]._replace(model="gemini-3.5-pro")),
)
_FAR = {
    TARGETS["sonnet"]: "https://api.anthropic.com",
    TARGETS["deepseek"]: "https://api.deepseek.com/v1",
    TARGETS["kimi"]: "https://api.moonshot.ai/v1",
    TARGETS["mistral"]: "https://api.mistral.ai/v1",
    TARGETS["gpt-mini"]: "https://api.openai.com/v1",
    LOOKALIKES["deepseek-responses"]: "https://api.deepseek.com/v1",
    TARGETS["gemini-flash"]: "https://generativelanguage.googleapis.com",
}
TRANSLATED_SHIFTS = tuple(
    Shift(source, to, url)
    for source in (TARGETS[name] for name in ("opus", "gpt", "gpt-chat", "gemini"))
    for to, url in _FAR.items()
    if to.dialect != source.dialect and to.host != source.host
)
TRANSLATED_SEEDS = range(3, sys.maxsize, 8)  # one story in eight
GUESS_SEEDS, OUTAGE_SEEDS, BROKEN_SEEDS = (range(first, sys.maxsize, 16) for first in (5, 6, 10))
_MOVES_WITH_BREAKS = ("step", "switch", "begin", "fork", "rewind", "compact", "restart", "settings")
CONDITIONS = ("turns >= 1", "turns >= 3", "turns % 3 == 1", "idle_min > 3.0", None)  # None leaves only the fallback


class Move(NamedTuple):
    kind: str
    seed: int


@dataclass(frozen=True)
class Story:
    seed: int
    cast: tuple[Target, ...]
    habits: Habits
    settings: dict
    shift: Shift | None
    condition: str | None
    processes: int  # that share the session map
    max_entries: int  # after which an agent begins anew
    moves: tuple[Move, ...]
    has_stock_answers: bool = True  # models often answer in the same words, so that turns look alike


def story_of(seed):
    if seed in BROKEN_SEEDS:
        return broken_story_of(seed)
    if seed in GUESS_SEEDS:
        return _guess_story_of(seed)
    return _outage_story_of(seed) if seed in OUTAGE_SEEDS else _usual_story_of(seed)


def broken_story_of(seed):
    """Every third move, or so, breaks a turn. The habits that can't write a broken turn are off."""
    story, rng = _usual_story_of(seed), random.Random(seed)
    kept = [move for move in story.moves if move.kind in _MOVES_WITH_BREAKS][:40]
    moves = tuple(Move("break_turn", move.seed) if rng.random() < 0.3 else move for move in kept)
    unfit = {"float_arguments": False, "respace_arguments": False, "cache_markers": False}
    return replace(story, moves=moves, habits=CarelessHabits(**vars(story.habits) | unfit))


def _outage_story_of(seed):
    """A model with a fallback fails often, and whole days pass, so that every cooldown ends."""
    story, rng = _usual_story_of(seed), random.Random(seed)
    shift = rng.choice(rng.choice([SHIFTS, TRANSLATED_SHIFTS]))
    kinds = rng.choices(["outage", "next_day", None], [2, 1, 7], k=len(story.moves))
    moves = tuple(Move(kind or move.kind, move.seed) for kind, move in zip(kinds, story.moves, strict=True))
    cast = shift.source, *story.cast[: rng.randrange(2)]
    return replace(story, cast=cast, shift=shift, condition=None, moves=moves)


def _guess_story_of(seed):
    """Many unknown refusals and unrecorded turns, and few look-alikes, whose excuses would hide a wrong guess."""
    story, rng = _usual_story_of(seed), random.Random(seed)
    weights = ALWAYS | {"unknown_refusal": 6, "passing_refusal": 9, "bypass": 9}
    weights |= {"fork": 3, "rewind": 3, "restart": 2, "settings": 2}
    kinds = rng.choices(list(weights), list(weights.values()), k=len(story.moves))
    moves = tuple(Move(kind, move.seed) for kind, move in zip(kinds, story.moves, strict=True))
    return replace(story, moves=moves, has_stock_answers=False)


def _usual_story_of(seed):
    rng = random.Random(seed)
    cast = rng.sample(list(EVERYONE.values()), rng.choice([2, 2, 3, 4]))
    shift = rng.choice(SHIFTS) if rng.random() < 0.25 else None
    if seed in TRANSLATED_SEEDS:
        shift = rng.choice(TRANSLATED_SHIFTS)
        cast = cast[: rng.choice([1, 2, 2])]  # so that most of its requests are for the shift's source
    if shift:
        cast[0] = shift.source
    elif rng.random() < 0.15:
        target, name = rng.choice(list(OTHER_NAMES.items()))
        cast[1:] = [target, target._replace(model=name)]
    density = rng.choice([0.25, 0.5, 0.8])
    weights = ALWAYS | {kind: weight for kind, weight in SOMETIMES.items() if rng.random() < density}
    disk_fails = "lock" in weights or "failing_write" in weights  # other processes don't see what waits for it
    processes = 2 if rng.random() < 0.25 and not disk_fails else 1
    kinds = rng.choices(list(weights), list(weights.values()), k=MOVES_PER_STORY)
    moves = tuple(Move(kind, rng.getrandbits(32)) for kind in kinds)
    habits, condition, max_entries = Habits.random(rng), rng.choice(CONDITIONS), rng.choice([6, 8, 10, 10, 24])
    if seed in TRANSLATED_SEEDS:
        condition = rng.choice(["true", "turns % 2 == 0", "turns % 2 == 1", "turns % 3 != 1", condition])
    return Story(seed, tuple(cast), habits, settings_of(rng), shift, condition, processes, max_entries, moves)


def settings_of(rng):
    """Thresholds are small, so that small results are trimmed."""
    head, tail = rng.choice([(0, 0), (40, 10), (20, 20)])
    return {
        "mode": rng.choice(["elide", "elide", "keep", "drop"]),
        "style": rng.choice(["inline", "record", "native", "auto"]),
        "keep_whole": rng.randrange(4),
        "threshold": head + tail + rng.choice([0, 100]),
        "head": head,
        "tail": tail,
        "recall": rng.random() < 0.1,
    }
