"""`make stress`: many conversations at once through two proxies on one map, one of which is killed again and again.

The other proxy lives through the whole run, so that a leak in it would show.
"""

import argparse
import http.client
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from tests.double import Provider, serve
from tests.rig import Client, wireprune_serve
from tests.rig.chance import TOOLS, random_model, random_tool, take_user_turn
from tests.rig.promises import PROMISES, Judge
from tests.simulated import TARGETS, Agent, Habits

WORKERS = 4
TAG = "x-stress-request"
MAX_GROWTH = 1.1  # Of resident memory over the second half of the run.


class Ledger(dict):
    """Holds each of the double's entries only until the request's sender has judged it."""

    def append(self, entry):
        self[entry.headers[TAG]] = entry


class Run:
    def __init__(self, args, provider, survivor, victim):
        self.args, self.survivor, self.victim = args, survivor, victim
        self.ledger = provider.ledger = Ledger()
        self.counts, self.broken, self.dialects = Counter(), Counter(), Counter()
        self.resident_mb, self.warnings = [], set()
        self._victim_is_up = threading.Event()
        self._victim_is_up.set()
        self._lock = threading.Lock()
        self._deadline = time.monotonic() + args.minutes * 60

    @property
    def is_over(self):
        return self.counts["answered"] >= self.args.requests or time.monotonic() > self._deadline

    def abort(self):
        self._deadline = 0

    def kill_again_and_again(self):
        rng = random.Random(self.args.seed)
        while self.counts["kills"] < self.args.kills and not self.is_over:
            time.sleep(rng.uniform(0, 0.05))
            if self.counts["answered"] >= self._next_kill:
                self._victim_is_up.clear()
                self.victim.kill()
                self.note_warnings(self.victim)
                self.victim.start()
                with self._lock:
                    self.counts["kills"] += 1
                self._victim_is_up.set()

    @property
    def _next_kill(self):
        return (self.counts["kills"] + 1) * self.args.requests // (self.args.kills + 1)

    def note_warnings(self, proxy):
        self.warnings |= {line[9:] for line in proxy.output.splitlines()[1:]}

    def work(self, worker):
        rng, judge = random.Random(f"{self.args.seed} {worker}"), Judge()
        conversations = [self._start(rng, n) for n in range(worker, self.args.conversations, WORKERS)]
        clients = {proxy: Client(proxy) for proxy in (self.survivor, self.victim)}
        for number in range(sys.maxsize):
            if self.is_over:
                return
            agent, cast = rng.choice(conversations)
            if switched := rng.random() < 0.25:
                cast.insert(0, cast.pop(rng.randrange(1, len(cast))))
            take_user_turn(rng, agent, f"{worker}.{number}")
            self._victim_is_up.wait(120)  # Or the survivor would take most of the load.
            client, tag = clients[rng.choice(list(clients))], f"{worker}.{number}"
            agent.send = lambda m, url, headers, body, c=client, t=tag: _send(c, m, url, headers | {TAG: t}, body)
            outcome = agent.step(cast[0], stream=rng.random() < 0.8)
            entry = self.ledger.pop(tag, None)
            with self._lock:
                self.broken.update(judge.broken(agent, cast[0], outcome, entry) if entry else [])
                self._count(cast[0], outcome, switched)

    def _start(self, rng, number):
        agent = Agent(None, Habits.random(rng), run_tool=random_tool(rng), tools=TOOLS, session_id=f"s{number}")
        return agent, rng.sample(list(TARGETS.values()), rng.randint(2, 4))

    def _count(self, target, outcome, switched):
        self.counts["answered" if outcome.ok else "cut off"] += 1
        self.counts["switches"] += switched
        self.counts["largest"] = max(self.counts["largest"], len(outcome.sent))
        self.dialects[target.dialect] += outcome.ok
        if outcome.ok and self.counts["answered"] % max(1, self.args.requests // 10) == 0:
            self.resident_mb.append(round(psutil.Process(self.survivor.process.pid).memory_info().rss / 2**20))
            print(f"  {self.counts['answered']} answered, {self.counts['kills']} kills", file=sys.stderr)


def _send(client, *request):
    try:
        return client.send(*request)
    except (OSError, http.client.HTTPException):
        client.close()
        return 0, {}, b""


def report(run, state, seconds):
    counts, memory = run.counts, run.resident_mb
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        ((integrity,),) = database.execute("PRAGMA integrity_check(1)")
    print(f"{counts['answered']} requests answered in {run.args.conversations} conversations, in {seconds:.0f} s")
    print(f"{counts['switches']} switches; {counts['kills']} kills; {counts['cut off']} requests met a dead proxy")
    print("By dialect:", ", ".join(f"{name} {count}" for name, count in sorted(run.dialects.items())))
    print(f"Largest request: {counts['largest'] / 1000:.0f} kB")
    for promise in PROMISES:
        print(f"{promise}: {run.broken[promise]}")
    print("Warnings:", *sorted(run.warnings) or ["none"])
    print("Map integrity:", integrity)
    print("Resident MB of the surviving proxy, at each tenth:", *memory)
    complete = counts["answered"] >= run.args.requests and counts["kills"] == run.args.kills
    flat = complete and max(memory) <= MAX_GROWTH * memory[len(memory) // 2 - 1]
    passed = flat and integrity == "ok" and not run.broken and not run.warnings
    print("Passed" if passed else "FAILED" if complete else "FAILED: it did not finish in time")
    return passed


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"requests": 10_000, "conversations": 200, "kills": 50, "seed": 1, "minutes": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args, started = parser.parse_args(), time.monotonic()
    provider = Provider(random_model(random.Random(args.seed)), seed=args.seed)
    with tempfile.TemporaryDirectory() as home, serve(provider) as server:
        survivor, victim = (wireprune_serve(home, "--host", "ollama.test", server=server) for _ in range(2))
        with survivor, victim, ThreadPoolExecutor(WORKERS + 1) as pool:
            run = Run(args, provider, survivor, victim)
            jobs = [pool.submit(run.kill_again_and_again), *(pool.submit(run.work, n) for n in range(WORKERS))]
            try:
                for job in jobs:
                    job.result()
            finally:
                run.abort()
        run.note_warnings(survivor), run.note_warnings(victim)
        return not report(run, Path(home, "state"), time.monotonic() - started)


if __name__ == "__main__":
    sys.exit(main())
