import json
import sys

import pytest

from tests.rig.cast import GPT, OPUS, SONNET, given, targets
from tests.shifting.cast import MID, A, B, C, let_pass, rule, served, shifting
from tests.simulated import Agent
from wireprune.cli import main
from wireprune.settings.prices import Rates
from wireprune.shifting.variables import break_even
from wireprune.support.errors import UserError

HAIKU = OPUS._replace(model=C)


def command(wire, *words):
    assert main(["shift", *words, "--state", str(wire.state)]) == 0


@pytest.mark.parametrize("session", ["x-session-id", None])
@targets(
    "opus",
    "claude-vertex",
    "claude-invoke",
    "gpt",
    "gpt-chat",
    "chat-azure",
    "gemini",
    "code-assist",
    "interactions",
    "converse",
    "ollama",
)
def test_a_rule_shifts_at_a_prompt_and_survives_a_restart(wire, provider, target, session):
    other = target.model.replace("opus", "sonnet") if "opus" in target.model else f"{target.model}-b"
    cheap = {"cheap": {"model": other, "dialect": target.dialect}}
    agent = shifting(wire, rule("turns >= 1", "cheap"), targets=cheap, session=session)

    assert served(provider, agent, target) == [target.model] * 3
    assert served(provider, agent, target) == [other] * 3
    wire.restart()
    before = provider.ledger[-1].usage.prompt
    assert served(provider, agent, target) == [other] * 3

    assert provider.refusals == []
    assert provider.ledger[-3].usage.cache_read >= before
    assert len(provider.ledger[-1].calls) == 4  # the model that answered is the author
    assert wire.rows("SELECT count(*) FROM conversations") == [(1,)]


def test_a_shift_at_the_first_request_holds_without_a_session(wire, provider):
    agent = shifting(wire, rule("turns == 0"), session=None)
    assert served(provider, agent) + served(provider, agent) == [B] * 6


def test_no_rule_fires_inside_a_tool_loop(wire, provider):
    agent = shifting(wire, rule("afk"))
    agent.prompt("Begin.")
    agent.step(OPUS)
    command(wire, "away")
    assert served(provider, agent, prompt=None) == [A] * 2
    assert served(provider, agent) == [B] * 3


def test_a_shift_belongs_to_one_conversation(wire, provider):
    agent = shifting(wire, rule("turns >= 1"))
    served(provider, agent), served(provider, agent)
    assert served(provider, Agent(agent.send, agent.habits)) == [A] * 3


def test_a_reverting_rule_blocks_others_then_undoes_itself_and_rearms(wire, provider):
    agent = shifting(wire, rule("afk && model.contains('opus')", revert=True), rule("turns == 2", "small", "late"))
    seen = []
    for action in ("back", "away", "away", "back", "away"):
        command(wire, action)
        seen.append(served(provider, agent)[0])
    assert seen == [A, B, B, A, B]
    assert provider.refusals == []


def test_rules_fire_once_each_and_in_order(wire, provider):
    agent = shifting(wire, rule("true"), rule("true", "small", "second"))
    assert [served(provider, agent)[0] for _ in range(3)] == [B, C, C]


def test_the_users_choice_ends_a_shift_until_reset(wire, provider, caplog):
    agent = shifting(wire, rule("true"), rule("turns > 0", name="second"))
    assert served(provider, agent) == [B] * 3
    assert served(provider, agent, HAIKU) == [C] * 3
    assert served(provider, agent) == [A] * 3
    assert "ended: you chose a model" in caplog.text
    command(wire, "reset")
    assert served(provider, agent) == [B] * 3


def test_choosing_the_same_model_again_ends_a_shift(wire, provider):
    agent = shifting(wire, rule("true"))
    served(provider, agent)
    assert served(provider, agent, prompt="<command-name>/model</command-name> Go on.") == [A] * 3


@pytest.mark.parametrize("steps", [0, 1], ids=["before any reply", "after stopping a loop"])
def test_choosing_the_same_model_again_counts_anywhere(wire, provider, steps):
    agent = shifting(wire, rule("true"))
    agent.prompt("Begin.")
    agent.step(OPUS)
    agent.rewind(1 - steps)
    assert set(served(provider, agent, prompt="<command-name>/model</command-name> Go on.")) == {A}


def test_a_model_chosen_after_stopping_a_loop_pauses_the_rules(wire, provider):
    agent = shifting(wire, rule("turns > 0"), headers={"user-agent": "pi"})
    agent.prompt("Begin.")
    agent.step(OPUS)
    assert set(served(provider, agent, HAIKU) + served(provider, agent, HAIKU)) == {C}


def test_in_most_agents_asking_for_a_shifts_target_is_the_users_choice(wire, provider):
    agent = shifting(wire, rule("true"), rule("turns == 2", "small", "second"), headers={"user-agent": "pi"})
    assert [served(provider, agent, asked)[0] for asked in (OPUS, SONNET, SONNET)] == [B, B, B]


def test_asking_for_the_model_that_last_replied_pauses_nothing(wire, provider):
    agent = shifting(wire, rule("true"), rule("turns == 2", "small", "second"))
    assert [served(provider, agent, asked)[0] for asked in (OPUS, SONNET, SONNET)] == [B, B, C]


def test_the_agents_own_fallback_is_obeyed_and_pauses_nothing(wire, provider):
    headers = {"x-claude-code-request-class": "main", "x-claude-code-prompt-id": "1"}
    agent = shifting(wire, rule("true"), headers=headers)
    agent.prompt("Begin.")
    agent.step(OPUS)
    assert set(served(provider, agent, HAIKU, prompt=None)) == {C}
    headers["x-claude-code-prompt-id"] = "2"
    assert served(provider, agent) == [B] * 3


@pytest.mark.parametrize(("agents", "expected"), [(["main"], A), (["main", "sub"], B)])
def test_sub_agents_are_left_alone_unless_named(wire, provider, command, agents, expected):
    headers = {"x-claude-code-request-class": "main", "x-claude-code-prompt-id": "1"}
    agent = shifting(wire, rule("true"), headers=headers, agents=agents)
    served(provider, agent)
    headers |= {"x-claude-code-request-class": "subagent", "x-claude-code-agent-id": "a"}
    assert served(provider, Agent(agent.send, agent.habits, session_id=agent.session_id)) == [expected] * 3
    assert f"shifted from {A}" in command("status", "--all")
    assert f"shift from {A} to {B} (rule" in command("shift", "status")


def test_titles_and_unmarked_sub_agents_change_nothing(wire, provider):
    agent = shifting(wire, rule("true"))
    served(provider, agent)
    title = Agent(agent.send, agent.habits, tools=(), session_id=agent.session_id)
    helper = Agent(agent.send, agent.habits, session_id=agent.session_id)

    assert served(provider, title, prompt="Name this.") == [A]
    assert served(provider, helper, HAIKU, "Look.") == [C] * 3
    assert served(provider, agent) == [B] * 3


@pytest.mark.parametrize(("use", "expected"), [("mid", B), ("spare", A)])
def test_a_token_count_follows_only_on_its_own_host(wire, provider, use, expected):
    agent = shifting(wire, rule("true", use))
    served(provider, agent)
    agent.prompt("How long?")
    url, body = given(agent, OPUS)
    body = {key: body[key] for key in ("model", "messages", "system", "tools")}
    assert wire.post(f"{url}/count_tokens", body, {"x-session-id": agent.session_id}) == 200
    assert provider.ledger[-1].model == expected


def test_cost_uses_the_users_prices_and_is_unknown_without_any(wire, provider, tmp_path, caplog):
    unlisted = OPUS._replace(model="claude-unlisted")
    agent = shifting(wire, rule("cost > 0.5"))
    assert served(provider, agent, unlisted) + served(provider, agent, unlisted) == [unlisted.model] * 6
    assert "has no price" in caplog.text

    (prices := tmp_path / "p.json").write_text(json.dumps({"*": {"input": 1e4, "output": 1e4}}))
    shifting(wire, rule("cost > 0.5"), prices=str(prices))
    assert served(provider, agent, unlisted) == [B] * 3


def test_time_and_size_are_variables(wire, provider, monkeypatch):
    sized = "tokens > 10 && context_window >= 200000 && context_pct < 1.0 && agent == 'main'"
    agent = shifting(wire, rule(f"cache_cold && idle_min > 5 && elapsed_min > 8 && {sized}"))
    listed = OPUS._replace(model="claude-sonnet-4-5")
    seen = []
    for minutes in (0, 4, 6):
        let_pass(monkeypatch, minutes)
        seen.append(served(provider, agent, listed)[0])
    assert seen == [listed.model, listed.model, B]


def test_a_title_just_before_the_prompt_warms_no_cache(wire, provider, monkeypatch):
    agent = shifting(wire, rule("cache_cold"))
    served(provider, agent)
    let_pass(monkeypatch, 6)
    served(provider, Agent(agent.send, agent.habits, tools=(), session_id=agent.session_id), prompt="Name this.")
    assert served(provider, agent) == [B] * 3


def test_a_target_that_is_edited_is_a_new_shift(wire, provider, caplog):
    agent = shifting(wire, rule("true"))
    served(provider, agent)
    shifting(wire, rule("true"), targets={"mid": MID | {"model": C}})
    assert served(provider, agent) == [C] * 3
    assert f"shift from {A} to {C}" in caplog.text


def test_a_dry_run_only_says_what_it_would_do(wire, provider, caplog):
    agent = shifting(wire, rule("true"), dry_run=True)
    assert served(provider, agent) + served(provider, agent) == [A] * 6
    assert caplog.text.count(f"dry run: shift from {A} to {B}") == 1
    assert wire.flows[-1].request.content == provider.ledger[-1].raw
    shifting(wire, rule("false"))
    assert served(provider, agent) == [A] * 3


@pytest.mark.parametrize(
    ("asked", "target", "headers", "reason"),
    [
        (GPT, MID, {}, "it speaks anthropic, and the request is in responses"),
        (OPUS, MID | {"context_window": 5}, {}, "longer than its window"),
        (GPT, {"model": "gpt-6.2-sol", "dialect": "responses"}, {"user-agent": "codex_exec/1"}, "different tools"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_with_the_reason(wire, provider, caplog, asked, target, headers, reason):
    agent = shifting(wire, rule("true"), targets={"mid": target}, headers=headers)
    assert served(provider, agent, asked) == [asked.model] * 3
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("afk && cots > 1", "undeclared reference to 'cots', at column 8"),
        ("cost >", "Syntax error"),
        ("cost", "must be true or false"),
        ("model > 1", "no matching overload"),
        ("cost > 'x'", "must be true or false"),
        ("cost * 2 > 5", "can't mix integers"),
        ("cost > 5 && tokens > '100k'", "must be true or false"),
        ("afk || turns", "must be true or false"),
        ("model.matches('[')", "invalid regular expression"),
    ],
)
def test_a_wrong_rule_stops_start_up(wire, when, message):
    with pytest.raises(UserError, match=f"shift rule 'budget': .*{message}"):
        wire.configure(shift={"targets": {"mid": MID}, "rules": [rule(when, name="budget")]})


def test_arithmetic_works_as_it_was_checked(wire, provider):
    agent = shifting(wire, rule("cost * 1.5 + idle_min / 2.0 >= 0.0 && double(tokens) * 0.5 > 1.0"))
    assert served(provider, agent) == [B] * 3


def test_only_rules_need_the_extra(wire, monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    wire.configure(shift={"targets": {"mid": MID}, "fallback": [{"use": "mid"}]})
    with pytest.raises(UserError, match=r"pip install 'wireprune\[shift\]'"):
        wire.configure(shift={"targets": {"mid": MID}, "rules": [rule("afk")]})


@pytest.mark.parametrize(("pruned", "is_cold", "expected"), [(1e5, False, 12), (5e4, False, 5), (1e5, True, 1)])
def test_when_a_shift_pays(pruned, is_cold, expected):
    dear, cheap = Rates(4, 20, 0.2, 5, 8), Rates(2, 10, 0.1, 2.5, 4)
    assert break_even(dear, cheap, 1e5, pruned, 2000, 500, is_cold=is_cold) == expected
    assert break_even(cheap, dear, 1e5, 1e5, 2000, 500, is_cold=is_cold) == 0
