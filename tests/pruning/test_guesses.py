"""Nothing is lost on a guess: an error that wireprune doesn't understand takes nothing from a conversation for good."""

import json
import os
import random
import re
import sqlite3
import time
from contextlib import closing

import pytest

from tests.cases.handoff import PROMPT, RESPONSES, gpt, responses_turn
from tests.double import Provider, work_then_answer
from tests.double.exchange import Answer
from tests.rig import Wire
from tests.rig.cast import CHAT, EARLIER, GEMINI, GPT, OPUS, given, long_output, targets
from tests.rig.chance import TOOLS, random_model, random_settings, random_tool, take_user_turn
from tests.simulated import TARGETS, Agent, Habits, Result
from wireprune.catalog.models import binds_thinking
from wireprune.model.history import Author
from wireprune.store import upkeep

SEEDS = range(int(os.environ.get("WIREPRUNE_SEEDS", 30)))
HICCUP = "The gateway could not process this one."
SEAL = re.compile(r'"(?:signature|encrypted_content|thoughtSignature)": ?"([^"]+)"')
ITEM = {"type": "compaction", "id": "cmp_0a1b2c3d4e5f6a7b", "encrypted_content": "gAAAAABcompacted"}
SEALED = {"type": "encrypted_content", "encrypted_content": "gAAAAABfromasubagent"}
MESSAGE = {"type": "agent_message", "author": "/a", "recipient": "/", "content": [SEALED]}


@pytest.fixture
def provider():
    return Provider(work_then_answer(steps=99), seed=1)


def seals(raw):
    return SEAL.findall(raw.decode())


def guessed(wire, provider, target=OPUS, **options):
    """An agent whose three earlier thoughts are refused in unknown words, just after the guess. And those thoughts."""
    agent = Agent(wire.send, **options)
    agent.run(target, "Start.", max_steps=3)
    early = seals(agent.request(target)[2])
    provider.add_rule(lambda exchange: early[0] in json.dumps(exchange.body), HICCUP)
    assert agent.step(target).ok
    assert len(early) == 3
    assert not set(early) & set(seals(provider.ledger[-1].raw))
    return agent, early


def attempts(provider, agent, target=OPUS):
    """Those of one answered step."""
    start = len(provider.ledger)
    assert agent.step(target).ok
    return provider.ledger[start:]


@targets("opus", "gpt", "gemini", "converse")
@pytest.mark.parametrize("restarts", [False, True])
def test_a_guess_is_tested_on_the_1st_2nd_4th_and_8th_request_and_its_view_only_grows(restarts, target, wire, provider):
    agent, _ = guessed(wire, provider, target)
    counts, last = [], provider.ledger[-1]
    for _ in range(9):
        wire.restart() if restarts else None
        made = attempts(provider, agent, target)
        assert made[-1].usage.cache_read >= last.usage.prompt
        counts, last = [*counts, len(made)], made[-1]

    assert counts == [2, 2, 1, 2, 1, 1, 1, 2, 1]
    assert len([seal for seal in seals(last.raw) if "skip" not in seal]) == 9  # all that was written under the guess


def test_once_the_unrepaired_view_is_answered_the_request_has_its_own_bytes_again(wire, provider):
    agent, _ = guessed(wire, provider, GPT)
    agent.step(GPT)
    provider.extra_rules.clear()

    for _ in range(4):
        own = agent.request(GPT)[2]
        assert [entry.raw for entry in attempts(provider, agent, GPT)] == [own]


def test_claude_loses_only_the_thinking_that_it_wrote_under_the_guess(wire, provider):
    agent, early = guessed(wire, provider)
    agent.step(OPUS)
    provider.extra_rules.clear()
    made = [attempts(provider, agent) for _ in range(3)]

    everything = seals(agent.request(OPUS)[2])
    assert [len(each) for each in made] == [1, 1, 1]
    assert seals(made[-1][0].raw) == early + everything[5:7]


def test_thinking_that_a_needless_repair_of_a_flaw_unbinds_comes_back(wire, provider):
    agent = Agent(provider.send)
    agent.run_tool = lambda *_: Result("", failed=True)  # a flaw, though this provider takes it
    agent.run(OPUS, "Start.", max_steps=2)
    early, agent.send = seals(agent.request(OPUS)[2]), wire.send
    agent.run_tool = lambda *_: "Fine."
    provider.fail(400, HICCUP), provider.fail(400, HICCUP)

    assert seals(attempts(provider, agent)[-1].raw) == early[:1]
    assert seals(attempts(provider, agent)[-1].raw)[:2] == early


@pytest.mark.parametrize(("idle_s", "is_tested"), [(200, False), (400, True)])
def test_a_guess_is_tested_when_the_cache_is_cold(idle_s, is_tested, wire, provider, monkeypatch):
    agent, _ = guessed(wire, provider)
    agent.step(OPUS), agent.step(OPUS)
    later = time.time() + idle_s
    monkeypatch.setattr(time, "time", lambda: later)

    assert len(attempts(provider, agent)) == 1 + is_tested


def test_a_guess_is_tested_when_new_instructions_leave_nothing_cached(wire, provider):
    agent, _ = guessed(wire, provider, GPT)
    agent.step(GPT), agent.step(GPT)
    agent.system = "You review code."

    assert len(attempts(provider, agent, GPT)) == 2


def test_each_fork_leaves_the_guess_by_itself(wire, provider):
    agent, early = guessed(wire, provider, habits=Habits(session_header="session-id"))
    agent.step(OPUS), agent.step(OPUS)
    fork = agent.fork()
    provider.extra_rules.clear()
    provider.ledger.clear()

    assert [early[0] in seals(attempts(provider, agent)[-1].raw) for _ in range(3)] == [False, True, True]
    assert [early[0] in seals(attempts(provider, fork)[-1].raw) for _ in range(2)] == [True, True]
    assert not provider.refusals


def test_a_reply_that_the_agent_throws_away_still_counts_for_the_guess(wire, provider):
    agent, early = guessed(wire, provider)
    view, made = provider.ledger[-1].raw, []
    for _ in range(3):
        agent.rewind()
        made.append(attempts(provider, agent))

    assert [(len(each), each[-1].raw) for each in made] == [(2, view), (2, view), (1, view)]
    assert [len(attempts(provider, agent)) for _ in range(2)] == [2, 1]
    assert early[0] not in seals(provider.ledger[-1].raw)


def test_a_guess_holds_through_another_models_turns_and_is_not_that_models(wire, provider):
    agent, early = guessed(wire, provider, GPT)
    agent.step(GPT), agent.step(GPT)
    assert len(attempts(provider, agent, GEMINI)) == 1

    (entry,) = attempts(provider, agent, GPT)
    assert early[0] not in seals(entry.raw)


def test_a_guess_that_narrates_unrecorded_turns_leaves_them_to_their_author(wire, provider):
    agent = Agent(provider.send)
    agent.run(EARLIER, "Before the proxy.", max_steps=2)
    agent.send, early = wire.send, seals(agent.request(EARLIER)[2])
    provider.add_rule(lambda e: agent.history[1].calls[0].id in json.dumps(e.body), HICCUP, model=GPT.model)
    assert agent.step(GPT).ok

    assert seals(attempts(provider, agent, EARLIER)[-1].raw) == early


def test_a_token_count_gets_the_guess_and_tests_nothing(wire, provider):
    agent, _ = guessed(wire, provider)
    url, body = given(agent, OPUS)
    provider.ledger.clear()

    assert wire.post(f"{url}/count_tokens", {key: body[key] for key in ("model", "system", "tools", "messages")}) == 200
    assert len(provider.ledger) == 1


@pytest.mark.parametrize("kind", ["context", "crash"])
def test_a_test_that_fails_in_another_way_gives_way_to_the_guess(kind, wire, provider):
    agent, early = guessed(wire, provider)
    provider.extra_rules.clear()
    words, status = ("prompt is too long", 400) if kind == "context" else ("Crashed.", 500)
    provider.add_rule(lambda exchange: early[0] in json.dumps(exchange.body), words, status=status)

    assert [entry.status for entry in attempts(provider, agent)] == [status, 200]


def test_a_guess_that_outgrows_the_window_gives_way_to_the_pruned_view(wire, provider):
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(TARGETS["chat-azure"], "Start.", max_steps=4)
    unpruned = f"middle of {agent.history[1].calls[0].args['path']}"
    provider.add_rule(lambda exchange: unpruned not in json.dumps(exchange.body), HICCUP)
    agent.run(CHAT, max_steps=3)
    assert unpruned.encode() in provider.ledger[-1].raw
    provider.extra_rules.clear()
    provider.add_rule(lambda exchange: unpruned in json.dumps(exchange.body), "prompt is too long")

    assert [entry.status for entry in attempts(provider, agent, CHAT)] == [400, 200]


def test_an_overflow_under_a_guess_leads_to_no_further_guess(wire, provider):
    agent, _ = guessed(wire, provider)
    provider.extra_rules.clear()
    provider.add_rule(lambda _: True, "prompt is too long")
    provider.ledger.clear()

    assert not agent.step(OPUS).ok
    assert len(provider.ledger) == 2


def test_a_guess_waits_in_memory_while_the_map_is_locked(wire, provider):
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.", max_steps=1)
    with closing(sqlite3.connect(wire.state / "sessions.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        agent, early = guessed(wire, provider)
        assert [len(attempts(provider, agent)) for _ in range(2)] == [2, 2]
        assert wire.runtime.gateway.store.is_behind
    wire.restart()
    assert len(attempts(provider, agent)) == 1
    provider.extra_rules.clear()

    assert [seals(entry.raw) for entry in attempts(provider, agent)] == [early]


@pytest.mark.parametrize("remove", [lambda map_: upkeep.forget(map_, 1), lambda map_: upkeep.expire(map_, -1)])
def test_a_guess_goes_with_its_conversation(remove, wire, provider):
    guessed(wire, provider)
    assert wire.rows("SELECT * FROM guessed_decisions")

    assert remove(wire.runtime.gateway.store.map) == 1
    assert wire.rows("SELECT turn FROM guesses UNION SELECT turn FROM guessed_decisions") == []


def test_a_request_with_no_guess_reads_none(wire, provider):
    agent, _ = guessed(wire, provider)
    provider.extra_rules.clear()
    agent.step(OPUS)
    statements = []
    wire.runtime.gateway.store.map.database._connection.set_trace_callback(statements.append)
    agent.step(OPUS)

    assert statements
    assert not [sql for sql in statements if re.search(r"\b(guesses|guessed_decisions)\b", sql)]


def refusing(wire, history, error):
    """`error(body)` gives the words of a refusal, or None. Returns each attempt's body."""
    seen = []

    def upstream(_method, _url, _headers, body):
        seen.append(body.decode())
        if words := error(seen[-1]):
            return Answer(400, {}, [json.dumps({"error": {"message": words}}).encode()])
        return Answer(200, {}, [json.dumps({"output": [{"role": "assistant", "content": "Done."}]}).encode()])

    wire.exchange(RESPONSES, {}, json.dumps(gpt(*history)).encode(), upstream)
    return seen


@pytest.mark.parametrize("is_recorded", [True, False])
def test_no_guess_removes_the_users_words_or_images_a_compaction_item_or_a_sub_agents_message(is_recorded, wire):
    picture = {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,cGl4ZWxz"}]}
    reasoning = {"type": "reasoning", "id": "rs_9f8e7d6c5b4a3f2e", "encrypted_content": "gAAAAABthought"}
    call = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "wait", "arguments": "{}"}
    answer = [{"type": "encrypted_content", "encrypted_content": "gAAAAABinaresult"}]
    turn = [ITEM, reasoning, call]
    if is_recorded:
        responses_turn(wire, *turn, model="gpt-5.5")
    output = {"type": "function_call_output", "call_id": call["call_id"], "output": answer}
    seen = refusing(wire, [PROMPT, *turn, output, MESSAGE, picture], lambda _: HICCUP)

    assert any("gAAAAABthought" not in body for body in seen)
    for kept in ("Start.", "cGl4ZWxz", ITEM["encrypted_content"], SEALED["encrypted_content"], "gAAAAABinaresult"):
        assert all(kept in body for body in seen), kept


@pytest.mark.parametrize("by", ["path", "id"])
@pytest.mark.parametrize("place", [1, 3, 5], ids=["compaction", "reasoning", "message"])
def test_an_error_that_names_an_item_takes_that_item_alone_and_is_no_guess(place, by, wire):
    def sealed(number, item):
        return json.loads(json.dumps(item).replace("gAAAAAB", f"gAAAAAB{number}")) | {"id": f"it_{number}a1b2c3d4e5f6g"}

    thought = {"type": "reasoning", "encrypted_content": "gAAAAABthought"}
    items = [PROMPT, ITEM, PROMPT, thought, PROMPT, MESSAGE] * 2
    history = [item if item is PROMPT else sealed(number, item) for number, item in enumerate(items)]
    everything, (bad,) = seals(json.dumps(history).encode()), seals(json.dumps(history[place]).encode())
    words = f"input[{place}] is no good" if by == "path" else f"Item '{history[place]['id']}' is no good"
    first = refusing(wire, history, lambda body: words if bad in body else None)
    later = refusing(wire, [*history, {"role": "assistant", "content": "Done."}, PROMPT], lambda _: None)

    assert len(first) == 2
    for body in (first[-1], later[0]):
        assert seals(body.encode()) == [seal for seal in everything if seal != bad]


def is_listed_as_binding(target):
    return binds_thinking(Author(target.dialect, "", target.model))


def is_thought(item):
    return isinstance(item, dict) and (item.get("type") == "thinking" or "reasoningContent" in item)


def without_thinking(value):
    if isinstance(value, list):
        return [without_thinking(item) for item in value if not is_thought(item)]
    if isinstance(value, dict):
        return {key: without_thinking(item) for key, item in value.items() if not key.startswith("reasoning")}
    return value


@pytest.mark.parametrize("seed", SEEDS)
def test_once_the_provider_recovers_a_conversation_is_sent_as_if_nothing_had_been_refused(seed, tmp_path):
    """A second proxy gets the same requests and the same replies, and never a refusal."""
    rng = random.Random(seed)
    provider, settings = Provider(random_model(rng), seed=seed), random_settings(rng) | {"recall": False}
    wire, untroubled = Wire(provider, tmp_path, **settings), Wire(None, **settings)
    everyone, share_refused = list(TARGETS.values()), rng.choice([0.3, 0.5, 0.7])
    cast = [everyone[seed % len(everyone)], rng.choice(everyone)]
    under_guess = set()  # the signatures that answered another view than the untroubled one

    def troubled(*request):
        if rng.random() < share_refused:
            return Answer(rng.choice([400, 422]), {}, [json.dumps({"error": {"message": HICCUP}}).encode()])
        return provider.handle(*request)

    def send(_method, url, headers, body):
        response = wire.exchange(url, headers, body, troubled)
        if response.status_code == 200:
            answer = Answer(200, dict(response.headers), [response.raw_content])
            untroubled.exchange(url, headers, body, lambda *_: answer)
        return response.status_code, dict(response.headers), response.raw_content

    def is_as_untroubled(target):
        if not (is_listed_as_binding(target) or target.dialect in ("anthropic", "converse")):
            return wire.flows[-1].request.content == untroubled.flows[-1].request.content
        due, sent = (seals(each.flows[-1].request.content) for each in (untroubled, wire))
        has_its_thinking = set(due) - under_guess <= set(sent)
        return has_its_thinking and without_thinking(wire.sent) == without_thinking(untroubled.sent)

    def step(target, number):
        take_user_turn(rng, agent, number)
        before = seals(agent.request(target)[2])
        if agent.step(target).ok and wire.rows("SELECT under_guess FROM turns ORDER BY id DESC LIMIT 1") == [(1,)]:
            under_guess.update(set(seals(agent.request(target)[2])) - set(before))

    agent = Agent(send, Habits.random(rng), run_tool=random_tool(rng), tools=TOOLS, session_id=f"s{seed}")
    for number in range(14):
        chance = rng.random()
        if chance < 0.1:
            wire.restart()
        elif chance < 0.15:
            agent = agent.fork(f"s{seed}-{number}")
        elif chance < 0.45:
            cast.reverse()
        step(cast[0], number)

    share_refused = 0
    provider.ledger.clear()
    for target in cast:
        for number in range(8):  # no more than that lie between two tests of so young a guess
            step(target, number)
        assert is_as_untroubled(target)
        # The double binds every signature in Claude's dialects. For another model wireprune learns that from one error.
        assert len(provider.refusals) <= (not is_listed_as_binding(target))
        provider.ledger.clear()
    wire.close()
