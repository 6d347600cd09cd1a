import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Callable

from wireprune.catalog.routes import LOOPBACK
from wireprune.cli import common
from wireprune.launch import discovery
from wireprune.launch.network import DEFAULT_PORT
from wireprune.proxy.server import Server
from wireprune.support.errors import UserError
from wireprune.support.notices import logger
from wireprune.support.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        action="append",
        help="regular (default), reverse:URL (a base URL for the agent, with no CA), upstream:URL, transparent or "
        "local[:PROGRAM]. Repeat it with @PORT for several",
    )
    parser.add_argument("--listen-host", default="127.0.0.1", metavar="ADDRESS", help="default: %(default)s")
    parser.add_argument("-p", "--port", type=common.port, default=DEFAULT_PORT, help="default: %(default)s")
    common.add_settings(parser, traffic=True)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(args: argparse.Namespace) -> int:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Printable("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    modes = args.mode or ["regular"]
    if pruning := {*modes} & {"elide", "keep", "drop", "off"}:
        raise UserError(f"--mode is mitmproxy's way of listening; for wireprune's mode, use --set mode={pruning.pop()}")

    def announce(addresses: list[tuple[str, int]]) -> None:
        for _, port in addresses:
            discovery.announce(server.settings.state_folder, port, server.settings.hosts)

    def ready(addresses: list[tuple[str, int]], stop: Callable[[], None]) -> None:
        logger.removeHandler(handler)
        logging.getLogger().addHandler(handler)  # mitmproxy's errors at start-up are reported as one message
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop())  # asyncio has no signal handlers on Windows
        server.on_change = lambda: announce(addresses)
        announce(addresses)
        places = ", ".join(f"{host}:{port}" for host, port in addresses) or "no port"
        logger.info("wireprune: listening on %s (%s)", places, ", ".join(mode.partition(":")[0] for mode in modes))
        if any(host not in LOOPBACK for host, _ in addresses):
            logger.warning("wireprune: anyone who can reach this address can use the proxy")

    server = Server(common.assignments_of(args))
    asyncio.run(server.serve(modes, args.listen_host, args.port, ready))
    return 0
