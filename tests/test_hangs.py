"""A test that hangs fails in time, and leaves no process behind."""

import subprocess
import sys

import psutil

from tests.rig import ROOT, bare_environment
from tests.rig.watching import has_ended, wait_until

HUNG_TESTS = """
import os, signal, subprocess, threading
from pathlib import Path
import pytest

@pytest.fixture(scope="module")
def shared():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process

def test_starts_a_shared_process(shared):
    assert signal.getitimer(signal.ITIMER_REAL)[0]

def test_hangs_on_a_child(tmp_path):
    daemon = subprocess.check_output("sleep 900 >/dev/null & echo $!", shell=True, env={"HOME": str(tmp_path)})
    with subprocess.Popen(["sleep", "900"]) as child:
        Path("pids").write_text(f"{child.pid} {int(daemon)}")
        signal.setitimer(signal.ITIMER_REAL, 0.01)  # the limit is up
        child.wait()

@pytest.fixture
def hanging():
    yield
    assert signal.getitimer(signal.ITIMER_REAL)[0]
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    threading.Event().wait()

def test_fails_and_then_its_fixture_hangs(hanging):
    raise ValueError

def test_the_shared_process_lives(shared):
    assert shared.poll() is None
"""


def test_a_hung_test_fails_and_only_its_own_processes_end(tmp_path):
    (tmp_path / "test_hung.py").write_text(HUNG_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.rig.hangs", "--timeout=600", "--basetemp=temporary"]
    environment = bare_environment(tmp_path, PYTHONPATH=str(ROOT), COLUMNS="200")

    output = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "2 failed, 2 passed, 1 error" in output
    assert "test_hangs_on_a_child - Failed: Timeout" in output
    assert "test_fails_and_then_its_fixture_hangs - Failed: Timeout" in output
    pids = set(map(int, (tmp_path / "pids").read_text().split()))
    wait_until(lambda: all(has_ended(each) for each in psutil.process_iter() if each.pid in pids))
