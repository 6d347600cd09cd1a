"""Real agents' traffic, replayed. Each NAME.authors.json says who wrote each call in each request."""

import json

import pytest
from mitmproxy import io

from tests.rig import ROOT, mitmdump_replay
from wireprune.model.history import Kind, parts_of
from wireprune.proxy.offline import OfflineProxy

CAPTURES = sorted((ROOT / "flows").glob("*.flows"))


def read(path):
    with path.open("rb") as file:
        return list(io.FlowReader(file).stream())


def requests_of(flows):
    for flow in flows:
        if flow.websocket:
            yield from (message.content for message in flow.websocket.messages if message.from_client)
        else:
            yield flow.request.content


def replies_of(flows):
    return [flow.response and flow.response.raw_content for flow in flows]


@pytest.mark.parametrize("style", ["inline", "record"])
@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
def test_exactly_the_foreign_calls_leave(capture, style):
    seen = []
    with OfflineProxy(style=style, hosts=["localhost"]) as proxy:
        for flow in read(capture):
            proxy.play(flow, lambda flow, prepared, _: seen.append((flow.request.pretty_host, prepared)))
    authors = json.loads(capture.with_suffix(".authors.json").read_text())
    authors = [written_by for written_by in authors if written_by]
    seen = [(host, prepared) for host, prepared in seen if _calls(prepared.parsed.entries)]

    assert len(seen) == len(authors) > 0
    for (host, prepared), written_by in zip(seen, authors, strict=True):
        target = f"{prepared.target.dialect} {host} {prepared.target.model}"
        given = _calls(prepared.parsed.entries)
        native = [call.node for call, author in zip(given, written_by, strict=True) if author == target]
        assert [call.node for call in _calls(prepared.view.entries)] == native
        assert not prepared.tracing.move or prepared.tracing.move.by == "agent"


def _calls(entries):
    return [part for part in parts_of(entries) if part.kind is Kind.CALL]


@pytest.mark.parametrize("name", ["pi-new-chain", "codex-switch"])
def test_mitmdump_writes_the_same_each_time(name, tmp_path):
    capture = ROOT / f"flows/{name}.flows"

    def replay(output):
        mitmdump_replay(tmp_path, capture, output)
        return read(output)

    first, second, given = replay(tmp_path / "1.flows"), replay(tmp_path / "2.flows"), read(capture)

    assert list(requests_of(first)) == list(requests_of(second)) != list(requests_of(given))
    assert replies_of(first) == replies_of(given)
