"""Keeps the proxy process of `wireprune run` alive, on one port.

The proxy gets one line of JSON, its `startup`, with the flags of `run`. It answers in lines of JSON objects:

- `error`, if it can't start.
- `variables` and `place` (its address and CA), when it is ready. A restarted proxy's startup repeats that.
- `settings`, whenever they change. A restarted proxy's startup repeats them, since the config file may be broken.
- Whatever else it has to report, as that changes, since it may be killed at any time.
- `descendants`, last, once its standard input has closed. If there are any, it runs until they end.
"""

import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from wireprune.support.errors import UserError

MAX_RESTARTS, RESTART_WINDOW_S = 5, 600
_STOP_WAIT_S = 20
_PAUSE_AFTER_FAILED_START_S = 0.5


class _ProxyProcess:
    def __init__(self, command: Sequence[str], startup: Mapping[str, Any]) -> None:
        self.report: dict[str, Any] = {}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the process runs)
        # Detach the proxy from the terminal, so that Ctrl-C, Ctrl-Z and a hang-up don't reach it.
        if sys.platform == "win32":
            detached: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
        else:
            detached: dict[str, Any] = {"start_new_session": True}
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, **detached
        )
        assert self.process.stdin
        with suppress(OSError):  # if the proxy has died already, `listen_for` reports that
            self.process.stdin.write(json.dumps(startup).encode() + b"\n")
            self.process.stdin.flush()

    def listen_for(self, key: str) -> bool:
        """Reads the proxy's reports until one has this key. Returns False if the proxy died first."""
        assert self.process.stdout
        while key not in self.report and (line := self.process.stdout.readline()):
            with suppress(ValueError):  # the proxy died in the middle of a line
                self.report |= json.loads(line)
        return key in self.report

    def release(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def cause_of_death(self) -> str:
        status = self.process.wait()
        if error := self.report.get("error"):
            return str(error)
        if status < 0:
            return f"killed by {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"
        self._errors.seek(0)
        last_error_line = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"exit status {status}", *last_error_line])


class ProxyRestarter:
    def __init__(self, command: Sequence[str], startup: Mapping[str, Any]) -> None:
        self.deaths: list[str] = []  # why each proxy process died
        self.gave_up = False
        self._command, self._startup = command, startup
        self._proxies: list[_ProxyProcess] = []
        self._restart_times: list[float] = []
        self._released = False
        self._lock = threading.Lock()
        self._monitor = threading.Thread(target=self._restart_on_death, daemon=True)

    def start(self) -> dict[str, str]:
        """Returns the variables that send a command through the proxy."""
        proxy = _ProxyProcess(self._command, self._startup)
        if not proxy.listen_for("variables"):
            cause = proxy.cause_of_death()
            raise UserError(cause if "error" in proxy.report else f"the proxy did not start ({cause})")
        self._startup = {**self._startup, "place": proxy.report["place"]}
        self._proxies.append(proxy)
        self._monitor.start()
        return dict(proxy.report["variables"])

    def finish(self) -> list[dict[str, Any]]:
        """Tells the proxy that the command has ended. Returns the last report of each proxy that there has been."""
        with self._lock:
            self._released = True
            self._proxies[-1].release()
        self._monitor.join(_STOP_WAIT_S)
        with self._lock:
            if self._monitor.is_alive():
                self.gave_up = True
                self.deaths.append("it hung, and was killed")
                self._proxies[-1].process.kill()
        return [proxy.report for proxy in self._proxies]

    def _restart_on_death(self) -> None:
        if sys.platform != "win32":  # leave signals to the main thread, whose wait they must interrupt
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not self.gave_up and not (proxy := self._proxies[-1]).listen_for("descendants"):
            cause = proxy.cause_of_death()
            if "variables" not in proxy.report:
                time.sleep(_PAUSE_AFTER_FAILED_START_S)
            with self._lock:
                if not self.gave_up:
                    self.deaths.append(cause)
                    self._restart()
        if proxy.report.get("descendants") == []:
            proxy.process.wait()

    def _restart(self) -> None:
        now = time.monotonic()
        self._restart_times = [then for then in self._restart_times if now - then < RESTART_WINDOW_S]
        if len(self._restart_times) == MAX_RESTARTS:
            self.gave_up = True
            return
        self._restart_times.append(now)
        if settings := self._proxies[-1].report.get("settings"):
            self._startup = {**self._startup, "settings": settings}
        try:
            self._proxies.append(_ProxyProcess(self._command, self._startup))
        except OSError as error:
            self.gave_up = True
            self.deaths.append(f"no new process could be started: {error.strerror}")
        if self._released:
            self._proxies[-1].release()
