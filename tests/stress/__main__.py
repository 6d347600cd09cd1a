"""`make stress`: many conversations at once through two proxies on one map, one of which is killed again and again.

The other proxy lives through the whole run, so that a leak in it would show.
"""

import argparse
import copy
import http.client
import json
import random
import re
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tests.double import Provider, serve
from tests.rig import Client, wireprune_serve
from tests.rig.chance import TOOLS, random_model, random_tool, take_user_turn
from tests.rig.dialect_targets import ELSEWHERE, KEY, KEY_VARIABLE, PAIRS, setting_for
from tests.rig.promises import PROMISES, TRANSLATION_PROMISES, Judge, Thoughts
from tests.simulated import TARGETS, Agent, Habits
from tests.stress.leaks import MAX_BYTES_PER_REQUEST, MAX_RESIDENT_GROWTH, LeakMeter

WORKERS = 4
ROUNDS = 10  # After each, the workers stand still while the surviving proxy's memory is read.

# Some conversations ask for one model throughout. A rule moves them, and outages move them on to another host.
SHIFTED_EVERY = 5
ASKED, BY_RULE = (TARGETS["opus"]._replace(model=f"claude-{name}-5-5") for name in ("opus", "sonnet"))
SPARE_HOST, SPARE_MODEL = "api.z.ai", "glm-5.1"
# As many others are shifted to another dialect and back. Each pair of dialects has its own model, for a rule to name.
HOMES = {TARGETS[name].dialect: TARGETS[name] for name in ("opus", "gpt-chat", "gpt", "gemini")}
TRANSLATED = [HOMES[home]._replace(model=f"{HOMES[home].model}-to-{away}") for home, away in PAIRS]
SHIFT = {
    "targets": {
        **{name: setting_for(target) for name, target in ELSEWHERE.items()},
        "mid": {"model": BY_RULE.model, "dialect": "anthropic"},
        "spare": {
            "model": SPARE_MODEL,
            "dialect": "anthropic",
            "url": f"https://{SPARE_HOST}/api/anthropic",
            "key_env": KEY_VARIABLE,
        },
    },
    "rules": [
        {"name": "odd", "when": f"model.endsWith('{ASKED.model}') && turns % 4 > 0", "use": "mid", "revert": True},
        *(
            {"name": name, "when": f"model.endsWith('-to-{name}') && turns % 2 > 0", "use": name, "revert": True}
            for name in ELSEWHERE
        ),
    ],
    "fallback": [{"from": BY_RULE.model, "use": ["spare"]}],
}
# The log lines that are no warnings.
NEWS = re.compile(r"wireprune: (switch from|(the )?shift from|you chose) ")


class Ledger(dict):
    """Holds each of the double's entries only until the request's sender has judged it."""

    def append(self, entry):
        self[entry.headers["user-agent"]] = entry  # Few other headers reach a second host.


class Run:
    def __init__(self, args, provider, survivor, victim, meter):
        self.args, self.survivor, self.victim, self.meter = args, survivor, victim, meter
        self.ledger = provider.ledger = Ledger()
        self.thoughts = provider.script = Thoughts(provider.script)
        self.counts, self.broken, self.dialects, self.pairs = Counter(), Counter(), Counter(), Counter()
        self.warnings = set()
        self._true_turns, self._last_served = {}, {}
        self._victim_is_up = threading.Event()
        self._victim_is_up.set()
        self._lock, self._round_end = threading.Lock(), threading.Barrier(WORKERS, self._read_memory)
        self._deadline = time.monotonic() + args.minutes * 60

    @property
    def is_over(self):
        return self.counts["answered"] >= self.args.requests or time.monotonic() > self._deadline

    def abort(self):
        self._deadline = 0
        self._round_end.abort()

    def kill_again_and_again(self):
        rng = random.Random(self.args.seed)
        while self.counts["kills"] < self.args.kills and not self.is_over:
            time.sleep(rng.uniform(0, 0.05))  # so that a kill can fall at any point of a request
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
        self.warnings |= {line[9:] for line in proxy.output.splitlines()[1:] if not NEWS.search(line)}

    def work(self, worker):
        rng, judge = random.Random(f"{self.args.seed} {worker}"), Judge()
        conversations = [self._start(rng, n) for n in range(worker, self.args.conversations, WORKERS)]
        clients = {proxy: Client(proxy) for proxy in (self.survivor, self.victim)}
        for number in range(sys.maxsize):
            while self._is_round_over:
                clients[self.survivor].close()
                self._round_end.wait()
                if len(self.meter.readings) == ROUNDS:
                    return
            agent, cast = rng.choice(conversations)
            if switched := len(cast) > 1 and rng.random() < 0.25:
                cast.insert(0, cast.pop(rng.randrange(1, len(cast))))
            take_user_turn(rng, agent, f"{worker}.{number}")
            self._victim_is_up.wait(120)  # Or the survivor would take most of the load.
            client, tag = clients[rng.choice(list(clients))], f"stress/{worker}.{number}"
            agent.send = lambda m, url, headers, body, c=client, t=tag: _send(
                c, m, url, headers | {"user-agent": t}, body
            )
            outcome = agent.step(cast[0], stream=rng.random() < 0.8)
            entry = self.ledger.pop(tag, None)
            with self._lock:
                if entry and cast[0] in (ASKED, *TRANSLATED):
                    self._judge_shift(judge, agent, cast[0], outcome, entry)
                elif entry:
                    self.broken.update(judge.broken(agent, cast[0], outcome, entry))
                self._count(cast[0], outcome, switched)
                self.counts["to the survivor"] += client is clients[self.survivor]

    @property
    def _is_round_over(self):
        return self.is_over or self.counts["answered"] >= (len(self.meter.readings) + 1) * self.args.requests / ROUNDS

    def _read_memory(self):
        self.meter.read(self.survivor, self.counts["to the survivor"])
        print(f"  {self.counts['answered']} answered, {self.counts['kills']} kills", file=sys.stderr)

    def _judge_shift(self, judge, agent, asked, outcome, entry):
        """The agent takes every turn for the asked model's, so the judge is shown the true authors."""
        served, is_away = asked._replace(**entry.author._asdict()), entry.host != asked.host
        if (KEY in entry.keys) != is_away or len(entry.keys) > 1:
            self.broken["key at another host"] += 1
        if entry.outage:
            return  # The proxy died before the next attempt.
        if outcome.ok:
            self._true_turns[id(outcome.turn)] = replace(outcome.turn, author=served), outcome.turn
        seen = copy.copy(agent)
        seen.history = [self._true_turns.get(id(each), (each,))[0] for each in agent.history]
        sent = outcome.sent if served == asked else entry.raw
        faults = judge.broken(seen, served, replace(outcome, sent=sent, turn=outcome.turn and seen.history[-1]), entry)
        self.broken.update(faults)
        if asked in TRANSLATED:
            self.broken.update(self.thoughts.broken(seen.history, served, outcome, entry, is_away=is_away))
        if outcome.ok:
            self.counts[f"answered by {entry.model}"] += 1
            self.pairs[asked.dialect, served.dialect] += asked.dialect != served.dialect
            last = self._last_served.get(agent.session_id, served)
            self._last_served[agent.session_id] = served
            self.counts["shifts"] += last != served

    def _start(self, rng, number):
        agent = Agent(None, Habits.random(rng), run_tool=random_tool(rng), tools=TOOLS, session_id=f"s{number}")
        if number % SHIFTED_EVERY == 0:
            agent.habits = replace(agent.habits, session_header="x-session-id")
            return agent, [ASKED]
        if number % SHIFTED_EVERY == 1:  # An agent that drops its ids gets no turn back; the simulation has those.
            agent.habits = replace(agent.habits, session_header="x-session-id", ids="keep")
            return agent, [TRANSLATED[number // SHIFTED_EVERY % len(TRANSLATED)]]
        return agent, rng.sample(list(TARGETS.values()), rng.randint(2, 4))

    def _count(self, target, outcome, switched):
        self.counts["answered" if outcome.ok else "cut off"] += 1
        self.counts["switches"] += switched
        self.counts["largest"] = max(self.counts["largest"], len(outcome.sent))
        self.dialects[target.dialect] += outcome.ok


def _send(client, *request):
    try:
        return client.send(*request)
    except (OSError, http.client.HTTPException):
        client.close()
        return 0, {}, b""


def report(run, state, seconds):
    counts, readings = run.counts, run.meter.readings
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        ((integrity,),) = database.execute("PRAGMA integrity_check(1)")
    print(f"{counts['answered']} requests answered in {run.args.conversations} conversations, in {seconds:.0f} s")
    print(f"{counts['switches']} switches; {counts['kills']} kills; {counts['cut off']} requests met a dead proxy")
    print("By dialect:", ", ".join(f"{name} {count}" for name, count in sorted(run.dialects.items())))
    print(f"Largest request: {counts['largest'] / 1000:.0f} kB")
    by_rule, by_fallback = (counts[f"answered by {model}"] for model in (BY_RULE.model, SPARE_MODEL))
    print(f"{counts['shifts']} shifts; {by_rule} requests answered under a rule, {by_fallback} on a second host")
    print(f"{run.pairs.total()} requests answered in translation, in {len(+run.pairs)} pairs of dialects")
    for promise in (*PROMISES, *TRANSLATION_PROMISES, "key at another host"):
        print(f"{promise}: {run.broken[promise]}")
    print("Warnings:", *sorted(run.warnings) or ["none"])
    print("Map integrity:", integrity)
    print("The surviving proxy at each tenth:")
    print("  resident MB:", *(round(each.resident_with_caches / 2**20) for each in readings))
    print("  resident MB, caches emptied:", *(round(each.resident / 2**20) for each in readings))
    print("  MB in use, caches emptied:", *(f"{each.in_use / 2**20:.2f}" for each in readings))
    complete = counts["answered"] >= run.args.requests and counts["kills"] == run.args.kills
    leaks = run.meter.bytes_per_request > MAX_BYTES_PER_REQUEST
    print(f"Growth for each request: {run.meter.bytes_per_request:.0f} bytes, of {MAX_BYTES_PER_REQUEST} allowed")
    print(f"Resident growth in the second half: {run.meter.resident_growth:.2f}, of {MAX_RESIDENT_GROWTH} allowed")
    failures = {
        "it did not finish in time": not complete,
        "memory leaks": leaks,
        "resident memory grows": run.meter.resident_growth > MAX_RESIDENT_GROWTH,
        "the map is damaged": integrity != "ok",
        "nothing was translated": not run.pairs.total(),
        "a promise was broken": run.broken,
        "there were warnings": run.warnings,
    }
    failed = [failure for failure, happened in failures.items() if happened]
    print(f"FAILED: {'; '.join(failed)}" if failed else "Passed")
    return not failed


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"requests": 10_000, "conversations": 200, "kills": 50, "seed": 1, "minutes": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--leak", type=int, default=0, metavar="BYTES", help="plant a leak of this size for each request"
    )
    args, started = parser.parse_args(), time.monotonic()
    provider = Provider(random_model(random.Random(args.seed)), seed=args.seed)
    chance = random.Random(args.seed)
    provider.outage("overload", model=BY_RULE.model, retry_after=10, when=lambda _: chance.random() < 0.1)
    options = ("--host", "ollama.test", "--set", f"shift={json.dumps(SHIFT)}")
    with tempfile.TemporaryDirectory() as home, serve(provider) as server:
        meter, key = LeakMeter(Path(home, "bytes-in-use"), args.leak), {KEY_VARIABLE: KEY}
        survivor = wireprune_serve(home, *options, server=server, variables=key | meter.variables, prefix=meter.prefix)
        victim = wireprune_serve(home, *options, server=server, variables=key)
        with survivor, victim, ThreadPoolExecutor(WORKERS + 1) as pool:
            run = Run(args, provider, survivor, victim, meter)
            jobs = [pool.submit(run.kill_again_and_again), *(pool.submit(run.work, n) for n in range(WORKERS))]
            try:
                for job in as_completed(jobs):
                    job.result()
            finally:
                run.abort()
        run.note_warnings(survivor), run.note_warnings(victim)
        return not report(run, Path(home, "state"), time.monotonic() - started)


if __name__ == "__main__":
    sys.exit(main())
