"""The double must not be so strict that real agents can't start."""

from pathlib import Path

import pytest
from mitmproxy.io import FlowReader

from tests.double import Provider

CAPTURES = sorted((Path(__file__).parents[2] / "flows").glob("*.flows"))


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
def test_the_first_request_is_accepted(capture):
    with capture.open("rb") as file:
        flow = next(flow for flow in FlowReader(file).stream() if flow.websocket or flow.request.method == "POST")
    provider, request = Provider(), flow.request
    if flow.websocket:
        answer = provider.open_socket(request.url, dict(request.headers))(flow.websocket.messages[0].content)
    else:
        answer = provider.handle("POST", request.url, dict(request.headers), request.raw_content)

    assert (answer.status, provider.refusals) == (200, [])
