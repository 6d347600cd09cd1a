"""`wireprune run -- COMMAND`. This process stays small; the proxy is its other child."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from wireprune.cli import common
from wireprune.launch import supervisor
from wireprune.support.errors import UserError
from wireprune.support.terminal import printable

_STOP_WAIT_S = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "wireprune run [options] -- COMMAND [ARGUMENT ...]"
    parser.add_argument("--record", metavar="FILE", help="add the model flows to FILE, without credentials")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    common.add_settings(parser, traffic=True)


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UserError("name the command to run, as in: wireprune run -- claude")
    with tempfile.TemporaryFile() as errors:
        # A session of its own keeps Ctrl-C and Ctrl-Z from the proxy, and -P keeps the project's modules from it.
        sidecar = [sys.executable, "-P", "-m", "wireprune.cli.sidecar"]
        proxy = subprocess.Popen(
            sidecar, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
        )
        assert proxy.stdin and proxy.stdout
        order = {"config": args.config, "assignments": args.assignments, "record": args.record, "program": command[0]}
        proxy.stdin.write(json.dumps(order).encode() + b"\n")
        proxy.stdin.flush()
        ready = json.loads(proxy.stdout.readline() or "{}")
        if "variables" not in ready:
            proxy.wait()
            errors.seek(0)
            raise UserError(
                ready.get("error") or f"the proxy did not start: {errors.read().decode(errors='replace')[-500:]}"
            )
        try:
            status = supervisor.supervise(command, os.environ | ready["variables"])
        except OSError as error:
            _stop(proxy)
            print(printable(f"wireprune: can't run {command[0]}: {error.strerror}"), file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        lines = _stop(proxy).get("lines", ["wireprune: warning: the proxy ended before the command did"])
    with suppress(OSError):  # the terminal may have hung up
        print(printable("\n".join(lines)), file=sys.stderr, flush=True)
    return supervisor.end_like(status)


def _stop(proxy: subprocess.Popen[bytes]) -> dict[str, Any]:
    try:
        return dict(json.loads(proxy.communicate(timeout=_STOP_WAIT_S)[0] or "{}"))
    except subprocess.TimeoutExpired:
        proxy.kill()
        return {}
