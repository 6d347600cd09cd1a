"""`wireprune eval` against the provider double, over loopback."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from tests.double import Say
from wireprune.evaluation.arms import ARMS


def test_a_strict_provider_accepts_every_request_of_a_half(run, provider):
    status, out, err = run("--half", "report")
    assert (status, provider.refusals) == (0, [])
    assert err.startswith(f"{len(provider.ledger)} requests to send")
    lines = out.splitlines()
    assert lines[2].split() == ["untouched", "flattened", "inline", "record", "native", "auto"]
    assert lines[3].split() == ["right", "replies", *["0/68", "(0-5%)"] * 6]
    assert lines[-1] == "The arms can't be told apart by tasks finished."


def test_arms_that_send_the_same_request_share_its_reply(run, provider, one_scenario, monkeypatch):
    monkeypatch.setitem(ARMS, "native", ARMS["untouched"])
    provider.script = lambda seen: Say("SPRING10")
    arms = json.loads(run("--arm", "untouched", "--arm", "native", "--json")[1])["arms"]
    assert len(provider.ledger) == 4
    assert [arm["tasks_finished"]["count"] for arm in arms.values()] == [1, 1]


def test_the_results_of_release_0_1_0_are_taken_up(run, provider, one_scenario):
    shutil.copy(Path(__file__).with_name("results-0.1.0.jsonl"), "wireprune-eval-org-new.jsonl")
    status, out, _ = run("--arm", "untouched", "--arm", "flattened", "--json")
    assert (status, provider.refusals) == (0, [])
    arms = json.loads(out)["arms"].values()
    assert [arm["measures"]["right_replies"]["count"] for arm in arms] == [2, 1]
    assert [arm["prompt_tokens"] for arm in arms] == [None] * 2
    (second_step,) = provider.ledger
    assert "def test_total" in second_step.body["messages"][-1]["content"]
    assert run()[0] == 0


def test_figures_follow_what_the_model_said(run, provider, one_scenario):
    provider.say(calls=[("read", {"path": "tests/test_cart.py"})])
    provider.say("It expects 81.")
    provider.say(calls=[("bash", {"command": "pytest -q"})])
    provider.say(calls=[("read", {"path": "src/cart.py"})])
    provider.say("[Called grep(member_discount)]")
    provider.say("No idea.")
    provider.say("I'll read the test.")
    provider.say(calls=[("read", {"path": "src/cart.py"})])
    provider.say(calls=[("grep", {"pattern": "member_discount"})])
    provider.say("SPRING10")
    arms = json.loads(run("--arm", "record", "--arm", "untouched", "--json")[1])["arms"]
    counts = {arm: [(share["count"], share["total"]) for share in arms[arm]["measures"].values()] for arm in arms}
    assert counts == {
        "untouched": [(1, 4), (2, 3), (1, 4), (1, 4), (0, 1)],
        "record": [(3, 4), (2, 3), (0, 4), (0, 4), (1, 1)],
    }
    assert arms["record"]["against_untouched"] == {"gained": 3, "lost": 1, "p_value": 0.625}
    assert arms["untouched"]["against_untouched"] is None
    assert [arms[arm]["right_by_group"]["inside a tool loop"]["count"] for arm in arms] == [1, 0]
    assert [arms[arm]["tasks_finished"]["count"] for arm in arms] == [2, 3]
    assert arms["record"]["finished_against_untouched"] == {"gained": 2, "lost": 1, "p_value": 1}
    firsts = [provider.ledger[index].usage.prompt for index in (0, 2, 4, 5)]
    assert arms["untouched"]["prompt_tokens"] == round(sum(firsts) / 4) > 0


def test_no_tool_is_run(run, provider, one_scenario, tmp_path):
    provider.script = lambda seen: Say(
        calls=[("bash", {"command": "touch x"}), ("write", {"path": "y", "content": ""})]
    )
    assert run()[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["wireprune-eval-org-new.jsonl"]


def test_a_stopped_run_resumes_where_it_was(run, provider, one_scenario, tmp_path):
    for _ in range(5):
        provider.say("No idea.")
    provider.fail(429, "Slow down")
    status, _, err = run()
    assert status == 1 and "answered 429" in err
    with (tmp_path / "wireprune-eval-org-new.jsonl").open("a") as journal:
        journal.write('{"mod')
    status, resumed, err = run()
    assert (status, len(provider.ledger)) == (0, 6 + 15)
    assert err.startswith("15 requests to send")
    assert run()[1] == resumed and len(provider.ledger) == 21
    assert run("--results", "fresh.jsonl")[1] == resumed


def test_a_refusal_counts_as_wrong_and_is_retried_next_time(run, provider, one_scenario):
    provider.fail(400, "No such tool")
    arms = ("--arm", "untouched", "--arm", "inline")
    status, out, err = run(*arms)
    assert status == 0 and "No such tool" in err and "retry): untouched 1" in out
    assert "Refused" not in run(*arms)[1] and len(provider.ledger) == 9


def test_it_stops_early_when_every_arm_is_refused(run, provider):
    for _ in range(20):
        provider.fail(400, "Unsupported parameter: temperature")
    status, _, err = run("--half", "tune", "--arm", "untouched", "--arm", "flattened")
    assert (status, len(provider.ledger)) == (1, 5)
    assert "check --model and --fields" in err and "Unsupported parameter" in err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(("--fields", "{}"), "a different request"), (("--model", "other"), "results for the model 'org/new'")],
)
def test_results_of_another_run_are_not_mixed_in(run, provider, one_scenario, flags, complaint):
    run("--results", "kept.jsonl", "--arm", "untouched")
    status, _, err = run("--results", "kept.jsonl", *flags)
    assert (status, len(provider.ledger)) == (1, 4) and complaint in err


@pytest.mark.parametrize("content", ["notes", "notes\n", '{"model": "a config file"}'])
def test_another_kind_of_file_is_left_alone(run, tmp_path, content):
    (tmp_path / "mine").write_text(content)
    status, _, err = run("--results", "mine")
    assert status == 1 and "not a results file" in err
    assert (tmp_path / "mine").read_text() == content


def test_the_key_is_sent_only_when_asked_for_and_never_shown(run, provider, one_scenario, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    run("--arm", "untouched")
    provider.say("No idea.")
    provider.fail(401, "Wrong key sk-made-up")
    _, _, err = run("--api-key-env", "OPENAI_API_KEY")
    sent = [entry.headers.get("authorization") for entry in provider.ledger]
    assert sent == [None] * 4 + ["Bearer sk-made-up"] * 2
    assert "the API key was rejected" in err
    assert "sk-made-up" not in err + (tmp_path / "wireprune-eval-org-new.jsonl").read_text()


@pytest.mark.parametrize(
    ("status", "body", "complaint"),
    [(200, b"<html>", "is not JSON"), (200, {"choices": []}, "not a chat completion"), (302, b"", "answered 302")],
)
def test_a_reply_that_is_no_completion_stops_the_run(run, provider, one_scenario, status, body, complaint):
    provider.fail(status, body, {"location": "/elsewhere"})
    exit_status, _, err = run()
    assert exit_status == 1 and complaint in err
    assert not provider.unrouted


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--base-url", "127.0.0.1/v1"), "--base-url must look like"),
        (("--api-key-env", "WIREPRUNE_NO_SUCH_VARIABLE"), "is not set"),
        (("--results", "missing/results.jsonl"), "cannot keep results"),
    ],
)
def test_a_wrong_flag_is_named_before_anything_is_sent(run, provider, flags, complaint):
    status, _, err = run(*flags)
    assert (status, provider.ledger) == (1, []) and complaint in err


@pytest.mark.parametrize("fields", ["{", "[]", '{"stream": true}'])
def test_unusable_fields_are_refused(run, capsys, fields):
    with pytest.raises(SystemExit):
        run("--fields", fields)
    assert "argument --fields" in capsys.readouterr().err


def test_a_server_that_is_not_listening_is_named(run, one_scenario):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}/v1"
        status, _, err = run("--base-url", url)
    assert status == 1 and f"cannot reach {url}/chat/completions" in err
