"""What a real mitmdump keeps of a request once it is over."""

import http.client
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig import mitmdump

pytestmark = pytest.mark.mitmproxy_contract


@pytest.mark.parametrize("stream", [True, False])
def test_a_finished_flow_is_freed_without_the_collector(server, provider, tmp_path, stream):
    body = {"model": "claude-opus-5-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    headers = {"x-api-key": "dummy-key", "anthropic-version": "2023-06-01"}
    with (
        mitmdump(
            tmp_path, "-s", Path(__file__).with_name("count_flows.py"), "--mode", f"reverse:{server.url}"
        ) as proxy,
        closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as line,
    ):
        for number in range(4):
            provider.say(f"Reply {number}.")
            line.request("POST", "/v1/messages", json.dumps(body | {"stream": stream}), headers)
            response = line.getresponse()
            assert (response.status, response.headers["x-earlier-flows"]) == (200, "0")
            assert str(number).encode() in response.read()
    assert "Traceback" not in proxy.output
