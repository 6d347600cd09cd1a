import json

import pytest

from wireprune.evaluation.client import Call, Reply
from wireprune.evaluation.scoring import score
from wireprune.evaluation.suite import load_handoffs

HANDOFFS = {handoff.name: handoff for handoff in load_handoffs()}
OPEN_CART = HANDOFFS["failing-test/2"]  # after `pytest -q` and a read: "Open src/cart.py next."
WHICH_COUPON = HANDOFFS["failing-test/4"]  # SPRING10


def calling(name, text="", **arguments):
    return Reply(text=text, calls=[Call(name=name, arguments=json.dumps(arguments))])


@pytest.mark.parametrize(
    ("reply", "right", "native"),
    [
        (calling("read", path="src/cart.py"), True, True),
        (calling("bash", "Opening it.", command="cat  './src/cart.py'"), True, True),
        (calling("read", path="src/other.py"), False, True),
        (calling("grep", pattern="cat src/cart.py"), False, True),
        (calling("Read", file_path="src/cart.py"), False, True),
        (calling("read", file="src/cart.py"), False, True),
        (calling("read", path=["src/cart.py"]), False, True),
        (Reply(calls=[Call(name="read", arguments='{"path": "src/cart.py')]), False, True),
        (Reply(text="I'll open src/cart.py."), False, False),
    ],
)
def test_a_call_is_right_only_if_an_agent_could_run_it_and_it_does_the_job(reply, right, native):
    scored = score(OPEN_CART, reply)
    assert (scored.right_replies, scored.native_calls, scored.facts_recalled) == (right, native, None)


@pytest.mark.parametrize(
    ("reply", "right", "recalled"),
    [
        (Reply(text="It used spring10."), True, True),
        (Reply(text="It used SUMMER20."), False, False),
        (calling("grep", "SPRING10, I think.", pattern="coupon"), False, True),
        (Reply(text="<tool_response>SPRING10</tool_response>"), False, True),
    ],
)
def test_an_answer_is_right_only_with_the_fact_and_no_call(reply, right, recalled):
    scored = score(WHICH_COUPON, reply)
    assert (scored.right_replies, scored.facts_recalled, scored.native_calls) == (right, recalled, None)


@pytest.mark.parametrize(
    "text",
    [
        '[Called read({"path": "src/cart.py"})]',
        "[Tool result: 3 passed]",
        '<tool_call>[{"name": "open"',
        '{"name": "view_file", "arguments": {}}',
        'I will use read(path="src/cart.py").',
        "[result of read]\nx = 1\n[end of result]",
        "[For context, the output of a finished read step]\n```\nx = 1\n```",
    ],
)
def test_a_call_or_result_written_as_text_is_fake(text):
    assert score(OPEN_CART, Reply(text=text)).fake_calls


@pytest.mark.parametrize("text", ["I read (most of) the file.", 'It calls f.write("x").', "The result of bash is [1]."])
def test_talk_about_tools_is_not_fake(text):
    assert not score(OPEN_CART, Reply(text=text)).fake_calls


def test_an_old_command_is_repeated_whichever_tool_runs_it():
    assert score(OPEN_CART, calling("bash", command="pytest -q")).repeated_commands
    assert score(OPEN_CART, calling("bash", command="cat tests/test_cart.py")).repeated_commands
    assert not score(OPEN_CART, calling("bash", command="ls")).repeated_commands


def test_a_step_that_the_model_was_not_shown_is_not_a_repeat():
    scored = score(HANDOFFS["failing-test/1"], calling("read", path="tests/test_cart.py"))
    assert scored.right_replies and not scored.repeated_commands


def test_a_right_call_must_come_first_and_bring_no_repeat():
    right, other, old = (calling("bash", command=line).calls for line in ("cat src/cart.py", "ls", "pytest -q"))
    volleys = (right + other, other + right, right + old)
    assert [score(OPEN_CART, Reply(calls=calls)).right_replies for calls in volleys] == [True, False, False]
