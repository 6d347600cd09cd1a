"""Keeps each Python process of a documented command to the provider double. It is loaded through PYTHONPATH.

A local server of the developer's own is refused like a dead port. Any other host is also noted, which fails the test.
"""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost", b"localhost", None)
PORT, NOTES = int(os.environ["GUARD_PORT"]), os.environ["GUARD_NOTES"]


def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host, port = arguments[0], PORT
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    else:
        return
    if host not in LOOPBACK:
        with open(NOTES, "a") as notes:
            print(host, file=notes)
    if host not in LOOPBACK or port != PORT:
        raise ConnectionRefusedError(f"{host}:{port} is not the provider double")


sys.addaudithook(guard)
