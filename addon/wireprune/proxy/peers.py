"""Whether the other end of a connection belongs to the user who runs the proxy."""

import ipaddress
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from cachetools import LRUCache
from mitmproxy import connection

type _End = tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_MAX_CONNECTIONS = 1024


class Socket(NamedTuple):
    local: _End
    remote: _End
    is_own: bool


class Peers:
    def __init__(self) -> None:
        self._known = LRUCache[str, str | None](_MAX_CONNECTIONS)

    def objection(self, client: connection.Client) -> str | None:
        """Why the caller is not the user, or "" if it is. None if this system doesn't tell."""
        if not client.peername[0]:
            return ""  # the flow was made in this process
        if client.id not in self._known:
            ends = _end(client.peername), _end(client.sockname)
            # A listing can skip a socket while others open and close, so a refusal is checked again.
            self._known[client.id] = _objection(*ends) and _objection(*ends)
        return self._known[client.id]


def is_remote(client: connection.Client) -> bool:
    return bool(client.peername[0]) and not _end(client.peername)[0].is_loopback


def _objection(caller: _End, proxy: _End) -> str | None:
    sockets = list(_sockets({caller[1], proxy[1]}))
    theirs = [each for each in sockets if each.local == caller]
    # In transparent mode the caller's socket still names the provider as its other end.
    theirs = [each for each in theirs if each.remote == proxy] or theirs
    if theirs and all(each.is_own for each in theirs):
        return ""
    if theirs:
        return "the caller is another user of this machine"
    if caller[0].is_loopback and not any(each.local[1] == proxy[1] for each in sockets):
        return None  # not even the proxy's own end is listed
    return "the connection comes from no program of yours on this machine"


def _sockets(ports: set[int]) -> Iterator[Socket]:
    """The open TCP sockets on these local ports."""
    if sys.platform == "linux":
        yield from _from_kernel(ports, os.geteuid())
    else:
        yield from _from_processes(ports)


def _from_kernel(ports: set[int], own_uid: int) -> Iterator[Socket]:
    """psutil drops the uid in these tables, and can't see into a process that forbids tracing."""
    for table in _TABLES:
        with suppress(OSError):
            for line in table.read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, uid, _, inode, *_ = line.split()
                # A socket that its program has closed has no inode, and is listed as root's.
                if int(local[-4:], 16) in ports and inode != "0":
                    yield Socket(_listed_end(local), _listed_end(remote), int(uid) == own_uid)


def _from_processes(ports: set[int]) -> Iterator[Socket]:
    """The user's own alone, since only root may list the others."""
    user = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error, OSError):
            for each in process.net_connections("tcp") if process.info["username"] == user else ():
                if each.laddr and each.raddr and each.laddr[1] in ports:
                    yield Socket(_end(each.laddr), _end(each.raddr), True)


def _listed_end(text: str) -> _End:
    """The kernel prints an address as 32-bit words, each in the machine's byte order."""
    host, port = text.split(":")
    words = (int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8))
    return _end((b"".join(words), int(port, 16)))


def _end(address: tuple[Any, ...]) -> _End:
    host = ipaddress.ip_address(address[0])
    return getattr(host, "ipv4_mapped", None) or host, address[1]
