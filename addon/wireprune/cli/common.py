"""The flags that give settings, for every subcommand."""

import argparse
from typing import TYPE_CHECKING, Any

from wireprune.errors import UserError

if TYPE_CHECKING:
    from wireprune.provenance.session_map import SessionMap
    from wireprune.settings import Settings


def add_settings(parser: argparse.ArgumentParser, *, traffic: bool = False) -> None:
    group = parser.add_argument_group("settings")
    assigns: dict[str, Any] = {"dest": "assignments", "default": []}
    group.add_argument("--config", default="", metavar="FILE", help="a JSON file of settings")
    group.add_argument("--set", action="append", metavar="NAME=VALUE", help="one setting, such as mode=drop", **assigns)
    group.add_argument(
        "--state", action="append", type="state={}".format, metavar="FOLDER", help="of the session map", **assigns
    )
    if traffic:
        group.add_argument(
            "--host",
            action="append",
            type="hosts={}".format,
            metavar="HOST[:PORT]",
            help="a gateway or local server",
            **assigns,
        )
        group.add_argument(
            "--adopt", action="append_const", const="adopt=true", help="unrecorded history is foreign", **assigns
        )


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port number")
    return int(text)


def resolve(config: str, assignments: list[str], *, allow_mitm_options: bool = False) -> tuple["Settings", list[str]]:
    """The settings, and the assignments that are left for mitmproxy."""
    from wireprune import settings

    overrides: dict[str, Any] = {}
    others = []
    for assignment in assignments:
        given, equals, value = assignment.partition("=")
        name = given.removeprefix("wireprune_")
        if name == "config":
            config = value
        elif field := settings.Settings.model_fields.get(name):
            if isinstance(field.default, list):
                overrides[name] = [*overrides.get(name, []), *filter(None, [value])]
            elif isinstance(field.default, bool):
                overrides[name] = {"true": True, "false": False}.get(value, value) if equals else True
            else:
                overrides[name] = int(value) if isinstance(field.default, int) and value.isdecimal() else value
        elif allow_mitm_options and name == given:
            others.append(assignment)
        else:
            raise UserError(f"{given!r}: no such setting (there are {', '.join(settings.Settings.model_fields)})")
    return settings.load(config, overrides), others


def settings_of(args: argparse.Namespace) -> "Settings":
    return resolve(args.config, args.assignments)[0]


def existing_map(settings: "Settings") -> "SessionMap":
    """An empty one in memory where there is no file, so that looking creates nothing."""
    from wireprune.provenance.database import FILE_NAME, Database
    from wireprune.provenance.session_map import SessionMap

    folder = settings.state_folder
    try:
        return SessionMap(Database(folder if (folder / FILE_NAME).exists() else None))
    except OSError as error:
        raise UserError(f"can't read the state folder {folder}: {error.strerror}") from None
