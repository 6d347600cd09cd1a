"""What `run` does about Codex's shared daemon, tested with a fake one. tests/agents has the real one."""

import os
import subprocess
import sys

import pytest

from tests.rig import bare_environment, wireprune
from wireprune.launch import daemons


def install_codex(folder, usage):
    program = folder / "codex"
    program.write_text(f'#!/bin/sh\n[ "$1" = --help ] && echo "{usage}" || echo "$@"\n')
    program.chmod(0o755)
    return str(program)


@pytest.fixture
def daemon(tmp_path):
    command = [sys.executable, "-c", "print(flush=True); input()", "app-server", "--managed-daemon"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=bare_environment(tmp_path), **pipes) as process:
        process.stdout.readline()  # it has no command line in the middle of its exec
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("given", "run"),
    [
        ([], ["--no-daemon"]),
        (["resume", "--last"], ["--no-daemon", "resume", "--last"]),
        (["resume", "--no-daemon"], ["resume", "--no-daemon"]),
        (["--remote=unix://"], ["--remote=unix://"]),
        (["queue", "hello"], ["queue", "hello"]),
    ],
)
def test_the_flag_is_added_where_codex_takes_it(given, run, tmp_path):
    codex = install_codex(tmp_path, "--no-daemon")

    assert daemons.with_bypass_flag([codex, *given]) == [codex, *run]


def test_an_older_codex_is_run_as_typed(tmp_path):
    codex = install_codex(tmp_path, "--model")

    assert daemons.with_bypass_flag([codex, "resume"]) == [codex, "resume"]


def test_a_running_daemon_is_bypassed_without_a_word(daemon, tmp_path):
    done = wireprune(tmp_path, "run", install_codex(tmp_path, "--no-daemon"), "resume")

    assert done.stdout == "--no-daemon resume\n"
    assert "daemon" not in done.stderr.replace(str(tmp_path), "")


def test_behind_a_wrapper_the_user_is_warned_before_it_starts(daemon, tmp_path):
    warning, started, *_ = wireprune(tmp_path, "run", "sh", "-c", "echo codex >&2").stderr.splitlines()

    assert f"a codex daemon (pid {daemon.pid}) is already running" in warning
    assert "`codex app-server daemon stop`" in warning
    assert started == "codex"


def test_only_a_daemon_that_the_command_may_join_counts(daemon, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", bare_environment(tmp_path, SHELL="/bin/zsh"))
    assert [len(daemons.warnings(command)) for command in (["npx", "@openai/codex"], ["zsh"], ["claude"])] == [1, 1, 0]

    os.environ["CODEX_HOME"] = str(tmp_path / "other")
    assert daemons.warnings(["npx", "@openai/codex"]) == []
