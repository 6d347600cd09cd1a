import json
import re

import pytest

from tests.reports.samples import CLAUDE, FLOWS, GPT, HOSTILE, as_har, captured, read_flows, save_flows
from tests.simulated import TARGETS
from wireprune.cli import replay as replay_command
from wireprune.reports.capture import Capture
from wireprune.reports.replay import Replay
from wireprune.settings import Settings
from wireprune.support import places

every_capture = pytest.mark.parametrize("path", sorted(FLOWS.glob("*.flows")), ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def handoff(tmp_path_factory):
    return save_flows(tmp_path_factory.mktemp("replay") / "handoff.flows", captured(CLAUDE, CLAUDE, GPT, CLAUDE))


@every_capture
def test_every_capture_gives_a_page(command, path, tmp_path):
    status, out, _ = command("replay", path, "--diff", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()

    requests = len(re.findall(r"^\d+\. ", out, re.MULTILINE))
    assert status == 0
    assert requests == len(json.loads(path.with_suffix(".authors.json").read_text()))
    assert page.count("<details") == page.count('<div class="bar ') == requests
    assert ('class="diff"' in page) == (", 0 rewritten" not in out)


@every_capture
def test_a_har_replays_like_its_flow_file(command, path, tmp_path):
    (har := tmp_path / "capture.har").write_text(json.dumps(as_har(read_flows(path))))

    assert command("replay", har, "--diff", "--host", "localhost") == command("replay", path, "--diff")


def test_each_turn_has_its_author_how_that_is_known_and_what_was_done(command, handoff):
    out = re.sub(" +", " ", command("replay", handoff).out)

    assert "turn 1 claude-sonnet-4-5 (anthropic) by signature kept" in out
    assert re.search(
        r"turn 1 claude-sonnet-4-5 \(anthropic\) by \w+ 1 call and reasoning removed, 1 result trimmed", out
    )
    assert "12 model requests, 6 rewritten" in out
    assert "[result of" not in out


def test_history_older_than_the_capture_is_unknown_unless_adopted(command, handoff, tmp_path):
    late = save_flows(tmp_path / "late.flows", read_flows(handoff)[6:7])

    assert re.search(r"turn 1 +unknown +not recorded +kept", command("replay", late).out)
    assert re.search(r"turn 1 +unknown +not recorded +1 call", command("replay", late, "--adopt").out)


def test_the_diff_shows_each_change_once(command, handoff):
    out = command("replay", handoff, "--diff").out

    assert len(re.findall(r"^ +- <call read ", out, re.MULTILINE)) == 6
    assert len(re.findall(r"^ +\+ \[result of read\]", out, re.MULTILINE)) == 6
    assert len(re.findall(r"^ +\+ \[elided", out, re.MULTILINE)) == 2


def test_it_honours_settings_and_never_touches_the_state(command, handoff, home):
    places.config_file().parent.mkdir(parents=True)
    places.config_file().write_text('{"mode": "drop", "recall": true}')
    before = set(home.rglob("*"))

    assert "4 results dropped" in command("replay", handoff).out
    assert "2 results trimmed" in command("replay", handoff, "--set", "mode=elide", "--state", home / "state").out
    assert set(home.rglob("*")) == before


def test_signed_requests_are_rewritten_only_where_they_would_be_signed_again(command, tmp_path):
    flows = captured(GPT, TARGETS["llama"])
    for flow in flows[3:]:
        flow.request.headers["authorization"] = "AWS4-HMAC-SHA256 redacted"
    path = save_flows(tmp_path / "signed.flows", flows)

    assert re.search(r"0 rewritten.*\nNote: .*SigV4", command("replay", path).out)
    assert "3 rewritten" in command("replay", path, "--set", "aws_resign=true").out


def test_an_unknown_host_gets_a_hint(command, tmp_path):
    path = save_flows(tmp_path / "local.flows", captured(TARGETS["ollama"]))

    assert "add --host ollama.test" in command("replay", path).err
    assert "3 model requests" in command("replay", path, "--host", "ollama.test").out


def test_what_a_model_was_sent_before_counts_as_cacheable(handoff):
    replay = Replay(Capture(handoff), Settings(), with_changes=False)
    replay.run()
    sent, repeated = zip(*((request.bytes_sent, request.bytes_repeated) for request in replay.requests), strict=True)

    assert (repeated[0], repeated[6]) == (0, 0)
    assert (repeated[8], repeated[9]) == pytest.approx((sent[7], sent[5]), rel=0.01)


def test_a_long_replay_shows_progress(command, handoff, monkeypatch):
    monkeypatch.setattr(replay_command, "_QUIET_S", 0)

    assert re.fullmatch(r"(Replaying: \d+%, \d+ requests?\n)+", command("replay", handoff).err)


def test_wire_text_cannot_control_the_terminal_or_the_page(command, tmp_path):
    flows = captured(CLAUDE, GPT, run_tool=lambda *_: HOSTILE.replace("\ud83d", "LONE"))
    for flow in flows:
        flow.request.content = flow.request.content.replace(b"LONE", rb"\ud83d").replace(b"gpt-5", rb"gpt\u202e5")

    path, page = save_flows(tmp_path / "hostile\x1b.flows", flows), tmp_path / "page.html"
    out = command("replay", path, "--diff", "--html", page).out

    assert r"\x1b]0;x\x07\x9b2J\u202e" in out
    assert r"gpt\u202e5" in out
    assert (out + page.read_text()).replace("\n", "").isprintable()


def test_the_page_cannot_replace_the_capture_or_go_nowhere(command, handoff, tmp_path):
    assert "would overwrite" in command("replay", handoff, "--html", handoff).err
    assert "can't write" in command("replay", handoff, "--html", tmp_path / "missing/page.html").err
