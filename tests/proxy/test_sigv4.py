"""boto3 against a double that checks the signature."""

import json
import os

import boto3
import pytest
from botocore.config import Config

from tests.double import AWS_ACCESS_KEY, AWS_SECRET_KEY
from tests.rig import Client, wireprune_serve
from tests.simulated import TARGETS, Agent

CONVERSE, INVOKE, OPUS = TARGETS["converse"], TARGETS["claude-invoke"], TARGETS["opus"]
CREDENTIALS = {"AWS_ACCESS_KEY_ID": AWS_ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": AWS_SECRET_KEY}


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)


def bedrock(proxy):
    config = Config(proxies={"https": proxy.url}, retries={"max_attempts": 0})
    session = boto3.Session(AWS_ACCESS_KEY, AWS_SECRET_KEY, region_name="us-east-1")
    return session.client("bedrock-runtime", verify=proxy.ca_file, config=config)


def handed_over(client, target, prompt):
    """The body of the first request to `target` after another model's work."""
    agent = Agent(client.send)
    agent.run(TARGETS["gpt-chat"], prompt)
    agent.prompt("Go on.")
    return json.loads(agent.request(target)[2])


def test_a_signed_request_goes_on_untouched_with_a_notice(provider, proxy, client):
    bedrock(proxy).converse(modelId=CONVERSE.model, **handed_over(client, CONVERSE, "Untouched."))

    assert not provider.refusals
    assert len(provider.ledger[-1].foreign_calls) == 2
    proxy.wait_for_output("are signed with SigV4, so they go on unpruned: install wireprune[aws]")


def test_the_reply_to_a_signed_request_is_recorded(provider, proxy, client):
    provider.say(calls=[("read", {"path": "a.py"})])
    messages = [{"role": "user", "content": [{"text": "Recorded."}]}]
    events = bedrock(proxy).converse_stream(modelId=CONVERSE.model, messages=messages)["stream"]
    (call,) = [event["contentBlockStart"]["start"]["toolUse"] for event in events if "contentBlockStart" in event]
    use = {"type": "tool_use", "id": call["toolUseId"], "name": "read", "input": {"path": "a.py"}}
    result = {"type": "tool_result", "tool_use_id": call["toolUseId"], "content": "text"}
    turns = [("user", "Recorded."), ("assistant", [use]), ("user", [result])]
    body = {"model": OPUS.model, "messages": [{"role": role, "content": content} for role, content in turns]}

    assert client.send("POST", "https://api.anthropic.com/v1/messages", {}, json.dumps(body))[0] == 200
    assert not provider.ledger[-1].calls


def test_with_the_option_it_is_pruned_and_signed_again(provider, server, tmp_path):
    proxy = wireprune_serve(tmp_path, "--set", "aws_resign=true", server=server, variables=CREDENTIALS)
    with proxy, Client(proxy) as client:
        conversation, invocation = (
            handed_over(client, CONVERSE, "One."),
            json.dumps(handed_over(client, INVOKE, "Two.")),
        )
        provider.ledger.clear()
        runtime = bedrock(proxy)
        counted = runtime.count_tokens(modelId=INVOKE.model, input={"invokeModel": {"body": invocation}})
        list(runtime.invoke_model_with_response_stream(modelId=INVOKE.model, body=invocation)["body"])
        list(runtime.converse_stream(modelId=CONVERSE.model, **conversation)["stream"])

    assert [(entry.status, entry.calls) for entry in provider.ledger] == [(200, [])] * 3
    assert all(entry.headers["authorization"].startswith("AWS4-") for entry in provider.ledger)
    assert counted["inputTokens"] == provider.ledger[1].usage.prompt


def test_without_credentials_it_still_goes_on(provider, server, tmp_path):
    with wireprune_serve(tmp_path, "--set", "aws_resign=true", server=server) as proxy, Client(proxy) as client:
        bedrock(proxy).converse(modelId=CONVERSE.model, **handed_over(client, CONVERSE, "No keys."))

    assert not provider.refusals
    assert "botocore found no AWS credentials" in proxy.output


def test_a_shift_is_signed_for_its_new_path(provider, server, tmp_path):
    other = {"model": TARGETS["llama"].model, "dialect": "converse"}
    shift = json.dumps({"targets": {"other": other}, "fallback": [{"use": "other"}]})
    options = ("--set", "aws_resign=true", "--set", f"shift={shift}")
    provider.outage("overload", model=CONVERSE.model)
    with wireprune_serve(tmp_path, *options, server=server, variables=CREDENTIALS) as proxy:
        bedrock(proxy).converse(modelId=CONVERSE.model, messages=[{"role": "user", "content": [{"text": "Begin."}]}])

    assert [(entry.model, entry.status) for entry in provider.ledger] == [(CONVERSE.model, 503), (other["model"], 200)]


def test_each_attempt_of_a_repair_is_signed_for_its_own_body(provider, server, tmp_path):
    proxy = wireprune_serve(tmp_path, "--set", "aws_resign=true", server=server, variables=CREDENTIALS)
    with proxy, Client(proxy) as client:
        conversation = handed_over(client, CONVERSE, "Repaired.")
        provider.ledger.clear()
        provider.add_rule(lambda exchange: "[result of" in str(exchange.body), "Nope.")
        list(bedrock(proxy).converse_stream(modelId=CONVERSE.model, **conversation)["stream"])

    assert {refusal.message for refusal in provider.refusals} == {"Nope."}
    assert provider.ledger[-1].status == 200
    assert all(entry.headers["authorization"].startswith("AWS4-") for entry in provider.ledger)
    assert len({entry.raw for entry in provider.ledger}) > 1
