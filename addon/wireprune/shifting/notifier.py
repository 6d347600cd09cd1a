"""Tells the user of each shift: in the log, at exit, and through their own command."""

import subprocess
import threading

from wireprune.settings.shift import ShiftSettings
from wireprune.shifting.keys import Keys
from wireprune.support.notices import Notices
from wireprune.support.terminal import one_line

_NOTIFY_TIMEOUT_S = 30


class Notifier:
    def __init__(self, settings: ShiftSettings, notices: Notices, keys: Keys) -> None:
        self._settings, self._notices, self._keys = settings, notices, keys

    def tell(self, news: str, *, dry: bool) -> None:
        line = one_line(f"wireprune: {'dry run: ' if dry else ''}{news}")
        self._notices.report(line)
        if not dry:
            self.send(line)

    def send(self, line: str) -> None:
        """To the user's own command, if there is one."""
        if self._settings.notify:
            threading.Thread(target=self._notify, args=(line,), daemon=True).start()

    def _notify(self, line: str) -> None:
        """The text is one argument, which no shell reads."""
        command, nowhere = self._settings.notify, subprocess.DEVNULL
        try:
            subprocess.run(
                [*command, line],
                env=self._keys.environment_without_keys(),
                stdin=nowhere,
                stdout=nowhere,
                stderr=nowhere,
                timeout=_NOTIFY_TIMEOUT_S,
                check=True,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it failed or took too long"
            self._notices.warn(f"the notify command {command[0]!r} did not work: {reason}")
