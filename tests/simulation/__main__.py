"""`make simulate`: plays stories from consecutive seeds until enough requests have been judged."""

import argparse
import signal
import sys
import threading
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from itertools import count, groupby

from tests.simulation.findings import LEAST_SHARE, shares
from tests.simulation.running import STORIES_PER_BATCH, play, play_batch, shrink, start_worker
from tests.simulation.story import story_of
from tests.simulation.telling import tell_story

REQUESTS = "requests", "from agents"
PROGRESS_EVERY_S = 30
_SHARE_COLUMNS = ("applies", "could fail", "unexcused")


def main():
    parser = argparse.ArgumentParser(prog="make simulate", description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="stop after this many (default: %(default)s)")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long, if that is sooner")
    parser.add_argument("--seed", type=int, default=0, help="of the first story (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes (default: %(default)s)")
    parser.add_argument("--replay", type=int, nargs="+", metavar="SEED", help="tell a story, shrunk if it fails")
    parser.add_argument("--bodies", action="store_true", help="with --replay, print what each provider got")
    options = parser.parse_args()
    if options.replay:
        return any([replay(seed, options.bodies) for seed in options.replay])  # noqa: C419
    return simulate(options.seed, options.requests, options.minutes, options.jobs)


def replay(seed, bodies):
    story = story_of(seed)
    broken = play(story).broken
    return bool(tell_story(shrink(story, broken.promise) if broken else story, bodies=bodies))


def simulate(seed, wanted, minutes, jobs):
    """Batches are counted in the order of their seeds, so the result doesn't depend on `jobs`."""
    counts, faults, stories, cpu_s = Counter(), 0, 0, 0.0
    firsts, started, interrupted = count(seed, STORIES_PER_BATCH), time.monotonic(), threading.Event()
    reported = now = started
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    with ProcessPoolExecutor(jobs, initializer=start_worker) as pool:
        pending = deque(pool.submit(play_batch, next(firsts)) for _ in range(2 * jobs))
        while not stories or (counts[REQUESTS] < wanted and now - started < 60 * minutes and not interrupted.is_set()):
            counted, found, took = pending.popleft().result()
            pending.append(pool.submit(play_batch, next(firsts)))
            counts.update(counted)
            faults, stories, cpu_s = faults + len(found), stories + STORIES_PER_BATCH, cpu_s + took
            for fault in found:
                print(fault, flush=True)
            if (now := time.monotonic()) - reported > PROGRESS_EVERY_S:
                reported, so_far = now, f"{counts[REQUESTS]:,} requests to seed {seed + stories - 1}"
                print(f"{so_far}, {faults} faults, {now - started:.0f} s", flush=True)
        pool.shutdown(cancel_futures=True)
    missed = summarise(counts)
    print(f"{counts[REQUESTS]:,} requests in seeds {seed} to {seed + stories - 1}: {faults} faults", end=". ")
    print(f"{time.monotonic() - started:.0f} s, {counts[REQUESTS] / cpu_s:.0f} requests per CPU-second.")
    if faults:
        print("To see one shrunk: make simulate ARGS='--replay SEED'")
    return bool(faults or missed)


def summarise(counts):
    """Returns the checks that could have failed too seldom."""
    plain = sorted(row for row in counts.items() if row[0][0] not in _SHARE_COLUMNS)
    for heading, rows in groupby(plain, lambda row: row[0][0]):
        print(heading, *(f"{number:>11,}  {name}" for (_, name), number in rows), sep="\n")
    print(f"{'applies to':>11}  could fail  no turn excused")
    for check, applies, could_fail, unexcused in shares(counts):
        print(f"{applies:>11,}  {could_fail / applies:>10.1%}  {unexcused / applies:>15.1%}  {check}")
    missed = [share.check for share in shares(counts) if not share.is_enough]
    for check in missed:
        print(f"MISSED: '{check}' could have failed in no more than {LEAST_SHARE:.0%} of its requests.")
    return missed


if __name__ == "__main__":
    sys.exit(main())
