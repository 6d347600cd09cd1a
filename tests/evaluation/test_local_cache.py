"""The cache benchmark, with a second provider double standing in for the real server."""

from itertools import pairwise

from tests.bench import local_cache
from tests.double import Provider, serve
from wireprune.evaluation.client import Client


def test_only_the_sliding_window_loses_the_previous_prompt():
    with serve(Provider()) as server:
        client = Client(f"{server.url}/v1")
        untouched, pruned, sliding = (
            local_cache.measure(client, "new", *local_cache.ARMS[arm])
            for arm in ("untouched", "wireprune, inline", "sliding window")
        )

    def holds(usages):
        return [now.cached == before.prompt for before, now in pairwise(usages)]

    assert holds(untouched) == holds(pruned) == [True] * 19
    assert not any(holds(sliding)[local_cache.WINDOW :])
    assert pruned[0].prompt < untouched[0].prompt
