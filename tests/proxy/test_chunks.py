"""Chunks that arrive together, through a real mitmdump. The server is a bare socket, so each write is as given."""

import http.client
import json
import socket
from contextlib import closing

import pytest

from tests.rig import mitmdump

pytestmark = pytest.mark.mitmproxy_contract

ASK = json.dumps({"model": "gpt-5.5", "stream": True, "messages": [{"role": "user", "content": "Count."}]})
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
EVENTS = [b'data: {"choices":[{"delta":{"content":"%d"}}]}\n\n' % number for number in range(6)]


def chunked(events):
    return b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)


@pytest.fixture
def asked(tmp_path):
    """The server's side of a request that has arrived, and the agent's."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        mode = f"reverse:http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            mitmdump(tmp_path, "--mode", mode) as proxy,
            closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as agent,
        ):
            agent.request("POST", "/v1/chat/completions", ASK)
            with listener.accept()[0] as server:
                received = b""
                while not received.endswith(ASK.encode()):
                    received += server.recv(4096)
                yield server, agent
    assert "Traceback" not in proxy.output


def test_they_go_on_as_one_and_wait_for_no_other(asked):
    server, agent = asked
    later = chunked(EVENTS[3:])
    server.sendall(HEAD + chunked(EVENTS[:3]) + later[:1])
    response = agent.getresponse()
    assert response.read1() == b"".join(EVENTS[:3])

    server.sendall(later[1:] + chunked([b""]))
    assert response.read() == b"".join(EVENTS[3:])


def test_those_before_a_malformed_one_arrive_and_the_reply_breaks_off(asked):
    server, agent = asked
    server.sendall(HEAD + chunked(EVENTS[:1]))
    response = agent.getresponse()
    assert response.read1() == EVENTS[0]

    server.sendall(chunked(EVENTS[1:]) + b"no length\r\n")
    with pytest.raises(http.client.IncompleteRead) as broken:
        response.read()
    assert broken.value.partial == b"".join(EVENTS[1:])


def test_a_reply_with_trailers_arrives_whole_and_ends(asked):
    server, agent = asked
    server.sendall(HEAD + chunked(EVENTS) + b"0\r\nserver-timing: total;dur=1\r\n\r\n")

    assert agent.getresponse().read() == b"".join(EVENTS)
