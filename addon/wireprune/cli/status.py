import argparse
import json
import os
import sys
import threading
from contextlib import suppress

from wireprune.catalog.agents import STATUS_SESSION_KEYS
from wireprune.cli import common
from wireprune.launch import unapplied
from wireprune.reports.shifts import in_force
from wireprune.reports.status import Status, nothing_seen
from wireprune.settings import Settings, prices
from wireprune.store import ledger, shifts
from wireprune.support import jsonio
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line, printable, show

_WAIT_S = 0.2  # an agent writes at once, but any other caller may leave a pipe open and silent
_MAX_INPUT = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "conversation", nargs="?", help="its id, or the start of it; default: the session_id on stdin, or the latest"
    )
    parser.add_argument("--all", action="store_true", help="one line for each conversation, with its cost")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    settings = common.settings_or_state_only(args)
    folder = settings.state_folder
    if args.all or args.json:
        common.warn_of_unapplied_change(settings)
    if args.all:
        return _show_all(args, settings)
    asked_for = _session_on_stdin() if args.conversation is None else args.conversation
    found = ledger.read_current(folder, asked_for) if args.conversation is None else ledger.read(folder, asked_for)
    status = None
    if found:
        [(name, requests)] = found.items()
        overview = shifts.overview(folder, name)
        # Prices take a tenth of a second to load. A status bar gets the cost only while another model answers, since
        # the agent knows its own.
        is_for_status_bar = not (args.json or args.conversation or sys.stdout.isatty())
        needs_cost = not is_for_status_bar or in_force(overview.shifts.get(name, ()))
        status = Status(name, requests, overview, _prices(args, settings) if needs_cost else None)
    if args.json:
        print(json.dumps(status.as_json() if status else nothing_seen(asked_for)))
    else:
        warning = "config change not applied (run `wireprune doctor`); " if unapplied.reasons(folder) else ""
        show(one_line(f"wireprune: {warning}{status.as_line() if status else 'no request seen yet'}"))
    return 0


def _show_all(args: argparse.Namespace, settings: Settings) -> int:
    if args.conversation is not None:
        raise UserError("give a conversation's id or --all, not both")
    found, overview = ledger.read(settings.state_folder, None), shifts.overview(settings.state_folder)
    price_list = _prices(args, settings)
    latest_first = sorted(found, key=lambda name: found[name][-1].time, reverse=True)
    statuses = {name: Status(name, found[name], overview, price_list) for name in latest_first}
    if args.json:
        print(json.dumps([status.as_json() for status in statuses.values()]))
    else:
        for line in [f"{name}: {status.as_line()}" for name, status in statuses.items()] or ["No request seen yet."]:
            show(one_line(line))
    return 0


def _prices(args: argparse.Namespace, settings: Settings) -> prices.Prices | None:
    """A wrong prices file takes the cost away, and leaves the rest of the status."""
    path = common.prices_file(args, settings)
    try:
        return prices.load(path) if settings.shift.prices or path.exists() else prices.Prices()
    except UserError as error:
        print(one_line(f"wireprune: no cost is shown: {error}"), file=sys.stderr)
        return None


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
