"""A move is reported only where a cache would see one: in stats, in a replay and in the log."""

import itertools
import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.reports.samples import CLAUDE, GPT, converse, new_agent, save_flows
from tests.simulated import Prompt
from wireprune.model.history import Author
from wireprune.model.moves import confirmed_move
from wireprune.model.requests import Counts, LoggedRequest, PrefixMove, Usage

STAMPS = (
    "x-anthropic-billing-header: cc_version=2.1.{0}.b9d; cc_entrypoint=cli; cch={0:05x};",
    "x-anthropic-billing-header: cc_version=2.1.{0}.67c; cch={0:05x}; cc_prev_req=req_{0}; cc_turn_index={0};",
)


def editing(send, edit):
    numbers = itertools.count()

    def send_edited(method, url, headers, body):
        return send(method, url, headers, json.dumps(edit(json.loads(body), next(numbers))).encode())

    return send_edited


def stamped(body, number):
    texts = (STAMPS[number % 2].format(number), "You are a coding agent.")
    return body | {"system": [{"type": "text", "text": text} for text in texts[number == 3 :]]}


def with_more_deferred_tools(body, number):
    found = [{"name": f"tool_{n}", "input_schema": {"type": "object"}, "defer_loading": True} for n in range(number)]
    return body | {"tools": body["tools"] + found}


@pytest.fixture
def moves(command, wire):
    def in_stats():
        (conversation,) = json.loads(command("stats", "--json", "--state", wire.state).out)["conversations"]
        return [(move["request"], move["by"], move["entry"]) for move in conversation["prefix_moves"]]

    return in_stats


def change_map(wire, sql):
    wire.close()
    with closing(sqlite3.connect(wire.state / "sessions.db")) as connection:
        connection.executescript(sql)
    wire.restart()


@pytest.mark.parametrize("edit", [stamped, with_more_deferred_tools])
def test_what_a_cache_skips_is_no_move_whatever_the_usage(edit, wire, provider, moves, caplog):
    def send_to_a_cold_cache(*request):
        provider.cache.clear()
        return wire.send(*request)

    converse(new_agent(editing(send_to_a_cold_cache, edit)), CLAUDE, CLAUDE)

    assert moves() == []
    assert "broke the prompt cache" not in caplog.text


def test_tools_of_any_shape_can_be_traced(wire, caplog):
    body = {"model": "m", "tools": ["read", 1, None], "messages": [{"role": "user", "content": "Hello."}]}
    wire.teach("https://api.anthropic.com/v1/messages", body, {"content": [{"type": "text", "text": "Hi."}]})

    assert (wire.rows("SELECT count(*) FROM traces"), caplog.text) == ([(1,)], "")


def test_a_real_move_is_logged_with_the_providers_figures(wire, provider, moves, caplog, command, tmp_path):
    agent = new_agent(editing(wire.send, stamped))
    provider.waived_rules.add("A20")
    converse(agent, CLAUDE)
    agent.history[0] = Prompt("Edited.")
    converse(agent, CLAUDE)

    usage = provider.ledger[3].usage
    assert moves() == [(4, "agent", 0)]
    assert f"entry 0; {usage.cache_read:,} of {usage.prompt:,} tokens came from the cache" in caplog.text
    assert command("replay", save_flows(tmp_path / "flows", wire.flows)).out.count("broke the prompt cache") == 1


def test_a_prompt_typed_again_is_no_move_if_the_cache_held(wire, moves, caplog, command, tmp_path):
    agent = new_agent(wire.send)
    converse(agent, GPT)
    agent.prompt("Go on.")
    agent.step(GPT)
    agent.history[-2] = Prompt("Go on, please.")
    converse(agent, GPT)

    assert wire.rows("SELECT count(moved_by) FROM requests") == [(1,)]
    assert moves() == []
    assert "broke the prompt cache" not in caplog.text


def test_an_older_trace_is_compared_by_its_entries_alone(wire, provider, moves):
    agent = new_agent(wire.send)
    as_released = "UPDATE traces SET version = 1, given = {0}, sent = {0}"
    other_preamble = "CAST(zeroblob(4) || substr(given, 5) AS BLOB)"
    converse(agent, GPT)
    change_map(wire, as_released.format(other_preamble))
    provider.cache.clear()
    converse(agent, GPT)
    change_map(wire, as_released.format(other_preamble))
    agent.history[0] = Prompt("Edited.")
    converse(agent, GPT)

    assert moves() == [(7, "agent", 0)]


def test_a_logged_move_is_hidden_where_usage_contradicts_it(wire, moves):
    converse(new_agent(wire.send), CLAUDE, CLAUDE)
    change_map(
        wire,
        "UPDATE requests SET moved_by = 'agent', moved_at = -1 WHERE id > 1;"
        "UPDATE requests SET cache_write = cache_write + cache_read, cache_read = 0 WHERE id = 5",
    )

    assert moves() == [(5, "agent", None)]


def logged(usage, at=None):
    move = None if at is None else PrefixMove("agent", at)
    return LoggedRequest(0, Author("anthropic", "anthropic", "m"), 200, False, 0, 0, Counts(), move, usage)


@pytest.mark.parametrize(
    ("earlier", "usage", "at", "stands"),
    [
        pytest.param([Usage(0, 0, 9000)], Usage(0, 9000, 9000), -1, False, id="all of it, then a long result"),
        pytest.param([Usage(900, 0, 9000)], Usage(0, 9000, 2000), 3, False, id="input after the last marker"),
        pytest.param([Usage(9000)], Usage(2000, 8960), 3, False, id="in blocks"),
        pytest.param([Usage(300, 9700)], Usage(300, 9700), -1, False, id="a high hit rate"),
        pytest.param([Usage(0, 0, 9000), Usage(28)], Usage(0, 5000, 900), 0, True, id="a probe in between"),
        pytest.param([], Usage(0, 5000, 900), 0, True, id="a fork"),
        pytest.param([Usage(20)], Usage(30), 0, True, id="no hit"),
        pytest.param([Usage(9000)], None, 0, True, id="no usage"),
    ],
)
def test_usage_has_the_last_word(earlier, usage, at, stands):
    assert bool(confirmed_move(logged(usage, at), list(map(logged, earlier)))) == stands


def test_a_switch_is_one_line_in_the_log(wire, provider, caplog):
    agent = new_agent(wire.send)
    converse(agent, CLAUDE, CLAUDE)
    assert not caplog.messages
    provider.fail(500)
    provider.say("Cut short.", cut_after=200)
    for prompt in ("Go on.", None, None):
        agent.run(GPT, prompt)
    converse(agent, CLAUDE)

    there, back = caplog.messages
    assert there.startswith("wireprune: switch from claude-sonnet-4-5 to gpt-5: calls removed: 4, results trimmed: 2,")
    before, after = (int(figure.replace(",", "")) for figure in re.findall(r"[\d,]+", there)[-2:])
    assert after < before == pytest.approx(provider.ledger[5].usage.prompt, rel=0.1)  # as Claude last had it
    assert back.startswith("wireprune: switch from gpt-5 to claude-sonnet-4-5")
    assert back.endswith(f" to {provider.ledger[-3].usage.prompt:,}")
