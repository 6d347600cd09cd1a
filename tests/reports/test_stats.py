import json
import sqlite3
from contextlib import closing

import pytest

from tests.reports.samples import CLAUDE, GPT, converse, new_agent, snapshot
from tests.simulated import TARGETS, Prompt
from wireprune.support import places


@pytest.fixture
def stats(command, wire):
    return lambda *arguments: command("stats", "--state", wire.state, *arguments)


@pytest.fixture
def figures(stats):
    return lambda *arguments: json.loads(stats("--json", *arguments).out)


def test_switches_trims_and_hit_rates(wire, provider, stats, figures):
    converse(new_agent(wire.send), CLAUDE, CLAUDE, GPT, CLAUDE)

    (conversation,) = figures()["conversations"]
    to_gpt, back = conversation["switches"]
    later = [entry.usage for entry in provider.ledger[7:9]]
    assert (to_gpt["request"], to_gpt["model"], to_gpt["hit_rate_first"]) == (7, "gpt-5", 0)
    assert to_gpt["hit_rate_later"] == round(sum(u.cache_read for u in later) / sum(u.prompt for u in later), 4)
    assert back["hit_rate_first"] == round(provider.ledger[9].usage.cache_read / provider.ledger[9].usage.prompt, 4)
    assert conversation["totals"]["results_trimmed"] == 2  # though three requests held them
    assert stats().out.startswith("1 conversation, 12 requests, 2 switches, 2 results trimmed")


def test_the_overview_is_short_and_one_conversation_is_whole(wire, stats):
    converse(new_agent(wire.send, "01990c5e-77b3-7d52-9c1e-0a5b8e3d4f60"), *[CLAUDE, GPT] * 4)
    converse(new_agent(wire.send, "01990c5e-77b3-7e00-8000-0a5b8e3d4f61"), GPT)
    overview, one = stats().out, stats("01990c5e-77b3-7d52").out

    assert "\n01990c5e-77b3-7d52  " in overview
    assert max(map(len, overview.splitlines())) <= 100
    assert [text.partition("switch to")[2].count(" (") for text in (overview, one)] == [5, 7]


def test_a_retried_switch_is_one_switch(wire, provider, figures):
    agent = new_agent(wire.send)
    converse(agent, CLAUDE)
    provider.fail(500)
    provider.say("Cut short.", cut_after=200)
    agent.run(GPT, "Go on.")
    agent.run(GPT)
    agent.run(GPT)

    totals = figures()["totals"]
    assert (totals["switches"], totals["left_out"]["without_usage"]) == (1, 1)


def test_it_says_where_a_prefix_moved_and_who_moved_it(wire, stats, figures):
    agent = new_agent(wire.send)
    converse(agent, TARGETS["deepseek"], TARGETS["gpt-chat"])
    agent.history[0] = Prompt("Edited.")
    converse(agent, TARGETS["gpt-chat"])
    agent.tools = ("read",)
    converse(agent, TARGETS["gpt-chat"])
    wire.configure(mode="off")
    converse(agent, TARGETS["gpt-chat"])

    moves = [(m["request"], m["by"], m["entry"]) for m in figures()["conversations"][0]["prefix_moves"]]
    assert moves == [(7, "agent", 1), (10, "agent", None), (13, "wireprune", 2)]
    assert "Request 13, to gpt-4.1: wireprune broke the prompt cache by changing history entry 2." in stats().out


def test_the_estimated_saving_is_near_what_an_unpruned_twin_is_charged(wire, figures):
    wire.provider.waived_rules |= {"A25", "R9"}
    converse(new_agent(wire.send, "pruned"), CLAUDE, CLAUDE, CLAUDE, GPT, GPT)
    wire.configure(mode="off")
    wire.provider.cache.clear()
    converse(new_agent(wire.send, "unpruned"), CLAUDE, CLAUDE, CLAUDE, GPT, GPT)

    pruned, unpruned = (figures(name)["totals"]["estimated"] for name in ("pruned", "unpruned"))
    assert unpruned["saving_usd"] == 0
    assert pruned["saving_usd"] == pytest.approx(unpruned["cost_usd"] - pruned["cost_usd"], rel=0.1)


def test_totals_say_what_has_no_price_until_it_is_given_one(wire, stats, figures):
    converse(new_agent(wire.send), CLAUDE, TARGETS["ollama"])

    assert figures()["totals"]["left_out"]["without_price"] == 3
    assert figures()["models"][1]["totals"]["estimated"]["cost_usd"] is None
    assert "leave out 3 requests with no price: llama3.3 (ollama.test)" in stats().out

    places.config_file().parent.mkdir(parents=True)
    places.config_file().with_name("prices.json").write_text('{"llama*": {"input": 0, "output": 1000}}')
    llama = figures()["models"][1]["totals"]
    assert llama["estimated"]["cost_usd"] == pytest.approx(llama["reported"]["output"] / 1000)
    assert "leave out" not in stats().out


@pytest.mark.parametrize("flag", ["--config={}", "--set=config={}"])
def test_prices_are_found_beside_another_config_file(wire, figures, tmp_path, flag):
    converse(new_agent(wire.send), GPT)
    (tmp_path / "other.json").write_text("{}")
    (tmp_path / "prices.json").write_text('{"*": {"input": 0, "output": 0}}')

    assert figures(flag.format(tmp_path / "other.json"))["totals"]["estimated"]["cost_usd"] == 0


def test_a_conversation_is_chosen_by_a_unique_start(wire, stats, figures):
    for session in ("abc-1", "abd-2"):
        converse(new_agent(wire.send, session), GPT)

    assert [conversation["id"] for conversation in figures("abd")["conversations"]] == ["abd-2"]
    assert "more than one" in stats("ab").err
    assert "no conversation 'x'" in stats("x").err


def test_with_no_state_it_says_so_and_creates_none(command, home, tmp_path):
    assert "Nothing is recorded" in command("stats", "--html", tmp_path / "page.html").out
    assert "Nothing is recorded" in (tmp_path / "page.html").read_text()
    assert json.loads(command("stats", "--json").out)["totals"]["requests"] == 0
    assert command("stats", "abc").status == 1
    assert list(home.iterdir()) == []


def test_it_leaves_the_state_as_it_was(wire, stats):
    converse(new_agent(wire.send), CLAUDE, GPT)
    wire.close()
    before = snapshot(wire.state)

    assert "6 requests" in stats().out
    assert snapshot(wire.state) == before


def make_newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "status", "message"),
    [
        (make_newer, 1, "from a newer wireprune"),
        (lambda path: path.write_text("rubbish " * 100), 1, "is corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), 1, "is corrupt"),
        (lambda path: path.write_bytes(b""), 0, "Nothing is recorded"),
    ],
)
def test_a_bad_state_is_named_and_left_alone(wire, stats, spoil, status, message):
    converse(new_agent(wire.send), GPT)
    wire.close()
    spoil(wire.state / "sessions.db")
    before, ran = snapshot(wire.state), stats()

    assert ran.status == status
    assert message in ran.out + ran.err
    assert snapshot(wire.state) == before
