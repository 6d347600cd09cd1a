import argparse
import os
import re
import shlex
import sys
from collections.abc import Callable

from wireprune.catalog.routes import RouteTable, parse_host
from wireprune.cli import common
from wireprune.launch import discovery, local_servers, network
from wireprune.launch.trust import Trust
from wireprune.support.errors import UserError
from wireprune.support.terminal import printable

_SHELLS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": lambda name, value: "set -gx {} '{}'".format(name, value.replace("\\", "\\\\").replace("'", "\\'")),
    # PowerShell takes curly single quotes for straight ones.
    "powershell": lambda name, value: "$env:{} = '{}'".format(name, re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Use it as: eval "$(wireprune env)"'
    parser.add_argument("-p", "--port", type=common.port, default=network.DEFAULT_PORT, help="default: %(default)s")
    parser.add_argument("--shell", choices=_SHELLS, default="sh", help="default: sh, which suits bash and zsh too")
    common.add_settings(parser, traffic=True)


def main(args: argparse.Namespace) -> int:
    given = common.assignments_of(args)
    settings = given.settings()
    if unused := next((name for name in given.overrides if name not in ("state", "hosts")), None):
        raise UserError(f"{unused} is a setting of the proxy, so give it to `wireprune serve`")
    trust = Trust(settings.state_folder, os.environ)
    try:
        trust.create()
        variables = trust.variables()
    except OSError as error:
        raise UserError(f"can't keep a CA in {trust.folder}: {error.strerror}") from None
    served = discovery.gateways_at(settings.state_folder, args.port)
    wanted = [*settings.hosts, *network.gateways(os.environ)]
    for warning in _mismatches(served, wanted, args.port):
        print(printable(f"wireprune: warning: {warning}"), file=sys.stderr)
    variables |= network.variables(os.environ, args.port, [*wanted, *local_servers.expected(), *(served or ())])
    for name, value in variables.items():
        print(_SHELLS[args.shell](name, value))
    return 0


def _mismatches(served: list[str] | None, wanted: list[str], port: int) -> list[str]:
    if served is None:
        return [f"`wireprune serve` is not running on port {port} yet"]
    routes, extras = RouteTable(served), {host: parse_host(host) for host in wanted}
    unknown = (
        host for host, extra in extras.items() if not routes.route(extra.host, extra.port or 443, "/v1/messages")
    )
    return [f"to have {host} pruned, restart `wireprune serve` with --host {host}" for host in unknown]
