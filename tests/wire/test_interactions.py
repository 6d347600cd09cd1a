"""What is particular to Gemini's Interactions API. The tests that run in every dialect cover the rest."""

import json

import pytest

from tests.double import Say, work_then_answer
from tests.rig.cast import text_on
from tests.simulated import TARGETS, Agent
from wireprune.model.history import Kind, parts_of
from wireprune.model.requests import Usage
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.reading import ReplyReader

URL = "https://generativelanguage.googleapis.com/v1beta/interactions"
INTERACTIONS = DIALECTS["interactions"]
TOOLS = [{"type": "function", "name": "read"}]
FILLER_THOUGHT = {"type": "thought", "signature": "skip_thought_signature_validator"}
PICTURE = {"type": "image", "mime_type": "image/png", "data": "iVBORw0KGgo="}


def text(words):
    return {"type": "text", "text": words}


def prompt(words):
    return {"type": "user_input", "content": [text(words)]}


def result_of(call, value="the contents"):
    return {"type": "function_result", "call_id": call["id"], "name": call["name"], "result": value}


def create(wire, model, steps, **fields):
    body = json.dumps({"model": model, "input": steps, "tools": TOOLS, **fields}).encode()
    status, _, reply = wire.send("POST", URL, {}, body)
    assert status == 200, reply
    return json.loads(reply)


def handed_over(wire, *results, **said):
    """What a second model is sent, after a first has said this and got these results."""
    wire.provider.say(Say(**said))
    steps = create(wire, "gemini-3-a", [prompt("Start.")])["steps"]
    calls = [step for step in steps if step["type"] == "function_call"]
    create(wire, "gemini-3-b", [prompt("Start."), *steps, *map(result_of, calls, results), prompt("Go on.")])
    assert not wire.provider.refusals
    return wire.sent


@pytest.mark.parametrize("given", ["Start.", text("Start."), [text("Start."), PICTURE]], ids=["string", "one", "list"])
def test_a_first_prompt_may_be_given_without_a_step(given, wire, provider):
    steps = create(wire, "gemini-3-a", given)["steps"]
    assert wire.sent["input"] == given

    create(wire, "gemini-3-b", [prompt("Start."), *steps, result_of(steps[-1])])
    assert not provider.ledger[-1].calls


@pytest.mark.parametrize(
    ("value", "narrated"),
    [("plain words", "plain words"), ({"lines": [1, 2]}, '{"lines":[1,2]}'), ([text("one"), text("two")], "one\ntwo")],
)
def test_a_result_of_any_shape_is_narrated(value, narrated, wire):
    assert narrated in text_on("user", handed_over(wire, value, calls=[("read", {"path": "a"})]))


def test_a_results_media_go_on_as_content(wire):
    clip = {"type": "audio", "mime_type": "audio/wav", "data": "UklGRg=="}
    sent = handed_over(wire, [text("Captured."), PICTURE, clip], calls=[("read", {"path": "a"})])
    content = [block for step in sent["input"] if step["type"] == "user_input" for block in step["content"]]

    assert [block for block in content if block["type"] != "text"] == [PICTURE, clip]


def test_a_server_side_search_is_narrated_without_its_signatures(wire):
    sent = handed_over(wire, text="Found it.", searches=["herons"])

    assert {step["type"] for step in sent["input"]} == {"user_input", "model_output"}
    assert "About herons" in text_on("user", sent)
    assert "signature" not in json.dumps(sent)


def test_a_tool_that_a_result_loaded_stays_loaded(wire):
    tool = {"type": "function", "name": "deploy"}
    sent = handed_over(wire, [tool], calls=[("find", {"query": "deploy"})])

    assert {"type": "system_input", "added_tools": [tool]} in sent["input"]


def test_an_image_that_gemini_does_not_take_is_left_out(wire):
    sent = handed_over(wire, [PICTURE | {"mime_type": "image/svg+xml"}], calls=[("read", {"path": "a"})])

    assert "an image that this model can't be sent is left out" in text_on("user", sent)


def test_a_turn_whose_image_stays_opens_with_a_filler_thought(wire):
    sent = handed_over(wire, text="Here it is.", extras=[PICTURE])

    assert sent["input"][1:3] == [FILLER_THOUGHT, {"type": "model_output", "content": [text("Here it is."), PICTURE]}]


def test_in_style_native_one_filler_thought_opens_a_turn_of_calls(wire):
    wire.configure(style="native")
    calls = [("read", {"path": "a"}), ("read", {"path": "b"})]
    steps = handed_over(wire, "one", "two", text="Reading.", calls=calls, searches=["herons"])["input"]

    assert steps[1] == FILLER_THOUGHT
    assert [step["type"] for step in steps[2:]] == [
        *("model_output", "function_call", "function_call", "function_result", "function_result"),
        *("user_input", "user_input"),
    ]
    assert "About herons" in steps[-2]["content"][0]["text"]


def test_in_style_native_a_trimmed_result_keeps_its_media_and_its_tools(wire):
    wire.configure(style="native", keep_whole=0)
    history, tool = [prompt("Start.")], {"type": "function", "name": "deploy"}
    for value in ([text("a line\n" * 2000), PICTURE, tool], "short"):
        history += create(wire, "gemini-3-a", history)["steps"]
        history.append(result_of(history[-1], value))
    create(wire, "gemini-3-b", history)
    trimmed, *rest = next(step["result"] for step in wire.sent["input"] if step["type"] == "function_result")

    assert len(trimmed["text"]) < 3000
    assert rest == [PICTURE, tool]


def test_an_open_loop_goes_on_when_its_own_thoughts_can_no_longer_be_read(wire, provider):
    steps = create(wire, "gemini-3-a", "Start.")["steps"]
    provider.account = "another-account"
    create(wire, "gemini-3-a", [prompt("Start."), *steps, result_of(steps[-1])])

    assert provider.ledger[-1].body["input"][1:-1] == [FILLER_THOUGHT, *steps[1:]]


def test_a_stuck_conversation_goes_on_though_the_refusal_names_no_cause(wire, provider):
    agent = Agent(provider.send)
    agent.run(TARGETS["opus"], "Before the proxy.", max_steps=1)
    agent.send = wire.send

    provider.script = work_then_answer(steps=99)
    assert agent.step(TARGETS["interactions"]).ok

    refused = []
    for _ in range(8):
        before = len(provider.refusals)
        assert agent.step(TARGETS["interactions"]).ok
        refused.append(len(provider.refusals) - before)

    assert {refusal.message for refusal in provider.refusals} == {"Request contains an invalid argument."}
    assert refused == [1, 1, 0, 1, 0, 0, 0, 1]  # the repair is a guess, so it is tested ever more seldom


def test_a_chain_goes_on_from_the_view_that_the_server_holds(wire, provider):
    first = create(wire, "gemini-3-a", [prompt("Start.")])["steps"]
    history = [prompt("Start."), *first, result_of(first[-1])]
    second = create(wire, "gemini-3-b", history)
    delta = [result_of(second["steps"][-1])]
    third = create(wire, "gemini-3-b", delta, previous_interaction_id=second["id"])
    assert wire.sent["input"] == delta
    assert not provider.ledger[-1].foreign_calls

    history += [*second["steps"], *delta, *third["steps"], result_of(third["steps"][-1])]
    create(wire, "gemini-3-b", history)
    assert provider.ledger[-1].usage.cache_read >= provider.ledger[-2].usage.prompt
    create(wire, "gemini-3-a", history)
    assert [call.id for call in provider.ledger[-1].calls] == [first[-1]["id"]]


def test_a_delta_to_another_model_keeps_the_result_of_a_held_call(wire):
    first = create(wire, "gemini-3-a", "Start.")
    delta = [result_of(first["steps"][-1]), prompt("Go on.")]
    create(wire, "gemini-3-b", delta, previous_interaction_id=first["id"])

    assert wire.sent["input"] == delta


def test_an_agent_is_an_author(wire, provider):
    _, _, reply = wire.send(
        "POST", URL, {}, json.dumps({"agent": "research", "input": "Start.", "tools": TOOLS}).encode()
    )
    steps = json.loads(reply)["steps"]
    create(wire, "gemini-3-b", [prompt("Start."), *steps, result_of(steps[-1])])

    assert not provider.ledger[-1].calls


@pytest.mark.parametrize("size", [1, 7, 10**6])
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_reads_the_same_however_it_is_cut(stream, size, provider):
    provider.say("Reading.", "Hmm.", [("read", {"path": "é"})], searches=["herons"])
    request = json.dumps({"model": "gemini-3-a", "input": "Start.", "stream": stream}).encode()
    answer, reply = provider.handle("POST", URL, {}, request), INTERACTIONS.reply()
    reader = ReplyReader(reply, answer.headers["content-type"], "")
    for start in range(0, len(answer.body), size):
        reader.feed(answer.body[start : start + size])
    thought, search, found, said, call = parts_of(map(INTERACTIONS.read, reply.entries()))
    usage = provider.ledger[-1].usage

    assert reply.finished and reply.id.startswith("v1_")
    assert (thought.kind, search.arguments, found.id) == (Kind.REASONING, {"queries": ["herons"]}, search.id)
    assert all(part.signatures[0] for part in (thought, search, found))
    assert (said.text, call.arguments) == ("Reading.", {"path": "é"})
    assert reply.usage() == Usage.from_total(usage.prompt, 0, 0, usage.output)


def test_steps_that_a_reply_repeats_are_not_its_own():
    reply, own = INTERACTIONS.reply(), {"type": "model_output", "content": [text("Done.")]}
    reply.take({"status": "completed", "steps": [prompt("One."), own | {"content": []}, prompt("Two."), own]})

    assert reply.entries() == [own]


def test_a_shift_lowers_the_output_limit(wire):
    spare = {"model": "gemini-3-b", "dialect": "interactions", "max_output": 100}
    wire.restart(shift={"targets": {"spare": spare}, "rules": [{"name": "always", "when": "true", "use": "spare"}]})
    create(wire, "gemini-3-a", "Start.", generation_config={"max_output_tokens": 900})

    assert (wire.sent["model"], wire.sent["generation_config"]) == ("gemini-3-b", {"max_output_tokens": 100})
