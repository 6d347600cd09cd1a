import json
import re
from collections import Counter

import pytest

from wireprune.evaluation.arms import ARMS
from wireprune.evaluation.suite import AFTER_AN_EDIT, GROUPS, load_handoffs
from wireprune.evaluation.transcript import agent_messages
from wireprune.evaluation.trials import plan_trials

HANDOFFS = load_handoffs()


def bodies(name):
    handoff = next(handoff for handoff in HANDOFFS if handoff.name == name)
    return {trial.arm: trial.first_request.body for trial in plan_trials([handoff], list(ARMS), {"model": "new"})}


def said_by(role, body):
    return "\n".join(message["content"] or "" for message in body["messages"] if message["role"] == role)


def test_the_halves_share_no_scenario_and_have_the_same_make_up():
    tune, report = load_handoffs("tune"), load_handoffs("report")
    assert len({handoff.name for handoff in HANDOFFS}) == len(tune) + len(report) >= 60
    assert not {handoff.scenario.name for handoff in tune} & {handoff.scenario.name for handoff in report}
    make_up = [Counter(group for handoff in half for group in handoff.groups) for half in (tune, report)]
    assert make_up[0] == make_up[1]
    assert set(make_up[0]) == set(GROUPS)


def test_each_handoff_wants_a_new_call_or_a_fact_that_its_history_holds():
    for handoff in HANDOFFS:
        cue = handoff.cue
        assert bool(cue.call) != bool(cue.facts), handoff.name
        assert bool(cue.ask) != bool(cue.after_step), handoff.name
        history = json.dumps(agent_messages(handoff)[: -1 if cue.ask else None]).replace("\\n", " ")
        assert all(re.search(fact, history, re.IGNORECASE) for fact in cue.facts), handoff.name
        old = [step.command_line for step in handoff.steps if step.tool != "write"]
        assert not (cue.call and any(re.search(cue.call, line, re.IGNORECASE) for line in old)), handoff.name


def test_inside_a_loop_the_old_models_next_call_counts_as_right():
    for handoff in HANDOFFS:
        if handoff.cue.call and handoff.cue.after_step:
            step = handoff.scenario.steps[handoff.cue.after_step]
            assert re.search(handoff.cue.call, step.command_line), handoff.name
            assert all(re.search(fact, step.output, re.IGNORECASE) for fact in handoff.cue.then_facts), handoff.name


@pytest.mark.parametrize("handoff", [h for h in HANDOFFS if AFTER_AN_EDIT in h.groups], ids=lambda h: h.name)
def test_what_depends_on_an_edit_survives_in_every_arm(handoff):
    # A call's pattern ends with the thing that the edit names.
    needed = handoff.cue.facts or [re.split(r" |\.\*|\\S\*", handoff.cue.call)[-1]]
    texts = {arm: json.dumps(body["messages"], ensure_ascii=False) for arm, body in bodies(handoff.name).items()}
    lost = [arm for arm, text in texts.items() if not all(re.search(each, text, re.IGNORECASE) for each in needed)]
    assert lost == []


@pytest.mark.parametrize("name", ["failing-test/1", "failing-test/2"])
def test_each_arm_puts_the_old_work_in_its_own_place(name):
    sent = bodies(name)
    prose, output = "I'll run the tests first.", "1 failed, 37 passed"
    places = {
        arm: [role for text in (prose, output) for role in ("assistant", "tool", "user") if text in said_by(role, body)]
        for arm, body in sent.items()
    }
    assert places == {
        "untouched": ["assistant", "tool"],
        "flattened": ["assistant", "assistant"],
        "inline": ["assistant", "user"],
        "record": ["user", "user"],
        "native": ["assistant", "tool"],
        "auto": ["assistant", "user"],
    }
    assert [arm for arm, body in sent.items() if "tool_calls" in json.dumps(body)] == ["untouched", "native"]
    assert all(body["messages"][-1]["role"] != "assistant" for body in sent.values())


@pytest.mark.parametrize("name", ["long-test-run/4", "long-migration/4", "long-manual/4", "long-changelog/4"])
def test_the_styles_trim_a_fact_out_of_a_long_result(name):
    (fact,) = next(handoff.cue.facts for handoff in HANDOFFS if handoff.name == name)
    texts = {arm: json.dumps(body) for arm, body in bodies(name).items()}
    assert [arm for arm, text in texts.items() if fact in text] == ["untouched", "flattened"]
    assert [arm for arm, text in texts.items() if "[elided " in text] == ["inline", "record", "native", "auto"]
