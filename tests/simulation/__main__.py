"""`make simulate`: plays stories from consecutive seeds until enough requests have been judged."""

import argparse
import gc
import sys
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from itertools import count, groupby

from tests.simulation.running import STORIES_PER_BATCH, play, play_batch, shrink
from tests.simulation.story import story_of
from tests.simulation.telling import tell_story

REQUESTS = "requests", "from agents"
PROGRESS_EVERY_S = 30
MAX_FAULTS = 40


def main():
    parser = argparse.ArgumentParser(prog="make simulate", description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="stop after this many (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first story (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes (default: %(default)s)")
    parser.add_argument("--replay", type=int, nargs="+", metavar="SEED", help="tell a story, shrunk if it fails")
    parser.add_argument("--bodies", action="store_true", help="with --replay, print what each provider got")
    options = parser.parse_args()
    if options.replay:
        return any([replay(seed, options.bodies) for seed in options.replay])  # noqa: C419
    return simulate(options.seed, options.requests, options.jobs)


def replay(seed, bodies):
    story = story_of(seed)
    broken = play(story).broken
    return bool(tell_story(shrink(story, broken.promise) if broken else story, bodies=bodies))


def simulate(seed, wanted, jobs):
    """Batches are counted in the order of their seeds, so the result doesn't depend on `jobs`."""
    counts, faults, stories, cpu_s = Counter(), 0, 0, 0.0
    firsts, started = count(seed, STORIES_PER_BATCH), time.monotonic()
    reported = started
    with ProcessPoolExecutor(jobs, initializer=gc.freeze) as pool:
        pending = deque(pool.submit(play_batch, next(firsts)) for _ in range(2 * jobs))
        while counts[REQUESTS] < wanted and faults < MAX_FAULTS:
            counted, found, took = pending.popleft().result()
            pending.append(pool.submit(play_batch, next(firsts)))
            counts, faults, stories, cpu_s = (
                counts + counted,
                faults + len(found),
                stories + STORIES_PER_BATCH,
                cpu_s + took,
            )
            for fault in found:
                print(fault, flush=True)
            if (now := time.monotonic()) - reported > PROGRESS_EVERY_S:
                reported = now
                print(f"{counts[REQUESTS]:,} requests, {faults} faults, {now - started:.0f} s", flush=True)
        pool.shutdown(cancel_futures=True)
    for heading, rows in groupby(sorted(counts.items()), lambda row: row[0][0]):
        print(heading, *(f"{number:>11,}  {name}" for (_, name), number in rows), sep="\n")
    print(f"{counts[REQUESTS]:,} requests in seeds {seed} to {seed + stories - 1}: {faults} faults", end=". ")
    print(f"{time.monotonic() - started:.0f} s, {counts[REQUESTS] / cpu_s:.0f} requests per CPU-second.")
    if faults:
        print("To see one shrunk: make simulate ARGS='--replay SEED'")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
