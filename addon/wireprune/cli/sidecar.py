"""The proxy process of `wireprune run`. `launch.restarter` describes how it talks to its parent.

Its standard input closes when the command ends or the parent dies. It then stays only for the processes that
inherited it.
"""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wireprune.launch.descendants import Descendants
from wireprune.launch.port import HoldingLoop
from wireprune.reports.run_summary import Traffic
from wireprune.support import places
from wireprune.support.errors import UserError
from wireprune.support.notices import logger

if TYPE_CHECKING:
    from wireprune.proxy.server import Server
    from wireprune.settings import Settings

_MAX_NOTICES = 10
_REPORT_EVERY_S = 0.25


class _Notices(logging.Handler):
    """Collects warnings for the summary at exit, since the command has the screen until then."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < _MAX_NOTICES:
            self.messages[record.getMessage()] = None


def _report(**message: object) -> None:
    with suppress(OSError):  # the parent may be gone
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


def _traffic(server: "Server", notices: _Notices) -> dict[str, Any]:
    totals, witness = server.totals, server.witness
    messages = list(notices.messages), list(server.news)
    return asdict(Traffic(dict(totals), list(witness.hosts), list(witness.distrusted), *messages))


def _report_until_done(
    descendants: Descendants, traffic: Callable[[], dict[str, Any]], stop: Callable[[], None]
) -> None:
    """Reports traffic to the parent, and stops the proxy once the command and its descendants have ended.

    It runs in a thread, so that a suspended parent, which reads no reports, holds up no request.
    """
    input_closing, reported = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1), daemon=True), None
    input_closing.start()
    try:
        while input_closing.is_alive():
            if (latest := traffic()) != reported:
                _report(traffic=(reported := latest))
            input_closing.join(_REPORT_EVERY_S)
        if found := descendants.find():
            _report(traffic=traffic(), pid=os.getpid(), descendants=[(each.pid, each.info["name"]) for each in found])
            descendants.wait_for(found)
    finally:
        stop()


def _set_debug_log(settings: "Settings", notices: _Notices) -> None:
    if settings.debug and not any(isinstance(handler, logging.FileHandler) for handler in logger.handlers):
        log = places.make_private(settings.state_folder) / "run.log"
        logger.addHandler(logging.FileHandler(log, encoding="utf-8"))
        notices.messages[f"wireprune: the debug log is {log}"] = None
    logger.setLevel(logging.INFO if settings.debug else logging.NOTSET)


def _serve(startup: dict[str, Any], notices: _Notices) -> None:
    place = startup.get("place", {"host": "127.0.0.1", "port": 0})
    loop = HoldingLoop(place["host"], place["port"]) if place["port"] else asyncio.new_event_loop()
    gc.disable()  # collections would find little in the imports, and add a fifth to their time
    # These modules take a second to load, so a restarted proxy opens its port first.
    from wireprune.launch import network
    from wireprune.proxy.server import Server
    from wireprune.settings import Settings
    from wireprune.settings.loading import Assignments

    gc.freeze()
    gc.enable()
    record, ca_home = (Path(path) if path else None for path in (startup["record"], place.get("ca_home")))
    last_good = Settings.model_validate(startup["settings"]) if startup.get("settings") else None
    server = Server(Assignments.parse(startup["config"], startup["assignments"]), record, ca_home, last_good)
    first_hosts = server.settings.hosts

    def follow_settings() -> None:
        settings = server.settings
        _report(settings=settings.model_dump(mode="json", by_alias=True, exclude_unset=True))
        _set_debug_log(settings, notices)
        # The agent's variables were set from the first hosts, and can't be changed now.
        given = network.variables(os.environ, 0, first_hosts)
        if network.variables(os.environ, 0, [*first_hosts, *settings.hosts]) != given:
            logger.warning(
                "wireprune: the config file names a new host, which an agent that is already running may reach "
                "without the proxy. Start `wireprune run` again to be sure that it is handled"
            )

    server.on_change = follow_settings
    follow_settings()

    def ready(addresses: list[tuple[str, int]], stop: Callable[[], None]) -> None:
        host, port = addresses[0]
        variables = server.variables | network.variables(os.environ, port, server.settings.hosts)
        _report(variables=variables, place={"host": host, "port": port, "ca_home": str(server.ca_home)})
        descendants = Descendants(variables["HTTPS_PROXY"], ignored_pids=(os.getpid(), startup["parent"]))
        threading.Thread(
            target=_report_until_done, args=(descendants, lambda: _traffic(server, notices), stop), daemon=True
        ).start()

    asyncio.run(server.serve(["regular"], place["host"], place["port"], ready), loop_factory=lambda: loop)
    _report(traffic=_traffic(server, notices), descendants=[])


def main() -> None:
    if sys.platform != "win32":  # a restarted proxy inherits blocked signals from the restarter's thread
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
    notices = _Notices()
    logger.addHandler(notices)
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        _serve(json.loads(sys.stdin.readline()), notices)
    except (UserError, OSError) as error:
        _report(error=str(error))


if __name__ == "__main__":
    main()
