"""Finds the local model servers that are running or installed, and contacts none of them.

Proxy variables can't send one port of loopback through a proxy and leave the others out. So loopback is proxied only
when there is a server to see.
"""

import errno
import shutil
import socket
import sys

import psutil
from cachetools.func import ttl_cache

from wireprune.catalog.local import SERVERS, LocalServer

_PROGRAM_WORDS = 3  # of a command line, as in `python -m vllm...`; later ones are a program's own arguments
_FRESH_S = 2  # listing processes is slow, and a dev server may get many connections


def running() -> list[str]:
    """Each as HOST:PORT."""
    return [f"localhost:{server.port}" for server in SERVERS if _is_taken(server.port) and _has_process(server)]


def expected() -> list[str]:
    """Those that are running, and those that may be started later: an agent's variables can't be changed by then."""
    installed = (f"localhost:{server.port}" for server in SERVERS if server.command and shutil.which(server.command))
    return list(dict.fromkeys((*running(), *installed)))


@ttl_cache(ttl=_FRESH_S)
def is_served(port: int) -> bool:
    """For a port that a client is connecting to: whether it is a local server's, and that server's process runs."""
    return any(server.port == port and _has_process(server) for server in SERVERS)


def _is_taken(port: int) -> bool:
    with socket.socket() as trial:
        # On Linux SO_REUSEADDR ignores connections in TIME_WAIT. Elsewhere it would ignore a listener too.
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        try:
            trial.bind(("127.0.0.1", port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False


def _has_process(server: LocalServer) -> bool:
    if not server.process:
        return True
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return any(server.process.search(word) for command in commands for word in command[:_PROGRAM_WORDS])
