"""Runs a command so that the terminal, signals and exit status are its own."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_RELAYED = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, or minus the signal that ended the command."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def relay(number: int, _: FrameType | None) -> None:
        if not child:
            early.append(number)
        elif number not in _FROM_KEYBOARD or not _in_foreground():  # else the terminal told the command itself
            child.send_signal(number)

    for number in _RELAYED:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the command must inherit
            signal.signal(number, relay)
    child = subprocess.Popen(command, env=environment, close_fds=False)
    for pending in early:
        child.send_signal(pending)
    while True:
        try:
            _, status = os.waitpid(child.pid, os.WUNTRACED)
        except ChildProcessError:  # send_signal saw it end first
            return child.wait()
        if not os.WIFSTOPPED(status):
            child.returncode = os.waitstatus_to_exitcode(status)
            return child.returncode
        if _in_foreground():  # it suspended itself, and the shell is waiting for this process
            os.kill(os.getpid(), signal.SIGSTOP)
            child.send_signal(signal.SIGCONT)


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
