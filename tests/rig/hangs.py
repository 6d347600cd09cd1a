"""A pytest plugin that makes pytest-timeout end a hung test's processes too.

By itself it only raises an exception in the test, which then hangs again wherever it waits for a child or a thread.
"""

import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

_PIDS_BEFORE, _SETTINGS = pytest.StashKey(), pytest.StashKey()


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(item, settings):
    is_set = yield
    item.stash[_SETTINGS] = settings
    before = item.stash.setdefault(_PIDS_BEFORE, set(psutil.pids()))
    if settings.method == "signal" and callable(fail := signal.getsignal(signal.SIGALRM)):

        def on_alarm(*arguments):
            __tracebackhide__ = True
            try:
                fail(*arguments)  # returns only under a debugger
            except pytest.fail.Exception:
                _kill_new_processes(before, item.config._tmp_path_factory.getbasetemp())
                signal.setitimer(signal.ITIMER_REAL, settings.timeout)  # the test's own clean-up may hang too
                raise

        signal.signal(signal.SIGALRM, on_alarm)
    return is_set


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """pytest-timeout stops its timer when a test fails, which is when a fixture is most likely to hang."""
    if settings := item.stash.get(_SETTINGS, None):
        item.ihook.pytest_timeout_cancel_timer(item=item)
        item.ihook.pytest_timeout_set_timer(item=item, settings=settings)


def _kill_new_processes(pids_before, temporary):
    """A daemon is no longer a descendant, so it is known by its HOME, which is in this run's temporary folder."""
    descendants = psutil.Process().children(recursive=True)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid not in pids_before and (
                process in descendants or Path(process.environ().get("HOME", "")).is_relative_to(temporary)
            ):
                process.kill()
