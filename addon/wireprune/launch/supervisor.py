"""Runs a command so that the terminal, signals and exit status are its own."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, or minus the signal that ended the command."""
    if sys.platform == "win32":
        return supervise_plainly(command, environment, (signal.SIGINT, signal.SIGBREAK))
    else:  # noqa: RET505 (mypy skips only a branch)
        return _supervise_with_job_control(command, environment)


def supervise_plainly(command: Sequence[str], environment: Mapping[str, str], from_keyboard: Sequence[int]) -> int:
    """Runs the command without job control, for Windows, whose console sends Ctrl-C to all its processes."""
    for number in from_keyboard:
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the command would inherit
    program, *arguments = command
    # npm installs an agent as NAME.cmd, which Windows itself does not look for.
    return subprocess.Popen([shutil.which(program) or program, *arguments], env=environment).wait()


def exit_like(status: int) -> int:
    """Ends this process with the signal that ended the command, if any, so that a shell sees the same status."""
    if sys.platform == "win32":
        return status - (1 << 32) if status >= 1 << 31 else status  # as a C int, which is all that `exit` takes
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


if sys.platform != "win32":

    def _supervise_with_job_control(command: Sequence[str], environment: Mapping[str, str]) -> int:
        from_keyboard = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
        to_whole_group = (signal.SIGTTIN, signal.SIGTTOU)
        from_others = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        child: subprocess.Popen[bytes] | None = None
        early: list[int] = []

        def relay(number: int, _: FrameType | None) -> None:
            sent_by_terminal = number in to_whole_group or (number in from_keyboard and _in_foreground())
            if not child:
                early.append(number)
            elif not sent_by_terminal and child.returncode is None:
                with suppress(ProcessLookupError):
                    os.kill(child.pid, number)

        for number in (*from_keyboard, *to_whole_group, *from_others):
            if signal.getsignal(number) != signal.SIG_IGN:  # an ignored signal, as under nohup, stays ignored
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
        """Suspends this process after the command was suspended, since the shell waits for this process."""
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)

    def _in_foreground() -> bool:
        try:
            with open("/dev/tty", "rb") as terminal:
                return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        except OSError:
            return False
