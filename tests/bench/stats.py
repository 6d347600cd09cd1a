"""How `wireprune stats` grows with the map. Each checkout reads maps of its own format."""

import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from tests.bench import maps
from tests.bench.bench import ratios
from tests.rig import bare_environment

FEW, MANY, RUNS = 18_000, 180_000, 3
# Linux carries a parent's peak memory over to its child, so a small process starts the command and measures it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)
"""


def stats(bench):
    seconds, megabytes = {FEW: {}, MANY: {}}, {FEW: {}, MANY: {}}
    for name, programs in bench.checkouts.items():
        for requests in (FEW, MANY):
            with tempfile.TemporaryDirectory() as home:
                maps.log_requests(programs, Path(home, "wireprune"), bench.scaled(requests))
                runs = [_run(programs, Path(home), bench.scaled(requests)) for _ in range(bench.scaled(RUNS))]
            seconds[requests][name], megabytes[requests][name] = map(median, zip(*runs, strict=True))
    for unit, figures in (("CPU seconds", seconds), ("peak MB", megabytes)):
        bench.row(f"`stats` on {MANY:,} requests, {unit}", figures[MANY])
        bench.row(f"The same, against {FEW:,} requests", ratios(figures[MANY], figures[FEW]), 2)


def _run(programs, home, requests):
    command = [programs / "python", "-c", _MEASURE, programs / "wireprune", "stats", "--json"]
    environment = bare_environment(home, XDG_STATE_HOME=str(home))
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    totals = json.loads(done.stdout)["totals"]
    if totals["requests"] != requests or not totals["estimated"]["saving_usd"]:
        raise SystemExit(f"`stats` did not count and price {requests:,} requests: {totals}")
    return [float(figure) for figure in done.stderr.split()[-2:]]
