"""Every pin that a release has stored is decoded with nothing lost."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.golden import release
from wireprune.model.decisions import Unsigned, Verbatim
from wireprune.store import rows
from wireprune.store.database import Database


@pytest.mark.parametrize("folder", sorted(Path(release.__file__).parent.glob("v*")), ids=lambda folder: folder.name)
def test_a_released_pin_encodes_back_to_the_same_columns(folder, tmp_path):
    release.restore_map(folder, tmp_path)
    with closing(Database(tmp_path, read_only=True)) as database:
        stored = [tuple(row) for row in database.rows("SELECT DISTINCT format, cuts, flags FROM decisions")]

    assert stored
    assert [rows.of_decision(rows.decision_of(*row)) for row in stored] == stored


def test_flags_that_no_released_folder_holds_keep_their_meaning():
    narrated = (
        '{"version":2,"style":"inline","threshold":60,"head":20,"tail":10,"recall_folder":"",'
        '"reasoning_field":"if_empty","strict_order":false}'
    )

    assert rows.decision_of(None, "", 2048) == Verbatim(has_reasoning=True)
    assert rows.decision_of(None, "", 4096 | 16 | 2) == Unsigned(only_fills=True)
    assert rows.decision_of(narrated, "d", 8192).restores_after_prompt
