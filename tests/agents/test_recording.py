"""`wireprune run --record FILE` through A, B, A, and a replay of that file."""

import json
import stat
from pathlib import Path
from typing import NamedTuple

import pytest
from mitmproxy import io

from tests.agents.agents import CLAUDE_CODE, CODEX, GEMINI_CLI, KEYS, PI
from tests.agents.conversation import Conversation, Leg, credentials_of, is_whole
from tests.double import Entry, Provider, serve
from tests.rig import mitmdump_replay


class Recorded(NamedTuple):
    file: Path
    legs: list[Leg]
    upstream: list[Entry]

    def as_sent(self, request):
        """The recorded body of a request that the double received."""
        return bodies(self.file)[self.upstream.index(request)].decode()


def bodies(file):
    found = []
    with file.open("rb") as stream:
        for flow in io.FlowReader(stream).stream():
            if flow.websocket:
                found += [message.content for message in flow.websocket.messages if message.from_client]
            else:
                found.append(flow.request.content)
    return found


def history(body):
    return next(body[key] for key in ("messages", "input", "contents") if key in body)


@pytest.fixture(scope="module", params=[CLAUDE_CODE, CODEX, GEMINI_CLI, PI])
def recorded(request, tmp_path_factory):
    agent, folder = request.param, tmp_path_factory.mktemp("recording")
    a, b, *_ = agent.models
    file = folder / "recorded.flows"
    with serve(Provider()) as server:
        conversation = Conversation(agent, server, folder)
        legs = [conversation.ask(model, listings=3, options=["--record", file]) for model in (a, b, a)]
    for leg in legs:
        assert leg.answered, leg.output
    return Recorded(file, legs, server.provider.ledger)


def test_requests_are_as_the_agent_sent_them(recorded):
    first, away, _ = recorded.legs
    assert len(bodies(recorded.file)) == len(recorded.upstream)
    assert all(recorded.as_sent(request).encode() == request.raw for request in first.requests)
    switching = recorded.as_sent(away.requests[0])
    assert all(is_whole(listing, switching) for listing in first.listings)
    assert "[end of result]" not in switching


def test_native_entries_went_upstream_as_recorded(recorded):
    first, _, back = recorded.legs
    given = map(json.dumps, history(json.loads(recorded.as_sent(back.requests[0]))))
    native = [entry for entry in given if any(listing.token in entry for listing in first.listings)]
    assert len(native) == 6  # Three calls and their results.
    assert [entry for entry in map(json.dumps, history(back.requests[0].body)) if entry in native] == native


def test_no_credential_is_kept(recorded):
    assert all(map(credentials_of, recorded.upstream))
    assert [key for key in KEYS.values() if key.encode() in recorded.file.read_bytes()] == []
    assert stat.S_IMODE(recorded.file.stat().st_mode) == 0o600


def test_a_replay_gives_what_went_upstream(recorded, tmp_path):
    mitmdump_replay(tmp_path, recorded.file, tmp_path / "replayed.flows")

    assert bodies(tmp_path / "replayed.flows") == [request.raw for request in recorded.upstream]
