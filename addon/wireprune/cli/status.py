import argparse
import json
import os
import sys
import threading
from contextlib import suppress

from wireprune.catalog.agents import STATUS_SESSION_KEYS
from wireprune.cli import common
from wireprune.reports.status import Status
from wireprune.store import ledger, shifts
from wireprune.support import jsonio
from wireprune.support.terminal import one_line, printable, show

_WAIT_S = 0.2  # an agent writes at once, but any other caller may leave a pipe open and silent
_MAX_INPUT = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "conversation", nargs="?", help="its id, or the start of it; default: the session_id on stdin, or the latest"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    folder, session = common.settings_of(args).state_folder, None
    if args.conversation is None:
        found = ledger.read_current(folder, session := _session_on_stdin())
    else:
        found = ledger.read(folder, args.conversation)
    made = shifts.overview(folder, *found).shifts if found else {}
    status = next((Status(name, requests, made.get(name, ())) for name, requests in found.items()), None)
    if args.json:
        nothing = {"id": args.conversation or session, "last_used": None, "shift": None, "latest": None}
        print(json.dumps(status.as_json() if status else nothing | {"requests": 0, "switches": 0, "prefix_moves": 0}))
    else:
        show(one_line(f"wireprune: {status.as_line() if status else 'no request seen yet'}"))
    return 0


def _session_on_stdin() -> str | None:
    if not sys.stdin or sys.stdin.isatty():
        return None
    received = bytearray()
    reader = threading.Thread(target=_read_stdin, args=(received,), daemon=True)
    reader.start()
    reader.join(_WAIT_S)
    try:
        given = json.loads(bytes(received))
    except (ValueError, RecursionError):
        return None
    session = jsonio.string(given, *STATUS_SESSION_KEYS) if isinstance(given, dict) else ""
    return printable(session) or None


def _read_stdin(received: bytearray) -> None:
    """Reads the file descriptor directly, since Python can't exit while a thread holds the lock of sys.stdin."""
    with suppress(OSError):
        while len(received) < _MAX_INPUT and (piece := os.read(sys.stdin.fileno(), _MAX_INPUT)):
            received += piece
