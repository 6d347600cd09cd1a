"""Waiting for what other processes do."""

import time

import psutil


def wait_until(condition, timeout=90, every=0.05):
    """Returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(every)
    return value


def listener_on(port):
    for each in psutil.net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and each.laddr.port == port and each.pid:
            return psutil.Process(each.pid)
    return None


def has_ended(process):
    """An orphan may stay a zombie for good in a container. Its files are open until its last thread has gone."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
