"""Every pin that a release has stored is decoded with nothing lost."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.golden import release
from wireprune.store import rows
from wireprune.store.database import Database


@pytest.mark.parametrize("folder", sorted(Path(release.__file__).parent.glob("v*")), ids=lambda folder: folder.name)
def test_a_released_pin_encodes_back_to_the_same_columns(folder, tmp_path):
    release.restore_map(folder, tmp_path)
    with closing(Database(tmp_path, read_only=True)) as database:
        stored = [tuple(row) for row in database.rows("SELECT DISTINCT format, cuts, flags FROM decisions")]

    assert stored
    assert [rows.of_decision(rows.decision_of(*row)) for row in stored] == stored
