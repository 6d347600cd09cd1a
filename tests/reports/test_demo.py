import re
import sys

from tests.rig import wireprune
from wireprune.proxy.offline import OfflineProxy
from wireprune.reports.demo import translation, walk
from wireprune.support import places


def test_it_goes_from_a_to_b_to_a_and_every_prefix_holds():
    stops = walk.walk()

    assert [stop.prefix_held for stop in stops] == [None, True, True, True, None, *[True] * 5]
    assert [stop.after < stop.before for stop in stops] == [False] * 4 + [True] * 6


def test_it_fits_a_terminal_ignores_the_config_and_leaves_nothing(command, home):
    places.config_file().parent.mkdir(parents=True)
    places.config_file().write_text("not JSON")
    before = set(home.rglob("*"))

    status, out, err = command("demo")

    assert (status, err) == (0, "")
    assert re.search(r"\[elided \d+ chars", out)
    assert "kept 8 times of 8" in out
    assert max(map(len, out.splitlines())) <= 80
    assert set(home.rglob("*")) == before


def test_it_shows_a_budget_rule_and_a_fallback(command):
    out = " ".join(command("demo").out.split())

    assert "1-4 claude-opus-4-5 answered shift from claude-opus-4-5 to claude-sonnet-4-5 (rule budget; saves" in out
    assert "7 claude-sonnet-4-5 529, inside a tool loop shift from claude-sonnet-4-5 to claude-haiku-4-5" in out
    assert "7-10 claude-haiku-4-5 answered" in out


def test_it_leaves_for_another_dialect_and_comes_back(command):
    legs, reasoning_saved = translation.walk_in_translation()

    assert [leg.url.rpartition("/")[2] for leg in legs] == ["messages"] * 4 + ["responses"] * 4 + ["messages"] * 2
    assert [leg.prefix_held for leg in legs] == [None, True, True, True, None, *[True] * 5]
    assert [leg.reasoning_sent for leg in legs] == [0] * 5 + [1, 2, 3, 0, 0]
    assert reasoning_saved == 0
    assert "8 gpt-5 api.openai.com/v1/responses 3 given back kept" in " ".join(command("demo").out.split())


def test_without_the_extra_it_skips_the_rule_and_says_so(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    status, out, _ = command("demo")

    assert status == 0
    assert "The budget rule is skipped" in out
    assert "shift from claude-opus-4-5 to claude-haiku-4-5" in out


def test_its_prefix_check_can_fail(command, monkeypatch):
    class Forgetful(OfflineProxy):
        def play(self, flow, observe=None):
            super().play(flow, observe)
            flow.request.content = flow.request.content.replace(b"Why?", flow.id.encode())

    monkeypatch.setattr(walk, "OfflineProxy", Forgetful)
    status, out, _ = command("demo")

    assert status == 1
    assert out.count("BROKEN") == 8


def test_the_installed_command_runs_in_an_ascii_terminal(home):
    ran = wireprune(home, "demo", variables={"PYTHONIOENCODING": "ascii"})

    assert (ran.returncode, ran.stderr) == (0, "")
    assert "\x1b" not in ran.stdout
    assert list(home.iterdir()) == []
