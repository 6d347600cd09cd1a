"""Replies made in the background: OpenAI's SDK, through a real proxy, to the double."""

import json
import sqlite3
import ssl
import sys
from contextlib import closing

import openai
import pytest
from mitmproxy import io

from tests.cases.handoff import PROMPT, RESPONSES, gpt
from tests.double import Say
from tests.rig import wireprune, wireprune_serve
from wireprune.proxy.offline import OfflineProxy, make_flow

CALL = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "read", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": CALL["call_id"], "output": "text"}
QUEUES = "model='gpt-slow', input='Start.', background=True"


def responses_through(proxy):
    client = openai.DefaultHttpxClient(proxy=proxy.url, verify=ssl.create_default_context(cafile=proxy.ca_file))
    return openai.OpenAI(api_key="dummy", max_retries=0, http_client=client).responses


def polled(responses, reply_id):
    assert responses.retrieve(reply_id).status == "in_progress"
    return responses.retrieve(reply_id)


def made_and_polled(responses, model):
    return polled(responses, responses.create(model=model, input=[PROMPT], background=True).id)


def cut_and_resumed(responses, model):
    with responses.create(model=model, input=[PROMPT], background=True, stream=True) as stream:
        created = next(stream)
    return list(responses.retrieve(created.response.id, stream=True, starting_after=0))[-1].response


def keeps_call(responses, provider, reply, model):
    """After a summary, so that the call's place says nothing."""
    call = reply.output[-1].model_dump(include={"type", "call_id", "name", "arguments"})
    summary = PROMPT | {"content": f"A summary for {model}."}
    responses.create(model=model, input=[summary, call, RESULT | {"call_id": call["call_id"]}])
    return call["call_id"].encode() in provider.ledger[-1].raw


@pytest.mark.parametrize("get_reply", [made_and_polled, cut_and_resumed])
def test_a_background_reply_has_its_author(get_reply, provider, proxy):
    responses = responses_through(proxy)
    provider.say(calls=[("read", {"path": get_reply.__name__})])
    reply = get_reply(responses, "gpt-slow")

    assert not keeps_call(responses, provider, reply, "gpt-other")
    assert keeps_call(responses, provider, reply, "gpt-slow")


def test_the_reply_is_recorded_and_counted_once_after_a_restart(provider, server, tmp_path):
    provider.script = lambda _: Say(calls=[("read", {"path": "a"})])
    with wireprune_serve(tmp_path, server=server) as proxy:
        queued = responses_through(proxy).create(model="gpt-slow", input=[PROMPT], background=True)
    with wireprune_serve(tmp_path, server=server) as proxy:
        responses = responses_through(proxy)
        reply = polled(responses, queued.id)
        responses.retrieve(queued.id)
        assert not keeps_call(responses, provider, reply, "gpt-other")

    with closing(sqlite3.connect(tmp_path / "state/sessions.db")) as database:
        counted = database.execute("SELECT output FROM requests WHERE target LIKE '%gpt-slow'").fetchall()
    assert counted == [(reply.usage.output_tokens,)]


def test_a_recording_holds_the_polls_that_a_replay_needs(provider, server, tmp_path):
    capture = tmp_path / "session.flows"
    client = f"import openai; r = openai.OpenAI().responses; id = r.create({QUEUES}).id; r.retrieve(id); r.retrieve(id)"
    variables = {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file, "OPENAI_API_KEY": "dummy"}
    done = wireprune(tmp_path, "run", "--record", capture, "--", sys.executable, "-c", client, variables=variables)
    assert done.returncode == 0, done.stderr

    with OfflineProxy() as offline, capture.open("rb") as file:
        for flow in io.FlowReader(file).stream():
            offline.play(flow)
        assert offline.runtime.gateway.store.map.database.rows("SELECT origin FROM turns") == [(0,)]


def fetch(offline, url, reply):
    flow = make_flow(url, {}, reply)
    flow.request.method = "GET"
    offline.play(flow)


def test_a_reply_that_is_fetched_elsewhere_is_known_by_its_place():
    with OfflineProxy() as offline:
        offline.exchange(RESPONSES, gpt(PROMPT, model="slow"), {"id": "resp_1", "status": "queued", "output": []})

        assert CALL["call_id"] not in json.dumps(offline.exchange(RESPONSES, gpt(PROMPT, CALL, RESULT)))


@pytest.mark.parametrize(("url", "recorded"), [(RESPONSES, True), ("https://api.x.ai/v1/responses", False)])
def test_only_its_own_provider_completes_a_reply_and_a_late_poll_changes_nothing(url, recorded):
    with OfflineProxy() as offline:
        offline.exchange(RESPONSES, gpt(PROMPT, model="slow"), {"id": "resp_1", "status": "queued", "output": []})
        fetch(offline, f"{url}/resp_1", {"id": "resp_1", "status": "completed", "output": [CALL]})
        fetch(offline, f"{url}/resp_1", {"id": "resp_1", "status": "in_progress", "output": [{"type": "reasoning"}]})
        ((said,),) = offline.runtime.gateway.store.map.database.rows("SELECT print FROM turns")

    assert bool(json.loads(said)[0]) == recorded
