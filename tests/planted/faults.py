"""Reads faults.toml, and plants a fault in a copy of the source. It imports no product code."""

import multiprocessing
import shutil
import sys
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[2] / "addon/wireprune"


class Fault(NamedTuple):
    area: str
    fault: str  # in words
    file: str
    old: str
    new: str
    promise: str = ""  # the name of a constant in simulation/findings.py
    seed: int = 0
    test: str = ""

    def planted_source(self):
        source = (SOURCE / self.file).read_text()
        if (found := source.count(self.old)) != 1:
            raise LookupError(f"{self.file} holds {self.old!r} {found} times, so update tests/planted/faults.toml")
        return source.replace(self.old, self.new)


_TABLES = tomllib.loads(Path(__file__).with_name("faults.toml").read_text())
FAULTS = [Fault(area, **row) for area, rows in _TABLES.items() for row in rows]


@contextmanager
def process_with(fault):
    """Gives a function that makes a call in another process, whose wireprune has the fault. None plants nothing."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(SOURCE, Path(folder, SOURCE.name))
        if fault:
            (copy / fault.file).write_text(fault.planted_source())
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_from, (folder,)) as process:
            yield lambda function, *arguments: process.submit(function, *arguments).result()


def _import_from(folder):
    assert SOURCE.name not in sys.modules
    sys.path.insert(0, folder)
