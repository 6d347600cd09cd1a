"""What mitmproxy and mitmweb show of a flow: its mark, its comment and the content view."""

import re
import subprocess
from types import SimpleNamespace

import pytest
from mitmproxy import contentviews, ctx
from mitmproxy.utils.emoji import emoji

from tests.reports.samples import CLAUDE, FLOWS, GPT, captured, read_flows, save_flows
from tests.rig import ROOT, SCRIPTS, bare_environment
from tests.simulated import TARGETS
from wireprune.proxy.contentview import NarrationView
from wireprune.proxy.offline import OfflineProxy


@pytest.fixture(autouse=True)
def mitmproxy_options(monkeypatch):
    monkeypatch.setattr(ctx, "options", SimpleNamespace(protobuf_definitions=None), raising=False)


def played(flows):
    with OfflineProxy(hosts=["ollama.test"]) as scratch:
        for flow in flows:
            scratch.play(flow)
    return flows


def view(message, flow, name="auto"):
    registry = contentviews.ContentviewRegistry()
    for each in (NarrationView(), contentviews.json_view, contentviews.raw):
        registry.register(each)
    return contentviews.prettify_message(message, flow, name, registry)


def test_only_a_rewritten_flow_is_marked_and_commented():
    flows = played(captured(CLAUDE, GPT))

    assert [(flow.marked, flow.comment) for flow in flows[:3]] == [("", "")] * 3
    for flow in flows[3:]:
        assert emoji[flow.marked].startswith("✂")
        assert re.fullmatch(r"wireprune: 3 turns by other models, 2 calls removed; .* to [\d,]+ bytes", flow.comment)


@pytest.mark.parametrize("name", ["opus", "gpt-mini", "deepseek", "gemini", "converse", "ollama"])
def test_the_view_shows_narration_as_lines_in_every_dialect(name):
    flow = played(captured(GPT, TARGETS[name], run_tool=lambda *_: "one\r\ntwo \x1b[2J\u202e"))[-1]
    shown = view(flow.request, flow)

    assert shown.view_name == "wireprune"
    assert re.search(
        r"── user ──\n\[result of read\]\npath: .*\nlimit: 5000\none\ntwo \\x1b\[2J\\u202e\n\[end of result\]",
        shown.text,
    )
    assert shown.text.count("<call read") == 2


def test_replies_and_untouched_requests_keep_their_usual_view():
    untouched, *_, rewritten = played(captured(CLAUDE, GPT))

    assert view(untouched.request, untouched).view_name == "JSON"
    assert view(rewritten.response, rewritten).view_name != "wireprune"
    assert "Task 0." in view(untouched.request, untouched, "wireprune").text
    assert "not a model request" in view(rewritten.response, rewritten, "wireprune").text


def test_a_users_own_mark_stays():
    flows = captured(CLAUDE, GPT)
    flows[-1].marked = ":star:"
    flow = played(flows)[-1]

    assert (flow.marked, view(flow.request, flow).view_name) == (":star:", "wireprune")


def test_websocket_frames_are_shown_too():
    sockets = [flow for flow in played(read_flows(FLOWS / "codex-switch.flows")) if flow.websocket and flow.marked]
    shown = [(frame, view(frame, flow)) for flow in sockets for frame in flow.websocket.messages]

    assert any("\n[end of result]" in result.text for _, result in shown)
    assert all(frame.from_client for frame, result in shown if result.view_name == "wireprune")


def test_mitmdump_uses_the_view_and_can_filter_on_the_mark(tmp_path, home):
    path = save_flows(tmp_path / "in.flows", captured(CLAUDE, GPT, run_tool=lambda *_: "output"))
    command = [SCRIPTS / "mitmdump", "-n", "-s", ROOT / "addon/main.py", "-r", path, "--flow-detail", "4"]
    command += ["--set", "dumper_filter=~marked & ~comment wireprune"]
    ran = subprocess.run(command, env=bare_environment(home), capture_output=True, text=True, timeout=120, check=True)

    assert re.findall(r"POST https://([\w.]+)", ran.stdout) == ["api.openai.com"] * 3
    assert len(re.findall(r"^ +\[end of result\]$", ran.stdout, re.MULTILINE)) == 6
