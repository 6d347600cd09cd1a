import argparse
import json
from contextlib import closing

from wireprune.cli import common
from wireprune.reports import phrases
from wireprune.reports import shifts as reports
from wireprune.store import shifts, upkeep
from wireprune.store.database import Database
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line, show

_ACTIONS = {
    "status": "list the shifts that hold, and the models that are cooling down",
    "away": "make `afk` true in every rule",
    "back": "make `afk` false",
    "reset": "end shifts, cooldowns and pauses, and let each rule fire again",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meanings = "; ".join(f"{action}: {meaning}" for action, meaning in _ACTIONS.items())
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="status", help=meanings)
    parser.add_argument("conversation", nargs="?", help="for status and reset: its id, or the start; default: all")
    parser.add_argument("--json", action="store_true", help="print the status as JSON")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    settings = common.settings_of(args)
    folder = settings.state_folder
    if args.action in ("away", "back"):
        if args.conversation is not None:
            raise UserError(f"`shift {args.action}` is for all conversations, and takes no id")
        with closing(Database(folder)) as database:
            shifts.set_away(database, args.action == "away")
        show(f"From the next prompt on, `afk` is {'true' if args.action == 'away' else 'false'}.")
    elif args.action == "reset":
        session_map = upkeep.existing_map(folder)
        with closing(session_map.database) as database:
            chosen = None if args.conversation is None else upkeep.find(session_map, args.conversation)
            show(f"Ended {phrases.count(shifts.reset(database, chosen), 'shift')}. Every rule can fire again.")
    elif args.json:
        print(json.dumps(reports.overview_json(shifts.overview(folder, args.conversation))))
    else:
        for line in reports.overview_lines(shifts.overview(folder, args.conversation)):
            show(one_line(line))
    return 0
