import json

import pytest

from tests.double.exchange import Answer
from tests.rig.cast import OPUS, targets
from tests.shifting.cast import MID, SMALL, SPARE_KEY, A, B, C, D, let_pass, rule, served, shifting
from tests.simulated import Agent

TO_MID = [{"use": ["mid"]}]


def attempts(provider, agent, prompt="Go on."):
    """The last outcome, and the model of each request."""
    start = len(provider.ledger)
    return agent.run(OPUS, prompt)[-1], [entry.model for entry in provider.ledger[start:]]


@pytest.mark.parametrize("kind", ["rate", "quota", "plan", "overload", "context"])
@targets("opus", "claude-invoke", "gpt", "deepseek", "kimi", "openrouter", "gemini", "code-assist", "ollama")
def test_each_providers_outage_is_known_and_the_loop_goes_on(wire, provider, target, kind):
    other = f"{target.model}-b"
    causes = ["quota" if kind == "plan" else kind]
    spare = {"it": {"model": other, "dialect": target.dialect, "context_window": 10**7}}
    agent = shifting(wire, targets=spare, fallback=[{"from": target.model, "on": causes, "use": ["it"]}], session=None)
    provider.outage(kind, model=target.model, at_step=1)

    requests = served(provider, agent, target)

    assert requests[:2] == [target.model] * 2 and set(requests[2:]) == {other}
    assert set(served(provider, agent, target)) == {other}


def test_it_returns_at_the_first_prompt_after_the_cooldown(wire, provider, monkeypatch, caplog):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("overload", model=A, times=1)
    assert served(provider, agent) == [A, B, B, B]
    wire.restart()
    assert served(provider, Agent(agent.send, agent.habits)) == [B] * 3  # others are spared the refusal

    agent.prompt("More.")
    agent.step(OPUS)
    let_pass(monkeypatch, 6)
    assert served(provider, agent, prompt=None) == [B] * 2
    assert served(provider, agent) == [A] * 3
    assert f"shift from {A} to {B} (overloaded" in caplog.text and "its cause has passed" in caplog.text


@pytest.mark.parametrize(("was_answered", "model"), [(True, A), (False, B)])
def test_the_same_prompt_again_is_a_retry_only_if_it_failed(wire, provider, monkeypatch, was_answered, model):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("overload", model=A, times=1)
    served(provider, agent)
    agent.prompt("More.")
    events = [
        {"type": "message_start", "message": {"id": "msg_1", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "I will"}},
        {"type": "message_stop"} if was_answered else {"type": "error", "error": {"type": "overloaded_error"}},
    ]
    stream = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    wire.exchange(*agent.request(OPUS), lambda *_: Answer(200, {"content-type": "text/event-stream"}, stream))
    let_pass(monkeypatch, 6)

    assert served(provider, agent, prompt=None) == [model] * 3


@pytest.mark.parametrize(("kind", "wait", "minutes"), [("quota", None, 60), ("rate", 120, 2), ("plan", None, 150)])
def test_how_long_a_model_cools_down(wire, provider, monkeypatch, kind, wait, minutes):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage(kind, model=A, times=1, retry_after=wait)
    served(provider, agent)
    let_pass(monkeypatch, minutes - 1)
    assert served(provider, agent)[0] == B
    let_pass(monkeypatch, 1)
    assert served(provider, agent)[0] == A


@pytest.mark.parametrize(("times", "models"), [(1, [A] * 4), (2, [A, A, B, B, B])])
def test_a_short_wait_is_waited_out_once(wire, provider, times, models):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("rate", model=A, retry_after=2, times=times)
    assert (served(provider, agent), wire.waits) == (models, [2])


def test_if_all_fail_the_agent_gets_the_first_error_and_starts_afresh(wire, provider):
    agent = shifting(wire, fallback=[{"use": ["mid", "small", "spare"]}])
    provider.outage("quota", model=A)
    others = provider.outage("overload")

    outcome, models = attempts(provider, agent)
    assert (outcome.status, models) == (400, [A, B, C, D])
    assert "credit balance" in json.loads(outcome.body)["error"]["message"]

    others.clear()
    assert served(provider, agent, prompt=None) == [A, B, B, B]


def test_a_model_that_has_recovered_is_the_last_resort_and_is_kept(wire, provider, monkeypatch):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("quota", model=A, times=1)
    served(provider, agent)
    provider.outage("rate", model=B)
    assert served(provider, agent) == [B, A, A, A]
    let_pass(monkeypatch, 6)
    assert served(provider, agent) == [A] * 3


@pytest.mark.parametrize("trouble", ["outage", "wrong key", "refusal"])
def test_a_rules_target_that_fails_leaves_the_agent_no_worse_off(wire, provider, trouble, caplog):
    agent = shifting(wire, rule("true", "spare"))
    if trouble == "outage":
        provider.outage("quota", model=D)
    elif trouble == "wrong key":
        provider.keys["api.deepseek.com"] = "another"
    else:
        provider.add_rule(lambda _: True, "No such model.", status=404, model=D)

    requests = served(provider, agent)

    assert set(requests[:-3]) == {D} and requests[-3:] == [A] * 3
    assert served(provider, agent) == [A] * 3
    assert provider.hosts_that_saw(SPARE_KEY) == {"api.deepseek.com"}
    assert f"shift from {D} to {A}" in caplog.text
    assert {"outage": "out of quota", "wrong key": "refused its key", "refusal": "status 404"}[trouble] in caplog.text


def test_a_failure_that_no_row_covers_is_relayed(wire, provider):
    agent = shifting(wire, fallback=[{"on": ["quota"], "use": ["mid"]}, {"from": ["gpt-*", "o3"], "use": ["mid"]}])
    provider.outage("overload", model=A)
    outcome, models = attempts(provider, agent)
    assert (outcome.status, models) == (529, [A])
    assert wire.rows("SELECT * FROM cooldowns") == []


def test_an_error_inside_a_stream_falls_back_within_the_request(wire, provider):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("overload", model=A, in_stream=True)
    assert served(provider, agent) == [A, B, B, B]
    assert wire.rows("SELECT count(*) FROM requests") == [(3,)]


def test_context_moves_one_conversation_until_its_history_shrinks(wire, provider):
    agent = shifting(wire, targets={"mid": MID | {"context_window": 10**7}}, fallback=TO_MID)
    served(provider, agent), served(provider, agent)
    provider.outage("context", model=A, times=1)

    assert served(provider, agent) == [A, B, B, B]
    assert served(provider, Agent(agent.send, agent.habits)) == [A] * 3
    assert served(provider, agent) == [B] * 3
    agent.rewind(12)
    assert served(provider, agent) == [A] * 3


def test_context_is_relayed_where_no_target_is_larger(wire, provider):
    agent = shifting(wire, targets={"mid": SMALL | {"context_window": 1000}}, fallback=TO_MID)
    provider.outage("context")
    assert agent.run(OPUS._replace(model="claude-sonnet-4-5"), "Go on.")[-1].status == 400
    assert len(provider.ledger) == 1


def test_it_covers_side_requests_and_survives_a_pause(wire, provider):
    agent = shifting(wire, rule("false"), fallback=TO_MID)
    served(provider, agent, OPUS._replace(model=C)), served(provider, agent)
    provider.outage("overload", model=A)

    assert served(provider, Agent(agent.send, agent.habits, tools=(), session_id=agent.session_id)) == [A, B]
    assert served(provider, agent) == [B] * 3


def test_the_user_may_insist_on_a_model_that_is_cooling(wire, provider):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("quota", model=A, times=1)
    served(provider, agent)
    assert served(provider, agent, prompt="<command-name>/model</command-name>") == [A] * 3


def test_a_dry_run_relays_the_error(wire, provider, caplog):
    agent = shifting(wire, targets={"mid": MID}, fallback=TO_MID, dry_run=True)
    provider.outage("overload", model=A)
    assert attempts(provider, agent)[1] == [A]
    assert f"dry run: shift from {A} to {B} (overloaded)" in caplog.text
