"""Makes the folder that pins a release. On the release's own commit, with its styles:

    python -m tests.golden.make v3 --styles inline record native

First give parts.py, stories.py and resumed.py a case for whatever the release adds. Then run tests/golden, read the
`sent` histories once, and commit the folder. It is never made again or edited: the tests read its files alone, so the
cases may change later. v1 is from release 0.1.0 (8ccfd5a), with the styles inline and record. v2 is from 0.2.0,
and v3 from 0.3.0.

A folder holds:

    NAME.json        Exchanges, in order. A request's history is the first `keeps` entries of the one before it,
                     then `adds`. `sent` is the history that went upstream, if it differs; `checksum` is of the whole
                     body's bytes. `needs` holds settings that the view depends on even when pinned.
    sessions.sql.gz  The session map after all of them, taken in the order of the files' names. It is a dump, so that
                     <state> can stand for the state folder.
    stats.json       What `wireprune stats --json` counted in that map; `release.counted` names the columns.
    resumed/         From v3 on: conversations that were translated, cut or repaired. See resumed.py.

Every exchange is sent again against the final map, so a case must not replace a view that an earlier one recorded,
as a later repair or a request in mode `off` to the same model would.
"""

import argparse
import gzip
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.golden import fitting, parts, release, resumed, stories
from tests.golden.shapes import SHAPES
from tests.golden.talk import Log
from tests.rig import Wire

FILES = {
    **{f"parts-{shape.name}": partial(parts.every_part, shape=shape) for shape in SHAPES},
    "limits": parts.limits_and_lookalikes,
    "fitting": fitting.everything,
    "hand-overs": stories.hand_overs,
    "rules": stories.rules,
    "compaction": stories.compaction,
    "repairs": stories.repairs,
    "recognition": stories.recognition,
}


def make(folder, styles, state):
    wire, files = Wire(None, state), {}
    for name, story in sorted(FILES.items()):
        story(log := Log(wire, name, styles))
        files[f"{name}.json"] = "[\n" + ",\n".join(map(_laid_out, log.exchanges)) + "\n]"
    wire.close()
    files["stats.json"] = _laid_out(release.counted(state))
    _save(folder, _dump(state), files)


def make_resumed(folder, state):
    os.environ[resumed.KEY_VARIABLE] = "dummy-spare-key"
    with closing(Wire(None, state)) as wire:
        requests = resumed.play(wire)
        dump = _dump(state)
        laid_out = [_laid_out(request | {"prefix": resumed.first_prefix(wire, request)}) for request in requests]
    _save(folder, dump, {"requests.json": "[\n" + ",\n".join(laid_out) + "\n]"})


def _save(folder, dump, files):
    folder.mkdir()
    (folder / "sessions.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))
    for name, text in files.items():
        (folder / name).write_text(text + "\n", encoding="utf-8")


def _laid_out(fields):
    """A line for each item of a list, and one for the other fields between lists."""
    compact = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    pieces = []
    for name, value in fields.items():
        if value and isinstance(value, list) and isinstance(value[0], list | dict):
            pieces.append(f'\n "{name}":[\n  ' + ",\n  ".join(map(compact, value)) + "]")
        else:
            pieces.append(("\n " if name == "reply" else "") + f'"{name}":{compact(value)}')
    return "{" + ",".join(pieces) + "}"


def _dump(state):
    with closing(sqlite3.connect(state / "sessions.db")) as database:
        lines = list(database.iterdump())
        for pragma in ("application_id", "user_version"):
            lines.append(f"PRAGMA {pragma} = {database.execute(f'PRAGMA {pragma}').fetchone()[0]};")
    return "\n".join(lines).replace(str(state), release.STATE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="its name under tests/golden; it must not exist")
    parser.add_argument("--styles", nargs="+", required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(__file__).parent / args.folder, args.styles, Path(scratch, "first"))
        make_resumed(Path(__file__).parent / args.folder / "resumed", Path(scratch, "second"))
