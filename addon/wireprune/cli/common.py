"""The flags that give settings, for every subcommand."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wireprune.launch import unapplied
from wireprune.support import places
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line

if TYPE_CHECKING:
    from wireprune.settings import Settings
    from wireprune.settings.loading import Assignments


def add_settings(parser: argparse.ArgumentParser, *, traffic: bool = False) -> None:
    group = parser.add_argument_group("settings")
    # Every flag but --config is shorthand for a --set, so all of them add NAME=VALUE to one list.
    assigns: dict[str, Any] = {"dest": "assignments", "default": []}
    group.add_argument("--config", default="", metavar="FILE", help="a JSON file of settings")
    group.add_argument("--set", action="append", metavar="NAME=VALUE", help="one setting, such as mode=drop", **assigns)
    group.add_argument(
        "--state", action="append", type="state={}".format, metavar="FOLDER", help="for wireprune's records", **assigns
    )
    group.add_argument(
        "--fallback",
        action="append",
        type="fallback={}".format,
        metavar="PROVIDER/MODEL",
        help="go on with this model when the agent's own fails, such as ollama/qwen3; repeat it for more, in order",
        **assigns,
    )
    if traffic:
        group.add_argument(
            "--host",
            action="append",
            type="hosts={}".format,
            metavar="HOST[:PORT]",
            help="a gateway or local server whose requests are handled too",
            **assigns,
        )
        group.add_argument(
            "--adopt",
            action="append_const",
            const="adopt=true",
            help="treat turns from before wireprune ran as another model's",
            **assigns,
        )


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port number")
    return int(text)


def assignments_of(args: argparse.Namespace) -> "Assignments":
    from wireprune.settings.loading import Assignments

    return Assignments.parse(args.config, args.assignments)


def prices_file(args: argparse.Namespace, settings: "Settings") -> Path:
    """The file that `shift.prices` names, or else the one beside the config file, which may be missing."""
    from wireprune.settings.loading import prices_beside

    named = settings.shift.prices
    return places.typed_path(named) if named else prices_beside(assignments_of(args).config_file)


def settings_of(args: argparse.Namespace) -> "Settings":
    return assignments_of(args).settings()


def settings_or_state_only(args: argparse.Namespace) -> "Settings":
    """A running proxy outlasts a broken config file, so the commands that watch and steer it must too.

    The file may name another state folder. The proxy's note of its refusal shows that this folder is the right one.
    """
    given = assignments_of(args)
    try:
        return given.settings()
    except UserError:
        if unapplied.reasons((settings := given.state_only()).state_folder):
            return settings
        raise


def warn_of_unapplied_change(settings: "Settings") -> None:
    for reason in dict.fromkeys(unapplied.reasons(settings.state_folder).values()):
        print(one_line(f"wireprune: {reason}"), file=sys.stderr)
