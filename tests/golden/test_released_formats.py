"""A map from a release opens in every later one, and each model in it is still sent what it answered.

A failure here means that a change would move users' prefixes. It needs a new narration version or a migration.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.double.exchange import Answer
from tests.rig import Wire

CASES = sorted(Path(__file__).parent.glob("v*/*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_view_is_the_same_whatever_the_settings_are_now(path, tmp_path, caplog):
    case = json.loads(path.read_text(encoding="utf-8"))
    shutil.copy(path.with_name("sessions.db"), tmp_path)
    wire = Wire(None, tmp_path, mode="keep", adopt=True, instruction_tools=[], expire_days=0)

    wire.exchange(case["url"], {}, json.dumps(case["given"]).encode(), lambda *_: Answer(529, {}, []))

    assert json.dumps(wire.sent) == json.dumps(case["sent"]) != json.dumps(case["given"])
    assert not caplog.text
    assert wire.rows("SELECT count(*) FROM conversations") == [(len(list(path.parent.glob("*.json"))),)]
