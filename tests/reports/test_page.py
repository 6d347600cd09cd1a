import html
import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.reports.samples import CLAUDE, GPT, HOSTILE, captured, converse, new_agent, save_flows
from tests.simulated import Target
from wireprune.model.history import Author
from wireprune.model.requests import Counts, LoggedRequest, Usage
from wireprune.reports import changes, page
from wireprune.reports.capture import Capture
from wireprune.reports.replay import Played, Replay
from wireprune.reports.summary import Summary
from wireprune.settings import Settings
from wireprune.settings.prices import Prices

CHROMIUM = shutil.which("chromium")
ODD_MODEL = Target("responses", "api.openai.com", '"><img src=/leak>\u202e' + "long" * 40)
# The page has no script of its own, so a frame around it takes the measurements.
HARNESS = """<body onload="measure()"><script>
function measure() {
  const pages = [...document.querySelectorAll('iframe')].map(frame => {
    const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
    const background = element => frame.contentWindow.getComputedStyle(element).backgroundColor;
    all('details').forEach(details => details.open = true);
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      background: background(page.body),
      timeline: all('.timeline div').map(background),
      heights: ['.cached', '.uncached', '.removed'].map(part => all('.bar ' + part).map(bar => bar.offsetHeight)),
      sides: all('.diff > b').slice(0, 2).map(side => side.offsetLeft),
      injected: all('img, script').length,
      text: page.body.textContent,
    };
  });
  document.body.textContent = JSON.stringify(pages);
}
</script>""" + "".join(
    f'<iframe src="{n}.html" width="{w}"></iframe>' for n in ("replay", "stats") for w in (1200, 340)
)


@contextmanager
def serving(folder, asked):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.add(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def in_chromium(url, profile, dark):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--no-proxy-server", f"--user-data-dir={profile}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += [f"--blink-settings=preferredColorScheme={int(not dark)}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    dom = subprocess.run([CHROMIUM, *flags, "--dump-dom", url], capture_output=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body.*?>(.*)</body>", dom.decode(), re.DOTALL)[1]))


def hostile_output(name, args):
    return HOSTILE.replace("\ud83d", "") + "\n" + "unbroken" * 1000


@pytest.fixture
def pages(command, wire, tmp_path):
    targets = (CLAUDE, CLAUDE, ODD_MODEL, CLAUDE)
    converse(new_agent(wire.send, "<b>session", hostile_output), *targets)
    flows = captured(*targets, run_tool=hostile_output)
    for flow in flows:
        flow.request.query["key"] = flow.response.headers["set-cookie"] = "dummy-key"
    assert command("replay", save_flows(tmp_path / "in.flows", flows), "--html", tmp_path / "replay.html").status == 0
    assert command("stats", "--state", wire.state, "--html", tmp_path / "stats.html").status == 0
    return [tmp_path / "replay.html", tmp_path / "stats.html"]


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
def test_in_a_browser(pages, tmp_path, dark):
    (tmp_path / "harness.html").write_text(HARNESS)
    with serving(tmp_path, asked := set()) as url:
        seen = in_chromium(f"{url}/harness.html", tmp_path / "profile", dark)

    assert asked - {"/favicon.ico"} == {"/harness.html", "/replay.html", "/stats.html"}
    assert len(seen) == 4
    for shown in seen:
        claude, other, claude_again = shown["timeline"]
        cached, uncached, removed = shown["heights"]
        assert claude == claude_again != other
        assert (len(cached), cached[6], removed[5]) == (12, 0, 0)
        assert min(cached[7], uncached[6], removed[6]) > 0
        assert (shown["overflow"], shown["injected"]) == (0, 0)
        assert (int(re.search(r"\d+", shown["background"])[0]) < 64) == dark
        assert r'"><img src=/leak>\u202e' in shown["text"]
    wide, narrow = seen[:2]
    assert r"</script></del><img src=/leak><script>document.title=1</script>\x1b]0;x" in wide["text"]
    assert wide["sides"][1] - wide["sides"][0] > 400
    assert narrow["sides"][1] == narrow["sides"][0]


def test_a_page_is_private_and_holds_no_key_path_link_or_control(pages, tmp_path):
    for path in pages:
        text = path.read_text()

        assert path.stat().st_mode & 0o077 == 0
        assert text.replace("\n", "").isprintable()
        for absent in ("dummy-key", "anthropic-version", str(tmp_path), "://", "<script", "<img", "<b>session"):
            assert absent not in text


def test_a_long_replay_gives_a_page_of_a_sane_size(tmp_path):
    replay, target = Replay(Capture(tmp_path / "long"), Settings(), with_changes=True), Author(*"abc")
    blocks = [changes.Block(["before " * 500] * 50, ["after"])] * 200
    replay.requests = [
        Played(number, target, 9000, 5000, 4000, True, Counts(), [], 0, [], blocks * (number % 500 == 0))
        for number in range(1, 10_001)
    ]
    text = page.of_replay(replay)

    assert len(text) < 1_600_000
    assert "each bar is the mean of 84 requests" in text
    assert "and 9,700 more" in text
    assert '<span class="number">10000</span>' in text
    assert "More changes are left out" in text


def test_a_busy_map_gives_a_page_of_a_sane_size():
    request = LoggedRequest(
        0, Author("responses", "openai", GPT.model), 200, False, 900, 800, Counts(1), None, Usage(100, 100)
    )
    text = page.of_stats(Summary([(f"c{number}", [request] * 120) for number in range(100)], Prices()))

    assert len(text) < 600_000
    assert "the latest 12 are drawn" in text
