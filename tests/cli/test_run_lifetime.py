"""The proxy of `wireprune run` lives for as long as anything needs it, and no longer."""

import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.rig import ROOT, SCRIPTS, bare_environment, wireprune
from tests.rig.watching import has_ended, listener_on, wait_until

AGENT = [sys.executable, "-m", "tests.cli.agent_process"]
# Forks a daemon that runs the agent on the same input and output, and exits once the daemon has started.
DAEMONISE = """
import os, sys
from tests.cli.agent_process import obey_input
begun, tell = os.pipe()
if os.fork():
    os.close(tell)
    os.wait()
    sys.exit(os.read(begun, 1) and 3)
os.setsid()
if os.fork():
    os._exit(0)
os.write(tell, b"!")
obey_input()
"""
# As sitecustomize.py, copies each report that the proxy has given to `run` to a file.
COPY_REPORTS = """
import os
write = os.write
def write_and_copy(descriptor, data):
    written = write(descriptor, data)
    if descriptor == 1:
        with open(os.path.expanduser("~/reports"), "ab") as copy:
            copy.write(data)
    return written
os.write = write_and_copy
"""


class Run:
    def __init__(self, home, variables, *arguments):
        self._errors = home / "errors.txt"
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [SCRIPTS / "wireprune", "run", *arguments],
                env=bare_environment(home, **variables),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.agent_pid, self.port = map(int, self.process.stdout.readline().split())

    @property
    def said(self):
        return self._errors.read_text()

    def is_answered_by(self, target):
        print(target, file=self.process.stdin, flush=True)
        return self.process.stdout.readline() == "True\n"

    def kill_proxy(self, number=signal.SIGKILL):
        proxy = wait_until(lambda: listener_on(self.port))
        proxy.send_signal(number)
        wait_until(lambda: has_ended(proxy))

    def end_agent(self):
        self.process.stdin.close()
        return self.process.wait(90)


@pytest.fixture
def start(server, tmp_path):
    company = {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file, "PYTHONPATH": f"{ROOT}:{tmp_path}"}
    runs = []

    def start(*arguments):
        runs.append(Run(tmp_path, company | {"TMPDIR": str(tmp_path)}, *arguments))
        return runs[-1]

    yield start
    for run in runs:
        run.end_agent()
        run.process.stdout.close()


def test_a_daemon_keeps_the_proxy_until_it_ends(start, provider):
    run = start(sys.executable, "-c", DAEMONISE)

    assert run.process.wait(90) == 3
    proxy = listener_on(run.port)
    assert re.search(rf"left running: \S+ \(pid {run.agent_pid}\)\. The proxy \(pid {proxy.pid}\) stays", run.said)
    assert run.is_answered_by("gemini") and run.is_answered_by("opus")
    assert not any(entry.foreign_calls or entry.refusal for entry in provider.ledger)

    run.end_agent()
    wait_until(lambda: has_ended(proxy))


def test_the_proxy_also_stays_for_what_a_daemon_starts_later(start):
    hand_over = "import subprocess; input(); subprocess.Popen([sys.executable, '-m', 'tests.cli.agent_process'])"
    code = DAEMONISE.replace("obey_input()", "print(os.getpid(), 0, flush=True)\n" + hand_over)
    run = start(sys.executable, "-c", code)
    run.process.wait(90)
    first = psutil.Process(run.agent_pid)

    print(file=run.process.stdin, flush=True)
    proxy = listener_on(int(run.process.stdout.readline().split()[1]))
    wait_until(lambda: has_ended(first))

    with pytest.raises(TimeoutError):  # no event shows that it stays; it looks every second
        wait_until(lambda: has_ended(proxy), timeout=3)
    assert run.is_answered_by("opus")
    run.end_agent()
    wait_until(lambda: has_ended(proxy))


def test_a_process_that_dropped_the_variables_does_not_hold_the_proxy(tmp_path):
    script = """echo $(env -i PATH="$PATH" sh -c 'sleep 600 >/dev/null 2>&1 & echo $!') ${HTTPS_PROXY##*:}"""
    done = wireprune(tmp_path, "run", "sh", "-c", script)
    pid, port = map(int, done.stdout.split())
    psutil.Process(pid).kill()

    assert "left running" not in done.stderr
    assert listener_on(port) is None


def test_the_command_keeps_the_proxy_when_run_is_killed(start):
    run = start(*AGENT)
    proxy = listener_on(run.port)
    run.process.kill()
    run.process.wait()

    assert run.is_answered_by("gemini") and run.is_answered_by("opus")
    run.end_agent()
    wait_until(lambda: has_ended(proxy))


def test_a_killed_proxy_comes_back_on_its_port_and_the_cause_is_reported(start, provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(COPY_REPORTS)
    run, reports = start(*AGENT), tmp_path / "reports"
    assert run.is_answered_by("gemini")

    for number, target in ((signal.SIGKILL, "opus"), (signal.SIGTERM, "gemini")):
        wait_until(lambda: '"requests": 3' in reports.read_text())
        reports.write_text("")
        run.kill_proxy(number)
        wait_until(lambda: listener_on(run.port))
        assert run.is_answered_by(target)

    assert run.end_agent() == 0
    death, summary = run.said.splitlines()
    assert "died 2 times (killed by SIGKILL; killed by SIGTERM), and it was restarted" in death
    assert summary.startswith("wireprune: model requests: 9, switches: 2, rewritten: 6; ")
    assert not any(entry.foreign_calls or entry.refusal for entry in provider.ledger)
    assert listener_on(run.port) is None


def test_a_restarted_proxy_keeps_a_ca_that_was_made_for_now(start, tmp_path):
    (tmp_path / "file").touch()
    run = start("--state", tmp_path / "file/state", *AGENT)

    run.kill_proxy()
    wait_until(lambda: listener_on(run.port))

    assert run.is_answered_by("opus")


def test_restarts_are_bounded(start):
    run = start(*AGENT)

    for _ in range(6):
        run.kill_proxy()

    assert run.end_agent() == 0
    assert "died 6 times (killed by SIGKILL), and in the end it was not restarted" in run.said


def test_a_port_that_was_taken_meanwhile_is_named(start):
    run = start(*AGENT)
    run.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(run.process.pid).status() == psutil.STATUS_STOPPED)
    run.kill_proxy()

    with socket.create_server(("127.0.0.1", run.port)):
        run.process.send_signal(signal.SIGCONT)
        assert run.end_agent() == 0

    assert f"port {run.port} could not be opened again: Address already in use" in run.said
