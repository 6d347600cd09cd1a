"""Models write each kind of broken turn, and the conversation goes on."""

from collections import Counter

from tests.simulated.breakage import BREAKS
from tests.simulation.running import play
from tests.simulation.story import broken_story_of

SEEDS = (*range(4), 17, 41)  # the last two have DeepSeek's empty turn and Kimi's odd id


def played():
    return (play(broken_story_of(seed)) for seed in SEEDS)


def test_every_kind_is_written_and_every_promise_holds():
    counts = Counter()
    for seed, story in zip(SEEDS, played(), strict=True):
        assert not story.broken, f"seed {seed}"
        counts += story.counts

    assert all(counts["broken turn", kind] for kind in BREAKS)
