"""A shell in tmux, typed into as a user would."""

import subprocess
import time

from tests.rig.watching import wait_until

TIMEOUT_S = 120
_KEY_GAP_S = 0.5  # Agents take keys that come faster for a paste, in which Enter is a new line.


class Terminal:
    def __init__(self, folder, cwd, environment):
        self._folder, self._environment = folder, environment
        self._tmux("-f", "/dev/null", "new-session", "-d", "-x", "200", "-y", "60", "-c", cwd, "bash", "--norc")

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p", "-J")

    def type(self, text):
        self._tmux("send-keys", "-l", "--", text)
        self.wait_for(text)
        self.press("Enter")

    def press(self, key):
        time.sleep(_KEY_GAP_S)
        self._tmux("send-keys", key)

    def wait_for(self, text):
        self.wait_until(lambda: text in self.screen, repr(text))

    def wait_until(self, condition, what):
        try:
            return wait_until(condition, TIMEOUT_S, every=0.25)
        except TimeoutError:
            raise AssertionError(f"Waited in vain for {what}. The screen:\n{self.screen}") from None

    def close(self):
        self._tmux("kill-server")

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-S", "./tmux-socket", *arguments]  # A socket's whole path may be too long.
        options = {"cwd": self._folder, "env": self._environment, "text": True, "check": True}
        return subprocess.run(command, stdout=subprocess.PIPE, **options).stdout
