import gzip
import json

import pytest

from tests.double import Provider, Say
from tests.reports.samples import CLAUDE, FLOWS, GPT, as_har, captured, read_flows, save_flows
from wireprune.reports.capture import Capture

WHOLE = FLOWS / "gemini-samemodel.flows"


def har_bytes(flows):
    return json.dumps(as_har(flows), ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"# Notes\n", "neither a mitmproxy flow file nor a HAR"),
        (b"12:30 lunch with the billing team\n", "neither"),
        (gzip.compress(b"{}"), "neither"),
        (b"[" * 100_000, "neither"),
        (b'{"model": "gpt-5"}', "not a HAR"),
        (b'{"log": {"entries": []}}', "no model request"),
        (b'{"log": {"entries": [],}}', "not valid JSON"),
        (b'{"log": {"entries": [{}, 7]}}', "entry 1, which has no 'startedDateTime'"),
        (b"16:7:version;3:999#}", "format that this mitmproxy can't read"),
        (WHOLE.read_bytes()[:100], "cut off after 0 whole flows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_gets_a_message_naming_the_cause(command, tmp_path, content, message):
    if content is not None:
        (tmp_path / "capture").write_bytes(content)

    status, out, err = command("replay", tmp_path / "capture", "--html", tmp_path / "page.html")

    assert (status, out) == (1, "")
    assert message in err
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize("as_bytes", [lambda _: WHOLE.read_bytes(), har_bytes], ids=["flows", "har"])
def test_what_precedes_a_cut_is_still_shown(command, tmp_path, as_bytes):
    flows = read_flows(WHOLE)
    (path := tmp_path / "capture").write_bytes(as_bytes(flows)[:-200])

    status, out, err = command("replay", path, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()

    assert status == 1
    assert f"{len(flows) - 1} model requests" in out
    assert f"is cut off after {len(flows) - 1} whole" in err
    assert "capture is cut off" in page
    assert str(tmp_path) not in page


def test_a_flow_file_cut_anywhere_is_called_cut_off(tmp_path):
    first = save_flows(path := tmp_path / "capture", read_flows(WHOLE)[:1]).read_bytes()
    for length in (*range(1, 9), len(first) // 2, len(first) - 1):
        path.write_bytes(first + first[:length])
        capture = Capture(path)

        assert len(list(capture.flows())) == 1
        assert capture.fault.endswith("is cut off after 1 whole flow")


def test_a_har_cut_anywhere_is_called_cut_off(tmp_path):
    entry = as_har(read_flows(WHOLE)[:1])["log"]["entries"][0]
    start = json.dumps({"log": {"entries": [entry]}}).encode().removesuffix(b"]}}")
    rest = ', {"text": "é€ \\u00e9 \\ud83d\\ude00", "time": -1.5e3, "cache": null}]}'.encode()
    for length in range(len(b", {"), len(rest)):
        (path := tmp_path / "capture").write_bytes(start + rest[:length])
        capture = Capture(path)

        assert len(list(capture.flows())) == 1, rest[:length]
        assert capture.fault.endswith("is cut off after 1 whole entry")


def test_a_har_spoilt_in_the_middle_is_not_called_cut_off(tmp_path):
    before, key, after = har_bytes(read_flows(WHOLE)).rpartition(b'"startedDateTime"')
    (path := tmp_path / "capture").write_bytes(before + key + b" pasted " + after)
    capture = Capture(path)

    assert len(list(capture.flows())) == len(read_flows(WHOLE)) - 1
    assert "is not valid JSON: Expecting ':' delimiter: line 1" in capture.fault


def test_damage_in_the_middle_is_not_called_a_cut(tmp_path):
    (path := tmp_path / "capture").write_bytes(WHOLE.read_bytes() + b"log line\n" + WHOLE.read_bytes())
    capture = Capture(path)

    assert len(list(capture.flows())) == len(read_flows(WHOLE))
    assert "is damaged after" in capture.fault


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_browsers_har_keeps_the_accents_in_a_stream(command, tmp_path, encoding):
    flows = captured(CLAUDE, GPT, provider=Provider(lambda _: Say("Le café est prêt.")))
    har = as_har(flows)
    for entry, flow in zip(har["log"]["entries"], flows, strict=True):
        entry["response"]["content"] = {"text": flow.response.content.decode().replace("\\u00e9", "é")}
    (path := tmp_path / "browser.har").write_text("\n" + json.dumps(har, ensure_ascii=False), encoding=encoding)

    assert command("replay", path) == command("replay", save_flows(tmp_path / "same.flows", flows))
