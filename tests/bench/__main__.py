"""`make bench`: what each proxy costs, as ratios within one run. Linux only. docs/performance.md has the method."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

from tests.bench import arms, maps, shifts
from tests.bench.bench import BARE, CROWDED, OTHER, OURS, Bench
from tests.bench.loads import LOADS
from tests.bench.upstream import upstream
from tests.rig import ROOT, SCRIPTS, bare_environment


def seconds_until_run_is_ready(programs, home):
    started = time.perf_counter()
    command = [programs / "wireprune", "run", "--", "echo"]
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
    if others := [name for name, link in psutil.net_if_stats().items() if link.isup and name != "lo"]:
        raise SystemExit(f"The peers run with loopback alone, but this namespace also has {', '.join(others)}")


def proxies(args, folder, url):
    yield arms.mitmdump(BARE, folder, url, Path(__file__).with_name("bare.py"))
    yield arms.mitmdump(OURS, folder, url, ROOT / "addon/main.py")
    if other := args.against:
        yield arms.mitmdump(OTHER, folder, url, other / "addon/main.py", other / ".venv/bin")
    if "crowded" in args.loads:
        print(f"Filling a map with {args.turns:,} turns", file=sys.stderr)
        maps.crowd(folder / CROWDED / "wireprune", args.turns)
        yield arms.mitmdump(CROWDED, folder, url, ROOT / "addon/main.py")
    if "shifts" in args.loads:
        yield from shifts.proxies(folder, url, args.against)
    if args.peers:
        yield from (arms.litellm(folder, url), arms.headroom(folder, url))


def main():
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"any of {', '.join(LOADS)}; default: all")
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="also run another checkout, from its .venv")
    parser.add_argument("--peers", action="store_true", help="install LiteLLM and headroom in .peers/, and compare")
    parser.add_argument("--turns", type=int, default=10**6, help="in the crowded map")
    parser.add_argument("--scale", type=float, default=1, help="below 1, a quick check whose figures mean little")
    args = parser.parse_args()
    if unknown := [name for name in args.loads if name not in LOADS]:
        parser.error(f"there is no load {unknown[0]!r}; there are {', '.join(LOADS)}")
    if args.against and not (args.against / ".venv/bin/mitmdump").exists():
        parser.error(f"{args.against} has no .venv; run `make demo` there")
    args.loads, args.against = args.loads or list(LOADS), args.against and args.against.absolute()
    if args.peers:
        for peer in arms.PEERS:
            arms.install(peer)
        cut_off_from_the_network()
        print("Peers:", ", ".join(f"{peer} {arms.version(peer)}" for peer in arms.PEERS))
    with tempfile.TemporaryDirectory() as name, upstream() as server, ExitStack() as stack:
        everyone = [arms.Arm("direct", server.server_port), *proxies(args, Path(name), server.url)]
        checkouts = {OURS: SCRIPTS} | ({OTHER: args.against / ".venv/bin"} if args.against else {})
        bench = Bench(server, [stack.enter_context(arm) for arm in everyone], args.scale, checkouts)
        try:
            for load in args.loads:
                started = time.perf_counter()
                bench.choose()
                LOADS[load](bench)
                print(f"{load}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
            if "memory" in args.loads:
                seconds = {
                    arm: median(seconds_until_run_is_ready(programs, Path(name, arm)) for _ in range(bench.scaled(5)))
                    for arm, programs in checkouts.items()
                }
                bench.row("Seconds until `wireprune run` starts its command", seconds, 1.5)
        finally:
            print(bench.table())


main()
