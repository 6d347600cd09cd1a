import argparse
import json
import os
from contextlib import closing

from wireprune.cli import common
from wireprune.reports import phrases
from wireprune.reports import shifts as reports
from wireprune.settings import Settings
from wireprune.settings.targets import SHORT_FORM
from wireprune.store import shifts, upkeep
from wireprune.store.database import Database
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line, show

_ACTIONS = {
    "status": "list the active shifts, and the models that are avoided after a failure",
    "to": "move a conversation to a target now: `shift to TARGET [ID]`, where TARGET may be PROVIDER/MODEL",
    "away": "make `afk` true in every rule",
    "back": "make `afk` false",
    "reset": "end shifts, cooldowns and pauses, and let each rule fire again",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meanings = "; ".join(f"{action}: {meaning}" for action, meaning in _ACTIONS.items())
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="status", help=meanings)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="[TARGET] ID",
        help="a conversation's id, or the start of it; default: all, or for `to` the latest",
    )
    parser.add_argument("--json", action="store_true", help="print the status as JSON")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    # A move needs the config file, for its targets and for dry_run.
    settings = common.settings_of(args) if args.action == "to" else common.settings_or_state_only(args)
    folder = settings.state_folder
    common.warn_of_unapplied_change(settings)
    if args.action == "to":
        return _move(settings, args.words)
    if len(args.words) > 1:
        raise UserError(f"`shift {args.action}` takes one conversation's id at most")
    conversation = args.words[0] if args.words else None
    if args.action in ("away", "back"):
        if conversation is not None:
            raise UserError(f"`shift {args.action}` is for all conversations, and takes no id")
        with closing(Database(folder)) as database:
            shifts.set_away(database, args.action == "away")
        show(f"From the next prompt on, `afk` is {'true' if args.action == 'away' else 'false'}.")
    elif args.action == "reset":
        session_map = upkeep.existing_map(folder)
        with closing(session_map.database) as database:
            chosen = None if conversation is None else upkeep.find(session_map, conversation)
            show(f"Ended {phrases.count(shifts.reset(database, chosen), 'shift')}. Every rule can fire again.")
    elif args.json:
        print(json.dumps(reports.overview_json(shifts.overview(folder, conversation))))
    else:
        for line in reports.overview_lines(shifts.overview(folder, conversation)):
            show(one_line(line))
    return 0


def _move(settings: Settings, words: list[str]) -> int:
    if not 1 <= len(words) <= 2:
        named = "".join(f"{name}, " for name in settings.shift.all_targets)
        raise UserError(f"the form is `wireprune shift to TARGET [ID]`. As TARGET, give {named}any {SHORT_FORM}")
    name, *conversation = words
    if not (target := settings.shift.target_named(name)):
        advice = "" if "/" in name else ". If the proxy has a --config, give the same one here"
        raise UserError(f"`shift to` names {name!r}, {settings.shift.name_problem(name)}{advice}")
    if settings.shift.dry_run:
        raise UserError("shift.dry_run is on, so no conversation is moved; turn it off first")
    session_map = upkeep.existing_map(settings.state_folder)
    with closing(session_map.database) as database:
        chosen = upkeep.find(session_map, conversation[0]) if conversation else shifts.latest_conversation(database)
        if chosen is None:
            raise UserError("there is no conversation to move yet; send a prompt through wireprune first")
        moved = shifts.order(database, chosen, name)
    show(one_line(f"{moved} goes to {target.model} from its next request on. `wireprune shift reset` brings it back."))
    if target.key_env and name not in settings.shift.used_names:  # the proxy has checked those keys when it started
        here = "" if os.environ.get(target.key_env) else ", and it is not set here"
        show(f"{target.key_env} must have been set where wireprune was started{here}.")
        show("If the move can't be made, `wireprune status` will say why.")
    return 0
