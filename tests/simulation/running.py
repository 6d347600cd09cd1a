"""Plays a story in a fresh state folder, and shrinks one that fails."""

import gc
import os
import signal
import tempfile
import time
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from tests.simulated import Habits
from tests.simulated.breakage import CarelessHabits
from tests.simulation.broken import BreakingPlayer
from tests.simulation.findings import Broken
from tests.simulation.machine import Machine
from tests.simulation.moves import Player
from tests.simulation.story import story_of
from tests.simulation.world import KEY_VARIABLE, SPARE_KEY

STORIES_PER_BATCH = 5
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Played(NamedTuple):
    counts: Counter
    broken: Broken | None


def play(story, tell=None):
    """`tell` gets each move's kind, and each request as it ends."""
    player = BreakingPlayer if isinstance(story.habits, CarelessHabits) else Player
    os.environ[KEY_VARIABLE] = SPARE_KEY
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder, (machine := Machine(Path(folder))).running():
        world, broken = player(story, machine, tell), None
        try:
            world.play()
        except Broken as error:
            broken = error
    return Played(world.counts + world.oracle.counts, broken)


def start_worker():
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the workers too, and they must finish their batches
    gc.freeze()
    gc.set_threshold(50_000)


def play_batch(first):
    started, counts, faults = time.process_time(), Counter(), []
    for seed in range(first, first + STORIES_PER_BATCH):
        try:
            played = play(story_of(seed))
        except Exception as error:
            faults.append(f"seed {seed}: the simulation itself failed: {error!r}")
            continue
        counts += played.counts
        if played.broken:
            faults.append(f"seed {seed}: {str(played.broken)[:160]}")
    return counts, faults, time.process_time() - started


def shrink(story, promise):
    """A story that still breaks the promise, and no longer does without any one move or habit."""

    def fails(candidate):
        broken = play(candidate).broken
        return broken and broken.promise == promise

    while True:
        before = story
        size = len(story.moves) // 2
        while size:
            for start in reversed(range(0, len(story.moves), size)):
                if fails(shorter := replace(story, moves=story.moves[:start] + story.moves[start + size :])):
                    story = shorter
            size //= 2
        for field in fields(Habits):
            plainer = replace(story, habits=replace(story.habits, **{field.name: field.default}))
            if plainer != story and fails(plainer):
                story = plainer
        for change in ({"shift": None}, {"processes": 1}):
            if (plainer := replace(story, **change)) != story and fails(plainer):
                story = plainer
        if story == before:
            return story
