import json

import pytest

from tests.double.script import Say
from tests.reports.samples import CLAUDE, GPT, converse, new_agent
from tests.simulated import TARGETS, Result

COUNTS = ("switches", "replies", "real_calls", "text_answers", "frames", "calls_as_text", "repeated_calls")
FRAME = "[result of read]\npath: secret-plan.py\nAll is well.\n[end of result]"
DIALECTS = {target.dialect: target for target in reversed(TARGETS.values()) if target.dialect != "interactions"}


def read(path):
    return Say(calls=[("read", {"path": path})])


@pytest.fixture
def stats(command, wire):
    return lambda *arguments: command("stats", "--state", wire.state, *arguments).out


@pytest.fixture
def watched(stats):
    def rows():
        found = json.loads(stats("--json"))["handoffs"]
        return {(row["model"], row["style"]): {key: row[key] for key in COUNTS if row[key]} for row in found}

    return rows


@pytest.fixture
def agent(wire, provider):
    """Claude has read three files, and failed to read a fourth."""
    agent = new_agent(
        wire.send, run_tool=lambda _, args: Result("No.", failed=True) if args["path"] == "gone" else "Text."
    )
    for say in (*map(read, ("a", "b", "gone", "c")), Say("Done.")):
        provider.say(say)
    converse(agent, CLAUDE)
    return agent


@pytest.mark.parametrize(
    ("say", "kinds"),
    [
        (read("new"), ["real_calls"]),
        (read("a"), ["real_calls", "repeated_calls"]),
        (Say("I used read (twice), and f.read('x') is fine."), ["text_answers"]),
        (Say(FRAME), ["frames"]),
        (Say(FRAME, calls=read("new").calls), ["real_calls", "frames"]),
        (Say('<tool_call>{"name": "other"}</tool_call>'), ["calls_as_text"]),
        (Say('grep(pattern="x")'), ["calls_as_text"]),
        (Say("Sure.", thinking=FRAME), ["text_answers"]),
    ],
)
def test_what_a_first_reply_did(say, kinds, agent, provider, watched):
    provider.say(say)
    agent.prompt("Go on.")
    agent.step(GPT)

    assert watched() == {("gpt-5", "inline"): dict.fromkeys(("switches", "replies", *kinds), 1)}


def test_trying_a_failed_call_again_is_no_repeat(agent, provider, watched):
    provider.say(read("gone"))
    agent.prompt("Go on.")
    agent.step(CLAUDE._replace(model="claude-opus-4-5"))

    assert watched() == {("claude-opus-4-5", "inline"): {"switches": 1, "replies": 1, "real_calls": 1}}


@pytest.mark.parametrize("target", DIALECTS.values(), ids=DIALECTS)
def test_in_each_dialect(target, agent, wire, provider, watched):
    wire.configure(style="record")
    for say in (read("b"), Say('{"name": "grep", "arguments": {}}')):
        provider.say(say)
    converse(agent, target)

    ((_, style), counts), *others = watched().items()
    assert (style, others) == ("record", [])
    assert counts == {"switches": 1, "replies": 2, "real_calls": 1, "calls_as_text": 1, "repeated_calls": 1}


@pytest.mark.parametrize("restarts", [False, True], ids=["from checkpoints", "with restarts"])
def test_three_replies_are_watched_in_the_style_that_was_pinned(restarts, agent, wire, provider, watched):
    read_turns = []
    agent.prompt("Go on.")
    for path in ("new", "a", "b", "c", "a"):
        wire.runtime.observe = lambda _, prepared, __: read_turns.append(len(prepared.plan.turns))
        provider.say(read(path))
        agent.step(GPT)
        if restarts:
            wire.restart(style="record")

    assert (read_turns[2] < 4) != restarts
    assert watched() == {("gpt-5", "inline"): {"switches": 1, "replies": 3, "real_calls": 3, "repeated_calls": 2}}


def test_the_watch_follows_a_history_that_the_server_holds(agent, wire, watched):
    agent.prompt("Go on.")
    url, headers, body = agent.request(GPT, stream=False)
    body = json.loads(body)
    for number, path in enumerate(("new", "a", "b", "c")):
        call = {
            "type": "function_call",
            "call_id": f"c{number}",
            "name": "read",
            "arguments": json.dumps({"path": path}),
        }
        reply = {"id": f"resp_{number}", "object": "response", "status": "completed", "output": [call]}
        wire.teach(url, body, reply, headers)
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Text."}
        body = {"model": GPT.model, "previous_response_id": reply["id"], "input": [result]}

    assert watched() == {("gpt-5", "inline"): {"switches": 1, "replies": 3, "real_calls": 3, "repeated_calls": 2}}


def test_only_whole_replies_to_the_work_count(agent, wire, provider, watched):
    assert watched() == {}
    agent.prompt("Go on.")
    provider.fail(500)
    provider.say("Cut short.", cut_after=900)
    agent.step(GPT)
    agent.step(GPT)
    url, headers, body = agent.request(GPT)
    provider.say(f"A summary: {FRAME}")
    wire.send("POST", url, headers | {"x-claude-code-compaction": "1"}, body)
    provider.say(read("a"))
    agent.step(GPT)

    assert watched() == {("gpt-5", "inline"): {"switches": 1, "replies": 1, "real_calls": 1, "repeated_calls": 1}}


def test_untouched_history_is_a_style_of_its_own_and_changes_no_style(agent, wire, provider, watched, caplog):
    wire.configure(mode="off")
    provider.waived_rules |= {"A25", "R9"}
    provider.say(FRAME)
    converse(agent, GPT)

    assert watched() == {("gpt-5", "off"): {"switches": 1, "replies": 1, "frames": 1}}
    assert "real calls" not in caplog.text


def test_frames_bring_one_notice_and_no_text_is_kept(agent, wire, provider, stats, caplog, tmp_path):
    for _ in range(2):
        provider.say(FRAME)
        converse(agent, GPT)
    out = stats("--html", tmp_path / "page.html")

    assert caplog.text.count("gpt-5 imitated wireprune's notes") == 1
    assert "--set" not in caplog.text + out + (tmp_path / "page.html").read_text()
    lines = [line.split() for line in out.splitlines()]
    assert ["gpt-5", "(openai)", "inline", *"1100100"] in lines
    assert ["gpt-5", "(openai)", "native", *"0100100"] in lines
    assert not any(b"secret-plan" in path.read_bytes() for path in wire.state.rglob("*") if path.is_file())
