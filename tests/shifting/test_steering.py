"""`shift to`, and what `status` says of who answers and of who failed."""

import json
import re

import pytest
from mitmproxy import http, io

from tests.rig.cast import OPUS, in_every_dialect
from tests.shifting.cast import TARGETS, A, B, C, D, rule, served, shifting
from tests.simulated import Agent
from wireprune.proxy.offline import make_flow
from wireprune.reports.run_summary import Traffic, of_traffic


def shift_to(command, *words, targets=TARGETS, status=0):
    return command("shift", "to", *words, "--set", f"shift={json.dumps({'targets': targets})}", status=status)


@in_every_dialect()
def test_shift_to_moves_a_conversation_inside_its_loop_until_a_reset(wire, provider, command, target):
    other = {"it": {"model": f"{target.model}-b", "dialect": target.dialect}}
    agent = shifting(wire, targets=other, session=None)
    agent.prompt("Begin.")
    agent.step(target)

    shift_to(command, "it", targets=other)

    assert "moves to target 'it'" in command("shift", "status")
    assert set(served(provider, agent, target, None) + served(provider, agent, target)) == {other["it"]["model"]}
    assert "(you moved it; " in command("status", "--all")
    assert "Ended 1 shift." in command("shift", "reset")
    assert set(served(provider, agent, target)) == {target.model}


def test_it_moves_only_the_named_conversation_and_outranks_rules(wire, provider, command):
    first = shifting(wire, rule("turns == 2", "small"))
    second = Agent(first.send, first.habits)
    served(provider, first), served(provider, second)
    shift_to(command, "mid", first.session_id[:8])
    assert [served(provider, agent)[0] for agent in (second, first, second, first)] == [A, B, C, B]
    shift_to(command, "spare")
    assert served(provider, first) == [D] * 3


def test_the_asked_model_stays_the_last_resort(wire, provider, command):
    served(provider, agent := shifting(wire))
    shift_to(command, "mid")
    provider.outage("quota", model=B)
    assert served(provider, agent) == [B, A, A, A]


def test_a_target_with_no_key_stops_neither_the_start_nor_the_conversation(
    wire, provider, command, monkeypatch, caplog
):
    monkeypatch.delenv("SPARE_KEY")
    served(provider, agent := shifting(wire))
    shift_to(command, "spare")
    assert served(provider, agent) == [A] * 3
    assert "SPARE_KEY, which is not set" in caplog.text
    for report in (("status", "--all"), ("shift", "status"), ("shift", "status", "--json")):
        assert "SPARE_KEY, which is not set" in command(*report)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "the form is"),
        (("nowhere",), "not in targets (mid, small, spare)"),
        (("mid",), "no conversation to move yet"),
        (("mid", "abc"), "no conversation 'abc'"),
    ],
)
def test_a_wrong_move_names_its_cause(command, words, message):
    assert message in shift_to(command, *words, status=1)


def test_status_says_who_answers_why_until_when_and_the_cost(wire, provider, command, tmp_path):
    (tmp_path / "prices.json").write_text(json.dumps({"*": {"input": 1e4, "output": 1e4}}))
    (config := tmp_path / "config.json").write_text("{}")
    calm = shifting(wire, fallback=[{"use": ["mid"]}])
    served(provider, calm)
    provider.outage("quota", model=A)
    served(provider, shifted := Agent(calm.send, calm.habits))

    latest, earlier = command("status", "--all", "--config", config).splitlines()
    assert re.match(
        rf"{shifted.session_id}: {B}, shifted from {A} \(out of quota; .*\) until .*\d:\d\d, .*\$\d", latest
    )
    assert re.match(rf"{calm.session_id}: {A}, no switch yet, .*\$\d", earlier)
    assert command("status", shifted.session_id, "--config", config).endswith(latest.partition(": ")[2] + "\n")
    figures = json.loads(command("status", shifted.session_id, "--json", "--config", config))
    (cooldown,) = json.loads(command("shift", "status", "--json"))["cooldowns"]
    totals = json.loads(command("stats", shifted.session_id, "--json", "--config", config))["totals"]
    assert (figures["answering"]["model"], figures["until"][:16]) == (B, cooldown["until"][:16])
    assert (figures["cost_usd"], figures["requests"]) == (totals["estimated"]["cost_usd"], 3)


def test_when_every_model_fails_each_report_gives_each_cause(wire, provider, command, caplog):
    served(provider, agent := shifting(wire, fallback=[{"use": ["mid", "spare"]}]))
    outages = [provider.outage(kind, model=model) for kind, model in (("quota", A), ("overload", B), ("rate", D))]
    agent.prompt("More.")
    assert not agent.step(OPUS).ok and not agent.step(OPUS).ok

    told = (
        f"every model failed: {A} (out of quota, status 400), target 'mid' (overloaded, status 529), "
        "target 'spare' (rate limit, status 429)"
    )
    gateway = wire.runtime.gateway
    summary = of_traffic("agent", [Traffic(dict(gateway.totals), shifts=list(gateway.notices.reported))])
    assert f"wireprune: {told} (2 times)" in summary and "model requests: 5 (2 failed on every model)" in summary[-1]
    assert all(told in text for text in (caplog.text, command("status", agent.session_id), command("shift", "status")))
    figures = json.loads(command("status", agent.session_id, "--json"))
    assert [each["cause"] for each in figures["failure"]["targets"]] == ["quota", "overload", "rate"]
    assert (figures["answering"], figures["shift"], figures["requests"]) == (None, None, 5)

    outages[0].clear()
    served(provider, agent, prompt=None)
    assert "failed" not in command("status", agent.session_id) + command("shift", "status")


def test_status_says_why_a_target_was_withheld(wire, provider, command):
    agent = shifting(wire, fallback=[{"use": ["spare"]}], headers={"authorization": ""})
    provider.outage("overload", model=A)
    agent.run(OPUS, "Begin.")
    assert "target 'spare' (not tried: its key is not spent for a request" in command("status", agent.session_id)


@pytest.mark.parametrize(
    ("status", "error", "mark"),
    [
        (400, {"message": "Your credit balance is too low to access the Anthropic API."}, "400 (out of quota)"),
        (429, {"code": "insufficient_quota"}, "429 (out of quota)"),
        (529, {"type": "overloaded_error"}, "529 (overloaded)"),
    ],
)
def test_replay_names_the_outage(command, tmp_path, status, error, mark):
    flow = make_flow(
        "https://api.anthropic.com/v1/messages", {"model": A, "messages": [{"role": "user", "content": "Hi"}]}, None
    )
    flow.response = http.Response.make(status, json.dumps({"error": error}))
    with (tmp_path / "one.flows").open("wb") as file:
        io.FlowWriter(file).add(flow)
    assert f"refused in the capture with {mark}" in command("replay", tmp_path / "one.flows")
