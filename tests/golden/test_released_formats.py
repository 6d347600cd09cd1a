"""A map from a release opens in every later one, and each model in it is still sent what it answered.

A failure here means that a change would move users' prefixes or lose their turns. It needs a new narration version
or a migration, never a new golden file.
"""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.double.exchange import Answer
from tests.golden import release, resumed
from tests.rig import Wire

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("v*/sessions.sql.gz"))
FILES = [path for folder in FOLDERS for path in release.files(folder)]
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")

# Under these a turn that is not recognised, or not pinned, goes out differently, whoever wrote it.
CONTRARY = {"mode": "keep", "style": "record", "adopt": True, "instruction_tools": ["*"], "recall": True}
CONTRARY |= {"threshold": 3, "head": 1, "tail": 1, "keep_whole": 0}

# Columns go by name, as a migration may add more.
TURNS = "SELECT id, parent, origin, session, cue, context, print FROM turns ORDER BY id"
AUTHORS = "SELECT id, author FROM turns WHERE origin != 3 ORDER BY id"  # a repair decides those of adopted turns
KEYS = "SELECT key, turn FROM keys"
DECISIONS = "SELECT turn, target, format, cuts, flags FROM decisions ORDER BY turn, target"
TRACES = "SELECT turn, given, sent FROM traces ORDER BY turn"
REQUESTS = """
SELECT target, switched, bytes_given, foreign_turns, calls_removed, results_whole, results_trimmed,
    results_dropped, input, cache_read, cache_write, output, cache_write_1h
FROM requests WHERE status = 200 ORDER BY id
"""


def opened(state):
    return closing(Wire(None, state, expire_days=0))


def send(wire, exchange, reply, settings):
    wire.configure(**{"mode": "elide"} | settings | exchange.get("needs", {}))
    return release.send(wire, exchange, reply)


def assert_as_released(sent, exchange):
    assert json.loads(sent) == exchange["sent"], exchange["name"]
    assert release.checksum(sent) == exchange["checksum"], f"{exchange['name']}: the same JSON in other bytes"


@each_file
@pytest.mark.parametrize("settings", [{}, CONTRARY], ids=["defaults", "contrary"])
def test_each_view_is_the_same_whatever_the_settings_are_now(path, settings, tmp_path):
    release.restore_map(path.parent, tmp_path)

    with opened(tmp_path) as wire:
        for exchange in release.exchanges(path):
            assert_as_released(send(wire, exchange, Answer(529, {}, []), settings), exchange)


@each_folder
def test_answering_every_request_again_adds_no_turn_and_changes_no_row(folder, tmp_path):
    release.restore_map(folder, tmp_path)
    with opened(tmp_path) as wire:
        before = {sql: release.rows(tmp_path, sql) for sql in (TURNS, AUTHORS, DECISIONS, TRACES, REQUESTS)}

        for path in release.files(folder):
            for exchange in release.exchanges(path):
                assert_as_released(send(wire, exchange, release.answer(exchange), CONTRARY), exchange)

    for sql in (TURNS, AUTHORS, DECISIONS):
        assert release.rows(tmp_path, sql) == before[sql]
    assert release.rows(tmp_path, REQUESTS) == before[REQUESTS] * 2
    # A recall marker names the state folder, so what was sent with one has another checksum here.
    recalling = "SELECT turns.id FROM turns JOIN recalled USING (conversation)"
    moved = {turn for turn, *_ in set(before[TRACES]) - set(release.rows(tmp_path, TRACES))}
    assert moved <= {turn for (turn,) in release.rows(tmp_path, recalling)}


@each_folder
def test_the_same_traffic_gives_a_new_map_the_same_digests(folder, tmp_path):
    released, new = tmp_path / "released", tmp_path / "new"
    released.mkdir()
    release.restore_map(folder, released)

    with opened(released), opened(new) as wire:
        for path in release.files(folder):
            for exchange in release.exchanges(path):
                release.send(wire, exchange, release.answer(exchange))

    for sql in (TURNS, AUTHORS):
        assert release.rows(new, sql) == release.rows(released, sql)
    assert set(release.rows(released, KEYS)) <= set(release.rows(new, KEYS))


@each_folder
def test_a_recall_marker_names_a_file_with_the_whole_result(folder, tmp_path):
    release.restore_map(folder, tmp_path)
    exchange = next(e for e in release.exchanges(folder / "limits.json") if release.STATE in json.dumps(e["sent"]))

    with opened(tmp_path) as wire:
        sent = send(wire, exchange, Answer(529, {}, []), {"recall": True})

    (file,) = (tmp_path / "recall").iterdir()
    assert f"{release.STATE}/recall/{file.name}".encode() in sent
    assert json.dumps(file.read_text(encoding="utf-8")) in json.dumps(exchange["given"])


@each_folder
@pytest.mark.parametrize("opened_first", [False, True], ids=["as released", "once a proxy has opened it"])
def test_stats_reads_the_same_figures(folder, opened_first, tmp_path):
    release.restore_map(folder, tmp_path)
    if opened_first:
        Wire(None, tmp_path, expire_days=0).close()

    assert release.counted(tmp_path) == json.loads((folder / "stats.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*/resumed")), ids=lambda path: path.parent.name)
def test_a_translated_cut_or_repaired_conversation_goes_on_with_the_same_prefix(folder, tmp_path, monkeypatch):
    monkeypatch.setenv(resumed.KEY_VARIABLE, "dummy-spare-key")
    release.restore_map(folder, tmp_path)

    with opened(tmp_path) as wire:
        for request in json.loads((folder / "requests.json").read_text(encoding="utf-8")):
            assert json.dumps(resumed.first_prefix(wire, request)) == json.dumps(request["prefix"]), request["name"]
