"""The less usual requests, from every dialect to every other, streamed and not."""

import json
import re
from dataclasses import replace

import pytest

from tests.double import Say
from tests.double.exchange import Answer
from tests.simulated.history import Turn
from tests.translation.shifted import PNG, assert_grows, in_every_pair

streamed_and_not = pytest.mark.parametrize("streams", [True, False])
PDF = "JVBERi0xLjQK"
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"
PLACE = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
HISTORY = {"anthropic": "messages", "chat": "messages", "responses": "input", "gemini": "contents"}


def tools_in(dialect, schemas):
    key = {"anthropic": "input_schema", "gemini": "parametersJsonSchema"}.get(dialect, "parameters")
    tools = [{"name": name, "description": "Does it.", key: schema} for name, schema in schemas.items()]
    return {
        "anthropic": tools,
        "chat": [{"type": "function", "function": tool} for tool in tools],
        "responses": [{"type": "function", **tool} for tool in tools],
        "gemini": [{"functionDeclarations": tools}],
    }[dialect]


def functions_of(body):
    tools = body["tools"][0].get("functionDeclarations") or body["tools"]
    return [tool.get("function", tool) for tool in tools]


def schema_of(body):
    (function,) = functions_of(body)
    return function.get("input_schema") or function.get("parameters") or function["parametersJsonSchema"]


def forcing(dialect, name):
    if dialect == "gemini":
        return {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}}
    choices = {
        "anthropic": {"type": "tool", "name": name},
        "chat": {"type": "function", "function": {"name": name}},
        "responses": {"type": "function", "name": name},
    }
    return {"tool_choice": choices[dialect], "thinking": None}


def next_history(pair):
    """What the agent would send now."""
    return json.loads(pair.agent.request(pair.home)[2])[HISTORY[pair.home.dialect]]


def attach_media(dialect, history):
    """Gives the first of two results an image alone, and the second a PDF. Chat's agents send theirs afterwards."""
    if dialect == "anthropic":
        first, second = history[-1]["content"]
        first["content"] = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}]
        source = {"type": "base64", "media_type": "application/pdf", "data": PDF}
        second["content"] = [{"type": "document", "source": source}]
    elif dialect == "responses":
        history[-2]["output"] = [{"type": "input_image", "image_url": PNG_URL}]
        history[-1]["output"] = [{"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL}]
    elif dialect == "gemini":
        for part, (kind, data) in zip(
            history[-1]["parts"], [("image/png", PNG), ("application/pdf", PDF)], strict=True
        ):
            part["functionResponse"] |= {"response": {}, "parts": [{"inlineData": {"mimeType": kind, "data": data}}]}
    else:
        file = {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}}
        history.append({"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG_URL}}, file]})
    return {HISTORY[dialect]: history}


@in_every_pair
@streamed_and_not
def test_media_in_parallel_results_arrive_once_and_in_order_after_a_restart(shifted, client, other, streams):
    pair = shifted(client, other)
    pair.provider.say("", "Weighing it.", [("read", {"path": "a.png"}), ("read", {"path": "a.pdf"})])
    pair.step(stream=streams)
    pair.wire.restart()
    pair.post(streams=streams, **attach_media(client, next_history(pair)))
    sent = json.dumps(pair.sent)
    assert re.findall(rf'[",]({re.escape(PNG)}|{PDF})"', sent) == [PNG, PDF]
    assert [call.args for call in pair.seen[-1].calls] == [{"path": "a.png"}, {"path": "a.pdf"}]
    assert_grows(pair.seen)
    if client != "chat" and other in ("chat", "gemini"):
        assert sent.count("(attached below)") == len(set(re.findall("Attached to the result of [^:]+", sent))) == 2


@in_every_pair
@streamed_and_not
def test_odd_names_are_forced_called_and_restored(shifted, client, other, streams):
    long = "mcp__" + "x" * (110 if client == "anthropic" else 55)
    names = [f"{long}_a", f"{long}_b", "a.b:c" if client == "gemini" else "9-lives", "a_b_c"]
    pair, tools = shifted(client, other), tools_in(client, dict.fromkeys(names, PLACE))
    pair.provider.script = lambda seen: Say(calls=[(name, {"path": 'é\n"文"'}) for name in seen.tools])
    pair.post(streams=streams, tools=tools, **forcing(client, names[1]))
    assert [(call.name, call.args) for call in pair.turn().calls] == [(name, {"path": 'é\n"文"'}) for name in names]
    choice = pair.sent.get("tool_choice") or pair.sent["toolConfig"]
    assert f'"{functions_of(pair.sent)[1]["name"]}"' in json.dumps(choice)


@in_every_pair
def test_references_inside_a_schema_stay(shifted, client, other):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    schema = {"type": "object", "properties": {"first": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}
    pair = shifted(client, other)
    pair.post(tools=tools_in(client, {"walk": schema}))
    assert schema_of(pair.sent) == schema


@in_every_pair
@pytest.mark.parametrize(
    "root", [{"$ref": "#/$defs/place"}, {"allOf": [{"$ref": "#/$defs/place"}]}, {"anyOf": [PLACE]}], ids=json.dumps
)
def test_a_schema_that_only_wraps_another_shows_its_properties(shifted, client, other, root):
    pair = shifted(client, other)
    pair.post(tools=tools_in(client, {"walk": root | {"$defs": {"place": PLACE}}}))
    schema = schema_of(pair.sent)
    assert PLACE.items() <= schema.items()
    assert not root.keys() & schema.keys()


@in_every_pair
def test_alternatives_at_the_root_become_one_object_and_a_description(shifted, client, other):
    def action(name, **more):
        properties = {"action": {"const": name}, **more}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    root = {"oneOf": [action("open", path={"type": "string"}), action("close", handle={"type": "integer"})]}
    pair = shifted(client, other)
    pair.post(tools=tools_in(client, {"files": root}))
    schema = schema_of(pair.sent)
    assert schema["properties"] == {
        "action": {"anyOf": [{"const": "open"}, {"const": "close"}]},
        "path": {"type": "string"},
        "handle": {"type": "integer"},
    }
    assert (schema["required"], "oneOf" in schema) == (["action"], False)
    assert json.dumps(root, separators=(",", ":")) in schema["description"]


@in_every_pair
@streamed_and_not
@pytest.mark.parametrize("hangs_up", [True, False])
def test_a_reply_that_ends_early_is_an_error_with_no_half_call(shifted, client, other, streams, hangs_up):
    pair, calls = shifted(client, other), [("read", {"path": "Q" * 40}), ("read", {"path": "Z" * 40})]
    pair.provider.say("Looking.", "Weighing it.", calls)
    pair.post(streams=streams)
    assert [(call.name, call.args) for call in pair.turn().calls] == calls

    pair.provider.say("Looking.", "Weighing it.", calls)
    request = pair.seen[-1]
    whole = pair.provider.handle("POST", request.url, request.headers, request.raw)
    for end in (whole.body.index(b"QQQQ") + 2, whole.body.rindex(b"ZZZZ")):
        pair.provider.script = lambda _, end=end: Answer(200, whole.headers, [whole.body[:end]], cut=hangs_up)
        reply = pair.post(streams=streams)
        assert (reply[-1] if isinstance(reply, list) else reply)["error"]
        assert {len(run) for run in re.findall(rb"QQ+|ZZ+", pair.raw)} <= {40}


@in_every_pair
@streamed_and_not
def test_a_conversation_goes_away_and_home_twice_and_then_needs_no_wireprune(shifted, client, other, streams):
    pair = shifted(client, other)
    pair.agent.tools = names = ("mcp__" + "x" * 59, "a.b" if client == "gemini" else "9-lives")
    pair.provider.script = lambda seen: Say("", "Weighing it.", [(name, {"path": "a"}) for name in seen.tools])
    spare = {"shift": pair.wire.settings["shift"]}
    for is_away in (True, True, False, True, False):
        pair.outage.times = None if is_away else 0
        pair.wire.restart(**spare if is_away else {"shift": {}})
        assert tuple(call.name for call in pair.step(stream=streams).turn.calls) == names
        assert (pair.provider.ledger[-1].dialect, pair.provider.ledger[-1].status) == (
            other if is_away else client,
            200,
        )
    assert pair.sent
    assert_grows(pair.seen)

    pair.provider.script = lambda _: Say("Done.")
    pair.step()
    pair.agent.send = pair.provider.send
    if client == "anthropic":  # Claude binds its own thinking to the pruned history, so the agent has to drop that
        assert not pair.step().ok
        assert pair.provider.refusals[-1].rule == "A20"
        pair.agent.history = [
            replace(each, thought=None) if isinstance(each, Turn) else each for each in pair.agent.history
        ]
    pair.run("Now review it.")
