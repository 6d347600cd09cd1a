"""The `wireprune` command. Each subcommand's module is loaded only when it is the one that runs."""

import argparse
import importlib
import os
import sys

from wireprune.support.errors import UserError
from wireprune.support.terminal import printable

_COMMANDS = {
    "run": ("run", "run an agent behind the proxy: wireprune run -- claude"),
    "serve": ("serve", "run the proxy by itself, until you stop it"),
    "env": ("env", "print the variables that point a shell at `wireprune serve`"),
    "init": ("init", "write a config file from the keys and local servers that are found"),
    "doctor": ("doctor", "check the set-up, list where conversations may go, and with --probe try each target"),
    "script": ("script", "print the path for `mitmdump -s` or `mitmweb -s`"),
    "demo": ("demo", "show a switch from A to B to A, with no key and no network"),
    "stats": ("stats", "show what was done and what it saved"),
    "status": ("status", "print one line about the current conversation, for a status bar"),
    "shift": ("shift", "move a conversation to another model, show or reset shifts, or say that you are away"),
    "replay": ("replay", "show what wireprune would do to a flow file or a HAR"),
    "forget": ("forget", "delete wireprune's records of one conversation, or of all"),
    "eval": ("evaluate", "find the best narration style for a model"),
}


def _dispatch(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("wireprune", description="Lets a coding agent switch model mid-conversation.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            module = importlib.import_module(f"wireprune.cli.{module_name}")
            module.add_arguments(command)
            # Options may stand between a command's other words. After those of `run`, all is the agent's.
            parse = command.parse_args if name == "run" else command.parse_intermixed_args
            return int(module.main(parse(arguments[1:])))
    if arguments[:1] == ["help"]:
        return _dispatch([*arguments[1:2], "--help"])
    misplaced = next((word for word in arguments if word in _COMMANDS), None)
    if misplaced and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version"):
        parser.error(f"options go after the command, as in: wireprune {misplaced} {arguments[0].partition('=')[0]} ...")
    if parser.parse_args(arguments).version:
        from importlib.metadata import version

        print("wireprune", version("wireprune"))
        return 0
    parser.print_help()
    return 2


def main(arguments: list[str] | None = None) -> int:
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        print(f"wireprune: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
