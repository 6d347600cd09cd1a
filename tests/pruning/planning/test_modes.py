"""What each mode, style and setting does to a handoff."""

import re
import stat
from pathlib import Path

import pytest

from tests.double import Say, work_then_answer
from tests.rig.cast import (
    CHAT,
    EARLIER,
    GEMINI,
    GPT,
    OPUS,
    SONNET,
    given,
    in_every_dialect,
    long_output,
    sides,
    text_on,
)
from tests.simulated import Agent, Habits, Result


@pytest.fixture
def agent(wire, provider):
    provider.script = work_then_answer(steps=4)
    return Agent(wire.send, run_tool=long_output)


def hand_over(wire, agent, target):
    agent.run(EARLIER, "Start.")
    agent.prompt("Go on.")
    assert agent.step(target).ok
    return text_on("user", wire.sent)


@in_every_dialect()
@pytest.mark.parametrize("style", ["inline", "record"])
@pytest.mark.parametrize(("mode", "ends", "middles"), [("elide", 4, 2), ("keep", 4, 4), ("drop", 0, 0)])
def test_modes(mode, ends, middles, style, target, wire, agent, provider):
    wire.configure(mode=mode, style=style)
    told = hand_over(wire, agent, target)

    assert (told.count("start of"), told.count("end of src"), told.count("middle of")) == (ends, ends, middles)
    assert "Looking into" in text_on("assistant" if style == "inline" else "user", wire.sent)
    assert ("assistant" in sides(wire.sent)) == (style == "inline")
    assert not provider.refusals
    assert not provider.ledger[-1].calls


def test_off_sends_the_agents_bytes_and_still_records(wire, agent, provider):
    wire.configure(mode="off")
    agent.run(CHAT, "Start.")
    assert agent.run(SONNET, "Go on.")[-1].sent == provider.ledger[-1].raw
    wire.configure(mode="elide")

    assert agent.run(GPT, "And on.")[-1].ok
    assert not any(entry.foreign_calls for entry in provider.ledger if entry.model == GPT.model)
    assert not provider.refusals


def test_the_trimming_options(wire, agent):
    wire.configure(threshold=100, head=8, tail=3, keep_whole=1)
    told = hand_over(wire, agent, OPUS)

    assert len(re.findall(r"\nstart of\n\[elided \d+ chars [^\n]*\]\n\.py\n", told)) == 3
    assert told.count("middle of") == 1


@in_every_dialect()
def test_results_that_no_model_has_read_stay_whole(target, wire, agent, provider):
    provider.script = work_then_answer(parallel=4)
    agent.prompt("Start.")
    agent.step(EARLIER), agent.step(EARLIER), agent.step(target)
    told = text_on("user", wire.sent)

    assert (told.count("start of"), told.count("middle of")) == (8, 4)


@in_every_dialect()
def test_drop_leaves_a_stub_where_the_assistant_would_have_the_last_word(target, wire, agent, provider):
    wire.configure(mode="drop")
    agent.prompt("Start.")
    agent.step(EARLIER), agent.step(target), agent.step(target)

    assert text_on("user", wire.sent).count("[results of earlier tool calls were left out]") == 1
    assert provider.ledger[-1].usage.cache_read >= provider.ledger[-2].usage.prompt
    assert not provider.refusals


@in_every_dialect()
@pytest.mark.parametrize("change", [{"mode": "drop"}, {"style": "record"}, {"threshold": 20, "head": 5, "tail": 5}])
def test_a_change_of_settings_affects_only_what_is_unanswered(change, target, wire, agent, provider):
    hand_over(wire, agent, target)
    agent.run(target)
    answered = provider.ledger[-1]
    agent.run(EARLIER, "Back.")
    agent.prompt("And again.")
    url, body = given(agent, target)
    provider.fail(529)
    wire.post(url, body)
    unchanged = wire.sent
    wire.restart(**change)
    wire.post(url, body)

    assert provider.ledger[-1].usage.cache_read >= answered.usage.prompt
    assert wire.sent != unchanged
    assert not provider.refusals


def test_the_style_can_be_set_for_each_target(wire, agent):
    wire.configure(styles=["CLAUDE-opus*=record"])
    hand_over(wire, agent, OPUS)
    assert "assistant" not in sides(wire.sent)
    agent.step(SONNET)
    assert "assistant" in sides(wire.sent)


@in_every_dialect()
@pytest.mark.parametrize("mode", ["elide", "drop"])
@pytest.mark.parametrize("tool", ["Skill", "todowrite", "update_plan", "AskUserQuestion", "mcp__rules__load"])
def test_instructions_are_never_trimmed_or_dropped(tool, mode, target, wire, agent, provider):
    if tool.startswith("mcp"):
        wire.configure(instruction_tools=["other, mcp__rules__*"])
    wire.configure(mode=mode)
    plan = "a step of the plan, " * 50
    provider.say(calls=[(tool, {"path": "the skill", "plan": plan})])
    told = hand_over(wire, agent, target)

    assert "middle of the skill" in told
    assert plan in told


def test_models_in_a_group_count_as_one_author(wire, agent, provider):
    wire.configure(same_author=["gpt-4.1, gpt-4.1-20*"])
    snapshot = CHAT._replace(model="gpt-4.1-2025-04-14")
    agent.run(CHAT, "Start.")
    assert agent.run(snapshot, "Go on.")[-1].sent == provider.ledger[-1].raw
    for target in (GEMINI, CHAT, snapshot):
        agent.run(target, "And on.")

    assert len(provider.ledger[-1].calls) == 16
    assert not provider.refusals


@in_every_dialect()
def test_failed_and_empty_results_say_so(target, wire, agent):
    results = [Result("no such file", failed=True), "", " ", "fine", "unread"]
    agent.run_tool = lambda *_: results.pop(0)
    told = hand_over(wire, agent, target)

    assert told.count("(no output)") == 2
    # The other dialects have no place for a failure.
    assert ("[result of read, which failed]" in told) == (
        target.dialect in ("anthropic", "gemini", "interactions", "converse")
    )


@in_every_dialect()
def test_a_token_count_gets_the_same_rewrite_and_changes_no_state(target, wire, agent, provider):
    paths = {"/messages": "/messages/count_tokens", "/responses": "/responses/input_tokens"}
    paths |= {":generateContent": ":countTokens", "/converse": "/count-tokens"}
    agent.run(EARLIER, "Start.")
    agent.prompt("Go on.")
    url, body = given(agent, target)
    ending = next((ending for ending in paths if url.endswith(ending)), None)
    if not ending:
        pytest.skip("this dialect has no token count")
    changes = wire.rows("SELECT total_changes()")

    wire.post(url.removesuffix(ending) + paths[ending], {"input": {"converse": body}} if "converse" in ending else body)
    assert wire.rows("SELECT total_changes()") == changes
    wire.post(url, body)
    assert provider.ledger[-2].usage.prompt == provider.ledger[-1].usage.prompt


def test_recall_saves_trimmed_results_privately_and_is_pinned(wire, agent, provider):
    wire.configure(recall=True)
    told = hand_over(wire, agent, OPUS)
    files = [Path(name) for name in re.findall(r"the whole result is in the file (\S+)\]", told)]

    assert [file.read_text() for file in files] == [turn.calls[0].result.text for turn in agent.history[1:3]]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (*files, files[0].parent)} == {0o600, 0o700}
    wire.restart(recall=False)
    agent.step(OPUS)
    assert str(files[0]) in text_on("user", wire.sent)


@pytest.mark.parametrize("target", [OPUS, GPT], ids=["by header", "in words"])
def test_a_compaction_request_gets_what_drop_removed(target, wire, agent, provider):
    wire.configure(mode="drop")
    hand_over(wire, agent, target)
    agent.run(target)
    answered = provider.ledger[-1]
    agent.prompt("Wrap up." if target is OPUS else "Write a summary of this conversation.")
    provider.say(Say("The summary.", "Thinking."))
    wire.post(*given(agent, target), {"x-claude-code-compaction": "auto"} if target is OPUS else {})

    assert all(f"start of {turn.calls[0].args['path']}" in text_on("user", wire.sent) for turn in agent.history[1:5])
    assert provider.ledger[-1].usage.cache_read >= answered.usage.prompt
    assert not provider.refusals


def test_other_talk_of_a_summary_asks_for_none(wire, agent):
    wire.configure(mode="drop")
    agent.run(EARLIER, "Start.")
    agent.prompt("Fix the summary field in the conversation table.")
    url, body = given(agent, GPT)
    body["input"].insert(-1, {"role": "developer", "content": "You may be given a summary of the conversation."})
    wire.post(url, body)

    assert "start of" not in text_on("user", wire.sent)


def test_who_moved_a_prefix_is_reported(wire, provider, caplog):
    agent = Agent(wire.send, Habits(cache_markers=True))
    agent.run(GEMINI, "Start.")
    agent.run(GPT, "Go on.")
    assert "broke the prompt cache" not in caplog.text
    agent.system = "Other instructions."
    agent.run(GPT, "And on.")
    assert "the agent broke the prompt cache by changing the tools or instructions" in caplog.text
    wire.configure(mode="off")
    agent.run(GPT, "And off.")
    assert "wireprune broke the prompt cache by changing history entry 1" in caplog.text
