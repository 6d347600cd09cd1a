"""A map that a later release has written to gives the nearest view and a notice."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.golden import release
from tests.rig.cast import GEMINI, GPT, history_of, long_output
from tests.simulated import Agent
from wireprune.store import pins
from wireprune.store.database import Database

FOREIGN = "WHERE format NOT NULL"
NOTICE = "stored by a newer wireprune"


@pytest.mark.parametrize(
    "change",
    [
        f"UPDATE decisions SET format = json_set(format, '$.version', 99) {FOREIGN}",
        f"UPDATE decisions SET format = json_set(format, '$.style', 'sung') {FOREIGN}",
        f"UPDATE decisions SET format = json_set(format, '$.reasoning_field', 'hummed') {FOREIGN}",
        f"UPDATE decisions SET format = json_set(format, '$.pitch', 440) {FOREIGN}",
        f"UPDATE decisions SET format = json_set(format, '$.head', json('[1, 2]')) {FOREIGN}",
        f"UPDATE decisions SET format = '{{\"version\": 3}}' {FOREIGN}",
        f"UPDATE decisions SET format = 'v3' {FOREIGN}",
        f"UPDATE decisions SET cuts = replace(cuts, 'w', 'Z') {FOREIGN}",
        f"UPDATE decisions SET flags = flags | 1 << 30 {FOREIGN}",
        "UPDATE decisions SET format = NULL, cuts = '', flags = 1 << 30",
        "UPDATE turns SET origin = 99, print = json_insert(CAST(print AS TEXT), '$[#]', 7)",
    ],
)
def test_a_value_from_a_later_release(change, wire, provider, caplog):
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(GEMINI, "Start.")
    agent.run(GPT, "Go on.")
    assert NOTICE not in caplog.text
    wire.rows(change)
    stored = set(wire.rows("SELECT * FROM decisions"))
    wire.restart()

    agent.run(GPT, "And on.")
    view = history_of(wire.sent)
    wire.restart()
    agent.run(GPT, "And on again.")

    assert NOTICE in caplog.text
    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)
    assert history_of(wire.sent)[: len(view)] == view
    assert stored <= set(wire.rows("SELECT * FROM decisions"))


@pytest.mark.parametrize("folder", sorted(Path(release.__file__).parent.glob("v*")), ids=lambda folder: folder.name)
def test_every_released_pin_is_read_exactly(folder, tmp_path):
    release.restore_map(folder, tmp_path)
    with closing(Database(tmp_path, read_only=True)) as database:
        stored = database.rows("SELECT DISTINCT format, cuts, flags FROM decisions")

    assert stored
    assert [row for row in stored if not pins.read(*row).is_exact] == []
