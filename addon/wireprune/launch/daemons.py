"""Agents whose terminal leaves the model requests to a shared daemon, which keeps the proxy it was started with."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_HELP_WAIT_S = 20


@dataclass(frozen=True)
class Daemon:
    program: str
    marker: str  # an argument that only the daemon has
    located_by: tuple[str, ...]  # the variables that decide which daemon a terminal joins
    bypass: str  # the flag with which the terminal makes its own requests
    refuse_bypass: frozenset[str]  # the arguments with which that flag is an error
    stop: str


DAEMONS = (
    # From `codex --help` and the error messages of 0.177.3.
    Daemon(
        program="codex",
        marker="--managed-daemon",
        located_by=("CODEX_HOME", "HOME", "USERPROFILE"),
        bypass="--no-daemon",
        refuse_bypass=frozenset(("--remote", "queue", "remote-control")),
        stop="codex app-server daemon stop",
    ),
)


def with_bypass_flag(command: Sequence[str]) -> list[str]:
    """Adds the flag that makes the agent send its own requests instead of using its daemon, if it has one."""
    program, *arguments = command
    names = {argument.partition("=")[0] for argument in arguments}
    for daemon in DAEMONS:
        is_wanted = Path(program).stem.lower() == daemon.program and not names & {daemon.bypass, *daemon.refuse_bypass}
        if is_wanted and _has_flag(program, daemon.bypass):
            return [program, daemon.bypass, *arguments]
    return list(command)


def warnings(command: Sequence[str]) -> list[str]:
    """A warning for each daemon that is already running, and that the command may join."""
    text = " ".join(command)
    is_shell = len(command) == 1 and Path(text).name == Path(os.environ.get("SHELL", "sh")).name
    return [
        f"a {daemon.program} daemon (pid {pid}) is already running without this proxy, and what goes through it is not "
        f"pruned by this run. Give {daemon.program} {daemon.bypass}, or first run `{daemon.stop}`"
        for daemon in DAEMONS
        if (is_shell or daemon.program in text) and daemon.bypass not in text and (pid := _running(daemon))
    ]


def _has_flag(program: str, flag: str) -> bool:
    """Whether the program's help lists the flag. An older release would refuse to start with it."""
    command = [shutil.which(program) or program, "--help"]
    try:
        usage = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_HELP_WAIT_S).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return flag.encode() in usage


def _running(daemon: Daemon) -> int | None:
    user = psutil.Process().username()
    for process in psutil.process_iter(["cmdline", "environ", "username"]):
        if daemon.marker in (process.info["cmdline"] or ()) and process.info["username"] == user:
            environment = process.info["environ"] or os.environ  # a hidden environment is assumed to match ours
            if all(environment.get(name) == os.environ.get(name) for name in daemon.located_by):
                return process.pid
    return None
