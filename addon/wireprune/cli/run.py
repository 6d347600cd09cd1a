"""`wireprune run -- COMMAND`. This process stays small; the proxy is its other child."""

import argparse
import os
import sys
import time
from contextlib import suppress
from typing import Any

from wireprune.cli import common
from wireprune.launch import daemons, supervisor
from wireprune.launch.restarter import ProxyRestarter
from wireprune.reports import run_summary
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line, printable

_SIDECAR = (sys.executable, "-P", "-m", "wireprune.cli.sidecar")  # -P: never import from the user's project
_TIME_TO_READ_S = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "wireprune run [options] -- COMMAND [ARGUMENT ...]"
    parser.add_argument("--record", metavar="FILE", help="add the agent's requests and replies to FILE, without keys")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    common.add_settings(parser, traffic=True)


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UserError("name the command to run, as in: wireprune run -- claude")
    startup = {"config": args.config, "assignments": args.assignments, "record": args.record, "parent": os.getpid()}
    restarter = ProxyRestarter(_SIDECAR, startup)
    variables = restarter.start()
    command = daemons.with_bypass_flag(command)
    _warn_at_once(daemons.warnings(command))
    try:
        status = supervisor.supervise(command, os.environ | variables)
    except OSError as error:
        restarter.finish()
        is_missing = isinstance(error, FileNotFoundError)
        advice = ". Install it, or give its full path; a shell alias can't be run" if is_missing else ""
        _say([f"wireprune: can't run {command[0]}: {error.strerror}{advice}"])
        return 127 if is_missing else 126
    _say(_summary(command[0], restarter.finish(), restarter))
    return supervisor.exit_like(status)


def _warn_at_once(warnings: list[str]) -> None:
    if warnings:
        _say([f"wireprune: warning: {warning}" for warning in warnings])
        if sys.stderr.isatty():  # the agent is about to take the screen
            time.sleep(_TIME_TO_READ_S)


def _summary(program: str, reports: list[dict[str, Any]], restarter: ProxyRestarter) -> list[str]:
    seen = [run_summary.Traffic(**report.get("traffic", {})) for report in reports]
    lines = [
        *run_summary.of_deaths(restarter.deaths, gave_up=restarter.gave_up),
        *run_summary.of_traffic(program, seen),
    ]
    if (last := reports[-1]).get("descendants"):
        lines.append(one_line(run_summary.of_descendants(last["descendants"], last["pid"], last["place"]["port"])))
    return lines


def _say(lines: list[str]) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(printable("\n".join(lines)), file=sys.stderr, flush=True)
