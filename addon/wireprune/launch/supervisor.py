"""Runs a command so that the terminal, signals and exit status are its own."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_TO_WHOLE_GROUP = (signal.SIGTTIN, signal.SIGTTOU)
_CAUGHT = (*_FROM_KEYBOARD, *_TO_WHOLE_GROUP, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, or minus the signal that ended the command."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def relay(number: int, _: FrameType | None) -> None:
        told_by_terminal = number in _TO_WHOLE_GROUP or (number in _FROM_KEYBOARD and _in_foreground())
        if not child:
            early.append(number)
        elif not told_by_terminal and child.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    for number in _CAUGHT:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the command must inherit
            signal.signal(number, relay)
    child = subprocess.Popen(command, env=environment, close_fds=False)
    for pending in early:
        os.kill(child.pid, pending)
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if os.WSTOPSIG(status) != signal.SIGSTOP or _in_foreground():
            _stop_too()
            os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # so that the summary can be written from the background
    return child.returncode


def _stop_too() -> None:
    """The shell is waiting for this process, which stops only once the command has."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)


def end_like(status: int) -> int:
    """Dies of the signal that ended the command, so that a shell sees the same."""
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
