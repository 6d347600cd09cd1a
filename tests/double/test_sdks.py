"""The vendors' own clients read what the double says, over TLS."""

import json
import os
import ssl

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai

from tests.double import AWS_ACCESS_KEY, AWS_SECRET_KEY

HELLO = [{"role": "user", "content": "hello"}]
ARGS = {"path": "a.py"}


@pytest.fixture(autouse=True)
def two_replies_and_a_bare_environment(provider, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "ANTHROPIC_", "OPENAI_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    for _ in range(2):
        provider.say("Reading.", thinking="Hmm.", calls=[("read", ARGS)])


@pytest.fixture
def trust(server):
    context = ssl.create_default_context(cafile=server.ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def openai_client(server, trust):
    return openai.OpenAI(
        base_url=f"{server.tls_url}/v1", api_key="dummy", http_client=openai.DefaultHttpxClient(verify=trust)
    )


def bedrock_client(server, secret=AWS_SECRET_KEY):
    return boto3.Session(AWS_ACCESS_KEY, secret, region_name="us-east-1").client(
        "bedrock-runtime",
        endpoint_url=server.tls_url,
        verify=server.ca_file,
        config=Config(retries={"max_attempts": 0}),
    )


def test_anthropic(provider, server, trust):
    provider.compress = "gzip"
    client = anthropic.Anthropic(
        base_url=server.tls_url, api_key="dummy", http_client=anthropic.DefaultHttpxClient(verify=trust)
    )
    request = {"model": "claude-test", "messages": HELLO}
    plain = client.messages.create(**request, max_tokens=99)
    with client.messages.stream(**request, max_tokens=99) as stream:
        streamed = stream.get_final_message()

    for message in (plain, streamed):
        thinking, text, call = message.content
        assert (thinking.thinking, text.text, call.input) == ("Hmm.", "Reading.", ARGS)
    assert streamed.usage.cache_read_input_tokens == plain.usage.cache_creation_input_tokens > 0
    assert client.messages.count_tokens(**request).input_tokens == streamed.usage.cache_read_input_tokens


def test_chat(server, trust):
    completions, request = openai_client(server, trust).chat.completions, {"model": "gpt-test", "messages": HELLO}
    plain = completions.create(**request)
    with completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()

    for message in (plain.choices[0].message, streamed.choices[0].message):
        assert (message.content, json.loads(message.tool_calls[0].function.arguments)) == ("Reading.", ARGS)
    assert streamed.usage.prompt_tokens_details.cached_tokens == plain.usage.prompt_tokens > 0


def test_responses(server, trust):
    responses, request = openai_client(server, trust).responses, {"model": "gpt-test", "input": "hello"}
    plain = responses.create(**request)
    with responses.stream(**request) as stream:
        streamed = stream.get_final_response()

    for response in (plain, streamed):
        assert (response.output_text, json.loads(response.output[2].arguments)) == ("Reading.", ARGS)
    assert streamed.usage.input_tokens_details.cached_tokens == responses.input_tokens.count(**request).input_tokens > 0
    assert responses.compact(**request).output[-1].type == "compaction"


def test_gemini(provider, server, trust):
    client = genai.Client(api_key="dummy", http_options={"base_url": server.tls_url, "client_args": {"verify": trust}})
    request = {"model": "gemini-test", "contents": "hello"}
    plain = client.models.generate_content(**request)
    last = list(client.models.generate_content_stream(**request))[-1]
    result = {"role": "user", "parts": [{"function_response": {"name": "read", "response": {"output": "text"}}}]}
    client.models.generate_content(model="gemini-test", contents=["hello", plain.candidates[0].content, result])

    assert plain.function_calls[0].args == last.function_calls[0].args == ARGS
    assert last.usage_metadata.cached_content_token_count == client.models.count_tokens(**request).total_tokens > 0


def test_responses_in_the_background(server, trust):
    responses = openai_client(server, trust).responses
    request = {"model": "gpt-test", "input": "hello", "background": True}
    queued = responses.create(**request)
    running, done = responses.retrieve(queued.id), responses.retrieve(queued.id)
    with responses.create(**request, stream=True) as stream:
        created = next(stream)
    rest = list(responses.retrieve(created.response.id, stream=True, starting_after=created.sequence_number))

    assert [(each.status, each.output) for each in (queued, running)] == [("queued", []), ("in_progress", [])]
    assert (rest[0].type, rest[0].sequence_number) == ("response.queued", 1)
    for response in (done, rest[-1].response):
        assert (response.status, json.loads(response.output[2].arguments)) == ("completed", ARGS)
    with pytest.raises(openai.BadRequestError):
        responses.retrieve(queued.id, stream=True)
    with pytest.raises(openai.NotFoundError):
        responses.retrieve("resp_unknown")


def test_vertex_streams_a_calls_arguments(server, trust):
    options = {"base_url": server.tls_url, "client_args": {"verify": trust}}
    client = genai.Client(vertexai=True, api_key="dummy", http_options=options)
    config = {"tool_config": {"function_calling_config": {"stream_function_call_arguments": True}}}
    config["automatic_function_calling"] = {"disable": True}
    chunks = client.models.generate_content_stream(model="gemini-test", contents="hello", config=config)
    opening, *middle, closing = (call for chunk in chunks for call in chunk.function_calls or [])
    pieces = [piece for call in middle for piece in call.partial_args]

    assert (opening.name, opening.args, opening.will_continue, closing.will_continue) == ("read", None, True, None)
    assert {piece.json_path for piece in pieces} == {"$.path"}
    assert "".join(piece.string_value for piece in pieces) == ARGS["path"]


def test_converse(server):
    client = bedrock_client(server)
    request = {"modelId": "us.anthropic.claude-test-v1:0", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
    plain = client.converse(**request)
    events = list(client.converse_stream(**request)["stream"])
    counted = client.count_tokens(modelId=request["modelId"], input={"converse": {"messages": request["messages"]}})

    assert plain["output"]["message"]["content"][2]["toolUse"]["input"] == ARGS
    assert events[-1]["metadata"]["usage"]["cacheReadInputTokens"] == counted["inputTokens"] > 0


def test_invoke_model(server):
    client = bedrock_client(server)
    request = {"modelId": "anthropic.claude-test-v1:0", "body": json.dumps({"messages": HELLO})}
    plain = json.load(client.invoke_model(**request)["body"])
    events = list(client.invoke_model_with_response_stream(**request)["body"])
    counted = client.count_tokens(modelId=request["modelId"], input={"invokeModel": {"body": request["body"]}})

    assert plain["content"][2]["input"] == ARGS
    assert json.loads(events[-1]["chunk"]["bytes"])["type"] == "message_stop"
    assert counted["inputTokens"] == plain["usage"]["cache_creation_input_tokens"]


def test_sigv4_covers_the_secret_and_the_body(provider, server):
    request = {"modelId": "claude-test", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        bedrock_client(server, secret="wrong").converse(**request)
    bedrock_client(server).converse(**request)
    signed = provider.ledger[-1]

    assert provider.handle("POST", signed.url, signed.headers, signed.raw).status == 200
    assert provider.handle("POST", signed.url, signed.headers, signed.raw + b" ").status == 403
