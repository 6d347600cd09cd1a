"""`make bench`: what each proxy costs, as ratios within one run. Linux only. docs/performance.md has the method."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

from tests.bench import arms, maps
from tests.bench.history import Conversation, WithIds, WithoutIds
from tests.bench.upstream import upstream
from tests.rig import ROOT, SCRIPTS, bare_environment

CROWDED = "wireprune, crowded map"
# Bytes, conversations, measured requests in each, and the most CPU against bare mitmdump.
SIZES = {"100 KB": (10**5, 6, 30, 1.5), "1 MB": (10**6, 3, 40, 1.5), "10 MB": (10**7, 1, 20, 3)}
LONG_REPLY_EVENTS, LONG_REPLIES = 10_000, 20


class Bench:
    def __init__(self, server, everyone, folder):
        self._server, self._everyone, self._rng = server, everyone, random.Random(1)
        self._maps = [folder / arm.name / "wireprune" for arm in everyone if arm.name.startswith("wireprune")]
        self.verdicts = []

    def after_a_switch(self, dialect, label, size, conversations, requests, events=0):
        """Each request goes to every arm in a shuffled order. Returns each arm's mean CPU."""
        chosen = [arm for arm in self._everyone if isinstance(dialect, WithIds) or arm.name not in arms.PEERS]
        firsts, samples = ({arm.name: [] for arm in chosen} for _ in range(2))
        for number in range(conversations):
            maps.teach(self._maps, conversation := Conversation(dialect, f"{label} {number}"), size)
            for arm in chosen:
                arm.connect()
            for count in range(1 + requests):
                path, body, self._server.reply = conversation.advance(dialect.models[1], small=True, events=events)
                for arm in self._rng.sample(chosen, len(chosen)):
                    (samples if count else firsts)[arm.name].append(arm.ask(path, body))
                    self._check(arm, count)
        cpu = {name: mean(sample.cpu for sample in taken) for name, taken in samples.items()}
        direct = samples["direct"]
        print(f"\n{label}, {dialect.name}")
        print(
            f"{'':24}{'CPU ms':>9}{'x bare':>8}{'added ms':>10}{'1st byte ms':>13}{'CPU ms at switch':>18}{'RSS MB':>8}"
        )
        for arm in chosen:
            taken = samples[arm.name]
            added = median(s.total for s in taken) - median(s.total for s in direct)
            print(
                f"{arm.name:24}{cpu[arm.name] * 1000:9.2f}{cpu[arm.name] / cpu['bare']:8.2f}{added * 1000:10.2f}"
                f"{median(s.first_byte for s in taken) * 1000:13.2f}"
                f"{median(s.cpu for s in firsts[arm.name]) * 1000:18.1f}{arm.resident_mb:8.0f}"
            )
        return cpu

    def _check(self, arm, own_turns):
        received = self._server.received
        calls = received.count(b'"type":"tool_use"') + received.count(b'{"functionCall":')
        if arm.name.startswith("wireprune") and calls != own_turns:
            raise SystemExit(f"{arm.name} sent {calls} calls, but the target had made {own_turns}")

    def judge(self, measure, value, limit):
        self.verdicts.append(f"{'met   ' if value <= limit else 'MISSED'} {measure}: {value:.2f} (at most {limit})")


def seconds_until_run_is_ready(home):
    started = time.perf_counter()
    command = [SCRIPTS / "wireprune", "run", "--", "echo"]
    with subprocess.Popen(
        command, env=bare_environment(home), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        run.stdout.readline()
        return time.perf_counter() - started


def cut_off_from_the_network():
    """The peers may call home, so with them the benchmark starts again in a namespace that has only loopback."""
    if "WIREPRUNE_ISOLATED" not in os.environ:
        os.environ["WIREPRUNE_ISOLATED"] = "1"
        again = [sys.executable, "-m", "tests.bench", *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers", action="store_true", help="install LiteLLM and headroom in .peers/, and compare")
    parser.add_argument("--turns", type=int, default=10**6, help="in the crowded map")
    parser.add_argument("--only", choices=[*SIZES, "reply", "paced"], action="append")
    args = parser.parse_args()
    if args.peers:
        versions = [f"{peer} {arms.install(peer)}" for peer in arms.PEERS]
        cut_off_from_the_network()
        print("Peers:", ", ".join(versions))
    with tempfile.TemporaryDirectory() as name, upstream() as server, ExitStack() as stack:
        folder, addon = Path(name), ROOT / "addon/main.py"
        print(f"Filling a map with {args.turns:,} turns", file=sys.stderr)
        maps.crowd(folder / CROWDED / "wireprune", args.turns)
        scripts = {"bare": Path(__file__).with_name("bare.py"), "wireprune": addon, CROWDED: addon}
        everyone = [arms.Arm("direct", server.server_port)]
        everyone += [arms.mitmdump(name, folder, server.url, script) for name, script in scripts.items()]
        everyone += [arms.litellm(folder, server.url), arms.headroom(folder, server.url)] if args.peers else []
        for arm in everyone[1:]:
            with arm:  # The first start compiles modules and makes a CA.
                time.sleep(1)
        for arm in everyone:
            stack.enter_context(arm)
        print("Start-up:", ", ".join(f"{arm.name} {arm.start_up:.2f} s" for arm in everyone[1:]))
        bench = Bench(server, everyone, folder)
        bench.judge(
            "seconds until `wireprune run` is ready", median(seconds_until_run_is_ready(folder) for _ in range(5)), 1.5
        )
        for label, (*shape, limit) in SIZES.items():
            for dialect in (WithIds(), WithoutIds()) if label in (args.only or SIZES) else ():
                cpu = bench.after_a_switch(dialect, label, *shape)
                bench.judge(f"CPU against bare, {label} {dialect.name}", cpu["wireprune"] / cpu["bare"], limit)
                bench.judge(f"crowded map against empty, {label} {dialect.name}", cpu[CROWDED] / cpu["wireprune"], 1.1)
            if label == "1 MB":
                bench.judge("resident MB at 1 MB", everyone[2].resident_mb, 110)
        for dialect in (WithIds(), WithoutIds()) if "reply" in (args.only or ["reply"]) else ():
            label = f"a reply of {LONG_REPLY_EVENTS:,} events"
            cpu = bench.after_a_switch(dialect, label, 20_000, LONG_REPLIES // 2, 2, LONG_REPLY_EVENTS)
            bench.judge(f"CPU against bare, {label} {dialect.name}", cpu["wireprune"] / cpu["bare"], 1.25)
        if "paced" in (args.only or ["paced"]):  # No target; it is how a model's reply really comes.
            server.pause = 0.002
            bench.after_a_switch(WithIds(), "100 KB, and a reply of 100 events 2 ms apart", 10**5, 2, 20, 86)
        print("\nTargets", *bench.verdicts, sep="\n")


main()
