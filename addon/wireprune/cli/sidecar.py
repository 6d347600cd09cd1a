"""The proxy process of `wireprune run`.

It talks to its parent in lines of JSON: one when it is ready, one at the end. It stops when its
standard input closes, so it never outlives the parent, however that dies.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from wireprune.cli import common
from wireprune.launch import network
from wireprune.proxy.server import Server
from wireprune.support import places
from wireprune.support.errors import UserError
from wireprune.support.notices import logger

_MAX_NOTICES = 10


class _Notices(logging.Handler):
    """Held back until the command has left the screen."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < _MAX_NOTICES:
            self.messages[record.getMessage()] = None


def _tell(**message: object) -> None:
    print(json.dumps(message), flush=True)


def _summary(server: Server, program: str) -> str:
    totals, witness = server.runtime.totals, server.witness
    if totals["requests"]:
        rescues = f", {totals['rescues']} rescued" if totals["rescues"] else ""
        return (
            f"model requests: {totals['requests']}, switches: {totals['switches']}, "
            f"rewritten: {totals['rewritten']}{rescues}; {max(0, totals['bytes_removed']) / 1000:,.0f} kB less sent"
        )
    if totals["unread"]:
        cause = "its requests could not be read"
    elif witness.distrusted:
        hosts = ", ".join(witness.distrusted)
        cause = f"it did not trust wireprune's CA for {hosts}; try a base URL (`wireprune serve --help`)"
    elif witness.hosts:
        cause = f"it contacted only {', '.join(witness.hosts)}; if one is your gateway, name it with --host"
    else:
        cause = (
            "it never used the proxy. It may have asked no model, ignore HTTPS_PROXY, "
            "or use a host that is in NO_PROXY or local (name that with --host)"
        )
    return f"warning: no model traffic from {program} came through: {cause}"


def main() -> None:
    order, notices = json.loads(sys.stdin.readline()), _Notices()
    logger.addHandler(notices)
    logging.getLogger().addHandler(logging.NullHandler())

    def ready(addresses: list[tuple[str, int]], stop: Callable[[], None]) -> None:
        asyncio.get_running_loop().add_reader(sys.stdin, stop)
        _tell(variables=server.variables | network.variables(os.environ, addresses[0][1], server.settings.hosts))

    try:
        settings, mitm_options = common.resolve(order["config"], order["assignments"], allow_mitm_options=True)
        server = Server(settings, mitm_options, Path(order["record"]) if order["record"] else None)
        if settings.debug:
            log = places.make_private(settings.state_folder) / "run.log"
            logger.addHandler(logging.FileHandler(log))
            logger.setLevel(logging.INFO)
            notices.messages[f"wireprune: the debug log is {log}"] = None
        asyncio.run(server.serve(["regular"], "127.0.0.1", 0, ready))
    except (UserError, OSError) as error:
        _tell(error=str(error))
    else:
        _tell(lines=[*notices.messages, f"wireprune: {_summary(server, order['program'])}"])


if __name__ == "__main__":
    main()
