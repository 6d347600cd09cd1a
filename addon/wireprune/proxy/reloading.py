"""Applies a changed config file while the proxy runs.

- A change applies whole or not at all. After a broken one, the last good settings stay in force.
- What may be slow, such as a key_command, runs in this module's own thread, so that no request waits for it.
- A request that is under way keeps its targets and its session map.
"""

import asyncio
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wireprune.launch import unapplied
from wireprune.proxy.runtime import Runtime
from wireprune.settings import Settings
from wireprune.settings.loading import prices_beside
from wireprune.shifting.setup import ShiftSetup
from wireprune.support.errors import UserError
from wireprune.support.notices import logger
from wireprune.support.terminal import one_line

_LOOK_EVERY_S = 0.25

type _Stamp = tuple[int, int, int] | None


class ConfigWatcher:
    """Make it before the file is first read, so that no change is missed."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self.path, self._runtime = path, runtime
        self._loaded = self._stamps()
        self._stopped = threading.Event()

    def start(self, read: Callable[[], Settings], applied: Callable[[Settings], None] = lambda _: None) -> None:
        """`read` gives the settings, flags included, or raises UserError. `applied` is called on the event loop."""
        self._read, self._applied = read, applied
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._watch, name="config watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if gateway := self._runtime.gateway:
            unapplied.clear(gateway.settings.state_folder)

    def _watch(self) -> None:
        previous = self._loaded
        while not self._stopped.wait(_LOOK_EVERY_S):
            # An editor may save in several steps, so a change counts once the file has stood still.
            if (stamps := self._stamps()) == previous and stamps != self._loaded:
                self._loaded = stamps
                self._prepare()
            previous = stamps

    def _stamps(self) -> tuple[_Stamp, _Stamp]:
        return _stamp(self.path), _stamp(prices_beside(self.path))

    def _prepare(self) -> None:
        try:
            if gateway := self._runtime.gateway:
                settings = self._read()
                self._on_loop(self._apply, settings, gateway.prepare_shifts(settings))
        except Exception as error:
            self._on_loop(self.refuse, error)

    def _on_loop[*Ts](self, step: Callable[[*Ts], None], *arguments: *Ts) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(step, *arguments)

    def _apply(self, settings: Settings, shifts: ShiftSetup | None) -> None:
        if self._stopped.is_set() or not (gateway := self._runtime.gateway):
            return
        if settings.state_folder != gateway.settings.state_folder:
            settings = settings.model_copy(update={"state": gateway.settings.state})
            logger.warning("wireprune: 'state' has changed in %s. Restart wireprune to use the new folder", self.path)
        try:
            self._runtime.use(settings, shifts)
            self._applied(settings)
        except Exception as error:
            self.refuse(error)
        else:
            unapplied.clear(settings.state_folder)
            gateway.notices.report(f"wireprune: applied the change to {self.path}")

    def refuse(self, error: Exception) -> None:
        """Reports a change that can't be applied: to `status` and `doctor`, the log and the notify command."""
        is_known = isinstance(error, UserError | OSError)
        cause = f"Correct this and save the file again: {error}" if is_known else "Please report this internal error"
        reason = one_line(f"the change to {self.path} was not applied, and the earlier settings stay in force. {cause}")
        gateway = self._runtime.gateway
        if gateway:
            unapplied.note(gateway.settings.state_folder, reason)
        logger.warning("wireprune: %s", reason, exc_info=None if is_known else error)
        if gateway and gateway.shifts:
            gateway.shifts.notifier.send(f"wireprune: {reason}")


def _stamp(path: Path) -> _Stamp:
    """None for a file that is missing, or that can be read only once, as a pipe can."""
    try:
        found = path.stat()
    except OSError:
        return None
    return (found.st_mtime_ns, found.st_ctime_ns, found.st_size) if stat.S_ISREG(found.st_mode) else None
