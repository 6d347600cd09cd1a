import argparse
import os
import shlex
from collections.abc import Callable

from wireprune.cli import common
from wireprune.errors import UserError
from wireprune.launch import network
from wireprune.launch.trust import Trust

_SHELLS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": lambda name, value: "set -gx {} '{}'".format(name, value.replace("\\", "\\\\").replace("'", "\\'")),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Use it as: eval "$(wireprune env)"'
    parser.add_argument("-p", "--port", type=common.port, default=network.DEFAULT_PORT, help="default: %(default)s")
    parser.add_argument("--shell", choices=_SHELLS, default="sh", help="default: sh, which suits bash and zsh too")
    common.add_settings(parser, traffic=True)


def main(args: argparse.Namespace) -> int:
    settings = common.settings_of(args)
    trust = Trust(settings.state_folder, os.environ)
    try:
        trust.create()
        variables = trust.variables()
    except OSError as error:
        raise UserError(f"can't keep a CA in {trust.folder}: {error.strerror}") from None
    variables |= network.variables(os.environ, args.port, [*settings.hosts, *network.gateways(os.environ)])
    for name, value in variables.items():
        print(_SHELLS[args.shell](name, value))
    return 0
