import argparse

from wireprune.cli import common
from wireprune.store import upkeep
from wireprune.support.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("conversation", nargs="?", help="its id from `wireprune stats`, or the start of it")
    parser.add_argument("--all", action="store_true", help="every conversation")
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    if args.all == (args.conversation is not None):
        raise UserError("give either a conversation's id or --all; `wireprune stats` lists the ids")
    session_map = upkeep.existing_map(common.settings_of(args).state_folder)
    count = upkeep.forget(session_map, None if args.all else upkeep.find(session_map, args.conversation))
    session_map.database.close()
    print(f"Forgot {count} conversation{'' if count == 1 else 's'}.")
    return 0
