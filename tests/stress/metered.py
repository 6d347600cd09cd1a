"""Runs a Python program, and on SIGUSR1 adds a line to a file: the bytes that the program has allocated and not freed.

Usage: python -m tests.stress.metered FILE BYTES_TO_LEAK PROGRAM ARGUMENT...

The figure is glibc's own count, so it covers C libraries too, and PYTHONMALLOC=malloc puts Python's objects in it.
Unlike resident memory, it falls as soon as something is freed.
"""

import asyncio
import ctypes
import functools
import gc
import math
import runpy
import signal
import sqlite3
import sys
from contextlib import suppress

import cachetools

_LRU_CACHE = type(functools.cache(int))
_MALLINFO_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Mallinfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in _MALLINFO_FIELDS.split())


def bytes_in_use():
    _empty_bounded_caches()
    while gc.collect():
        pass
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    heap = mallinfo()
    ctypes.CDLL(None).malloc_trim(0)  # so that resident memory leaves out the pages that are free
    return heap.uordblks + heap.hblkhd


def _empty_bounded_caches():
    """A cache with no bound is left alone, since its growth is a leak."""
    gc.unfreeze()  # frozen objects are not listed
    for each in gc.get_objects():
        kind = type(each)
        if kind is _LRU_CACHE and each.cache_info().maxsize is not None:
            each.cache_clear()
        elif cachetools.Cache in kind.__mro__ and each.maxsize < math.inf:
            each.clear()
        elif sqlite3.Connection in kind.__mro__:
            with suppress(sqlite3.ProgrammingError):  # it is closed, or another thread's
                each.execute("PRAGMA shrink_memory")


def _plant_leak(size):
    from wireprune.gateway.call import Call

    leaked, begin = [], Call.__init__

    def begin_and_leak(*arguments, **options):
        leaked.append(bytes(size))
        begin(*arguments, **options)

    Call.__init__ = begin_and_leak


def main():
    _, path, leak, *sys.argv = sys.argv

    def report():
        size = bytes_in_use()
        with open(path, "a") as file:
            print(size, file=file)

    signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(report))
    if int(leak):
        _plant_leak(int(leak))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
