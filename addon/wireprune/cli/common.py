"""The flags that give settings, for every subcommand."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    from wireprune.support import places

    named = settings.shift.prices
    return places.typed_path(named) if named else prices_beside(assignments_of(args).config_file)


def settings_of(args: argparse.Namespace) -> "Settings":
    return assignments_of(args).settings()
