"""Never worse than without it, whatever the provider says."""

import json
import os
import random
from itertools import pairwise

import pytest

from tests.cases.handoff import ANTHROPIC, PROMPT, RESPONSES, claude, claude_turn, gpt, responses_turn
from tests.double import Provider, Say
from tests.double.exchange import Answer
from tests.rig import Wire
from tests.rig.cast import CHAT, EARLIER, GPT, OPUS, given, in_every_dialect, long_output, text_on
from tests.rig.chance import TOOLS, random_model, random_settings, random_tool, take_user_turn
from tests.simulated import TARGETS, Agent, Habits, Result
from wireprune import cli

SEEDS = range(int(os.environ.get("WIREPRUNE_SEEDS", 40)))
WORDS = ("payload", "could", "not", "be", "accepted", "field", "sorry", "unprocessable", "upstream", "see", "docs")
CALL = {"type": "function_call", "call_id": "call_Zq81LmA0pWx7Kd3Rt6Yb", "name": "run", "arguments": "{}"}
LEARNT = ("turns", "keys", "decisions", "guesses", "guessed_decisions", "traces", "unreadable", "epoch")


def holds(words):
    return lambda exchange: words in json.dumps(exchange.body)


def has(kind):
    return lambda exchange: any(block.kind == kind for block in exchange.blocks)


def user_text_follows_a_result(exchange):
    kinds = [(block.role, block.kind) for block in exchange.blocks]
    return any(a[1] == "result" and b == ("user", "text") for a, b in pairwise(kinds))


def calls_are_fewer_than(count):
    return lambda exchange: 0 < sum(block.kind == "call" for block in exchange.blocks) < count


RULES = [
    *map(
        holds, ("[result of", "[elided", "For context", "(continuing)", "(not available)", "skip_thought", "Weighing")
    ),
    *map(has, ("reasoning", "call")),
    *(user_text_follows_a_result, calls_are_fewer_than(4), lambda exchange: len(exchange.blocks) % 5 == 0),
]


def learnt(wire):
    return [wire.rows(f"SELECT * FROM {table}") for table in LEARNT]


def statuses(provider):
    return [entry.status for entry in provider.ledger]


def switched(wire, provider, author=EARLIER):
    agent = Agent(wire.send, run_tool=long_output)
    agent.run(author, "Start.")
    agent.prompt("Go on.")
    provider.ledger.clear()
    return agent


@pytest.mark.parametrize("seed", SEEDS)
def test_what_the_provider_would_take_from_the_agent_is_answered(seed, tmp_path):
    rng = random.Random(seed)
    provider = Provider(random_model(rng), seed=seed)
    wire, everyone = Wire(provider, tmp_path, **random_settings(rng)), list(TARGETS.values())
    cast = [everyone[seed % len(everyone)], rng.choice(everyone)]
    agent = Agent(wire.send, Habits.random(rng), run_tool=random_tool(rng), tools=TOOLS, session_id=f"s{seed}")
    for number in range(16):
        if rng.random() < 0.3:
            provider.extra_rules.clear()
            for rule in rng.sample(RULES, rng.randint(1, 3)):
                provider.add_rule(rule, " ".join(rng.choices(WORDS, k=6)), status=rng.choice([400, 400, 404, 422]))
        if rng.random() < 0.35:
            cast.reverse()
        take_user_turn(rng, agent, number)
        refusal, before, asked = provider.would_refuse(*agent.request(cast[0])), learnt(wire), len(provider.ledger)
        outcome = agent.step(cast[0])
        tries = provider.ledger[asked:]

        assert outcome.ok or refusal
        assert len({entry.raw for entry in tries}) <= 8
        assert len({entry.raw for entry in tries[1:]}) == len(tries[1:])
        if not outcome.ok:
            assert (learnt(wire), outcome.status) == (before, tries[0].status)
            assert tries[0].refusal.message in json.dumps(json.loads(outcome.body)).replace('\\"', '"')
            agent.prompt(f"Try again {number}.") if agent.awaits_prompt else provider.extra_rules.clear()
        elif len(tries) > 1:  # The same request now gets the view that worked, after a test if that was a guess.
            was_guess = wire.rows("SELECT under_guess FROM turns ORDER BY id DESC LIMIT 1") == [(1,)]
            agent.rewind()
            assert agent.step(cast[0]).ok
            assert len(provider.ledger) - asked - len(tries) <= 1 + was_guess
            assert provider.ledger[-1].raw == tries[-1].raw
    wire.close()


@in_every_dialect()
def test_refused_narration_gives_way_to_real_calls_for_later_turns_too(target, wire, provider, caplog):
    agent = switched(wire, provider)
    provider.add_rule(holds("[result of"), "Nope.", model=target.model)

    assert agent.run(target)[-1].ok
    assert provider.ledger[0].raw == provider.ledger[1].raw
    assert "changed the style in which it sends other models' calls" in caplog.text
    for restarts in (False, True):
        agent.run(EARLIER, "Back.")
        provider.ledger.clear()
        wire.restart() if restarts else None
        outcomes = agent.run(target, "And on.")
        assert outcomes[-1].ok
        assert len(provider.refusals) == 1  # the test of the guess, on its 4th or 8th request
        assert len(provider.ledger) == len(outcomes) + 1


def test_the_agents_whole_request_is_tried_when_an_answered_view_is_no_longer_taken(wire, provider, capsys):
    agent = switched(wire, provider, TARGETS["chat-azure"])
    agent.run(CHAT)
    agent.prompt("And on.")
    original = agent.request(CHAT)[2]
    provider.add_rule(lambda exchange: agent.history[1].calls[0].id not in json.dumps(exchange.body), "Nope.")

    assert agent.step(CHAT).ok
    assert provider.ledger[-1].raw == original
    assert cli.main(["stats", "--json", "--state", str(wire.state)]) == 0
    assert json.loads(capsys.readouterr().out)["totals"]["cures"] == 1


def test_a_passing_fault_teaches_nothing(wire, provider, caplog):
    agent = switched(wire, provider)
    provider.fail(400, "Hiccup.")

    assert agent.step(OPUS).ok
    assert statuses(provider) == [400, 200]
    assert provider.ledger[0].raw == provider.ledger[1].raw
    assert "refused" not in caplog.text


def test_when_no_view_is_answered_the_first_error_is_relayed_and_nothing_is_stored(wire, provider):
    agent = switched(wire, provider)
    provider.add_rule(lambda _: True, lambda _: f"Error number {len(provider.ledger)}.")
    before = learnt(wire)
    first = agent.step(OPUS)

    assert provider.ledger[0].refusal.message.encode() in first.body
    assert first.sent in [entry.raw for entry in provider.ledger]
    assert learnt(wire) == before


@in_every_dialect()
@pytest.mark.parametrize("kind", ["rate", "quota", "plan", "overload", "context"])
def test_a_failure_that_is_no_refusal_goes_to_the_agent_at_once(kind, target, wire, provider):
    agent = switched(wire, provider)
    provider.outage(kind)

    assert not agent.step(target).ok
    assert len(provider.ledger) == 1


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, {"message": "No."}),
        (403, {"message": "No."}),
        (500, {"message": "No."}),
        (400, {"message": "API key not valid. Please pass a valid API key."}),
        (400, {"message": "Refused.", "code": "content_filter"}),
        (400, {"message": "Your prompt was flagged as potentially violating our usage policy."}),
        (404, {"message": "The model `gpt-0` does not exist."}),
    ],
)
def test_authentication_and_policy_get_no_repair(status, error, wire, provider):
    url, body = given(switched(wire, provider), GPT)
    answer = Answer(status, {}, [json.dumps({"error": error}).encode()])

    assert wire.exchange(url, {}, json.dumps(body).encode(), lambda *_: answer).status_code == status


@pytest.mark.parametrize(
    "echo",
    [
        lambda said: {"detail": [{"loc": ["top_p"], "msg": "Too high", "input": {"messages": [said]}}]},
        lambda said: {"error": {"message": f"top_p is too high in the request that says: {said}"}},
        lambda said: {"message": f"[{{'loc': ('top_p',), 'msg': 'Too high', 'input': '{said.upper()}'}}]"},
    ],
)
def test_an_echo_of_the_request_is_not_taken_for_a_known_wording(echo, wire, provider):
    agent, said = Agent(wire.send), "Why do I get: Invalid `signature` in `thinking` block?"
    agent.run(OPUS, "Start.")
    agent.prompt(said)
    url, headers, body = agent.request(OPUS)
    wire.exchange(url, headers, body, lambda *_: Answer(422, {}, [json.dumps(echo(said)).encode()]))

    assert agent.step(OPUS).sent == provider.ledger[-1].raw


def test_an_order_refused_with_a_500_is_repaired(wire, provider):
    provider.treat("gateway.test", "llama.cpp")
    local, agent = CHAT._replace(host="gateway.test", model="local"), Agent(wire.send)
    agent.prompt("Go.")
    provider.script = lambda seen: Say(calls=[("read", {"path": seen.token()})])

    assert all(agent.step(target).ok for target in (local, CHAT, local, CHAT, local))
    assert statuses(provider).count(500) == 1


def test_another_connections_items_are_repaired_through_a_401(wire, provider):
    copilot, agent = GPT._replace(host="api.githubcopilot.com"), Agent(wire.send)
    agent.run(copilot, "Start.")
    provider.account = "another-connection"

    assert agent.run(copilot, "Go on.")[-1].ok
    assert statuses(provider).count(401) == 1


def test_item_ids_go_when_a_relay_changes_behind_one_name(wire, provider):
    provider.treat("api.openai.com", "relay")
    patch = {"type": "apply_patch_call", "call_id": "call_Nf52HsC9vEy4", "operation": {"type": "delete_file"}}
    turn = responses_turn(wire, CALL | {"id": "item_1"}, patch | {"id": "item_2"}, model="gpt-5.5")
    outputs = [{"type": f"{call['type']}_output", "call_id": call["call_id"], "output": "ok"} for call in turn]
    provider.add_rule(holds("item_"), "Invalid 'input[1].id': 'item_1'. Expected an ID that begins with 'fc'.")

    assert wire.post(RESPONSES, gpt(PROMPT, *turn, *outputs)) == 200
    assert wire.sent["input"][1:3] == [CALL, patch]


@pytest.mark.parametrize("style", ["inline", "native"])
@pytest.mark.parametrize("is_known", [True, False])
def test_an_image_is_left_out_for_a_model_that_takes_none(is_known, style, wire, provider, caplog):
    wire.configure(style=style)
    picture = {"type": "input_image", "image_url": "data:image/png;base64,cGl4ZWxz"}
    output = [{"type": "input_text", "text": "the login page"}, picture]
    history = [PROMPT, *responses_turn(wire, CALL), {"type": "function_call_output", "call_id": CALL["call_id"]}]
    history[-1]["output"] = output
    provider.add_rule(holds("input_image"), "unknown variant `input_image`" if is_known else "Nope.")

    assert wire.post(RESPONSES, gpt(*history)) == 200
    assert "the login page" in json.dumps(wire.sent)
    assert "so this model can't see them" in caplog.text
    assert (len(provider.ledger) == 2) == is_known


@pytest.mark.parametrize(("payload", "told"), [("gAAAAABpc2VhbGVk", "left out"), ("It is in a.py", "It is in a.py")])
@pytest.mark.parametrize("after_a_turn", [True, False])
def test_ciphertext_gives_way_to_a_note_for_good(after_a_turn, payload, told, wire, provider):
    message = {"type": "agent_message", "author": "/a", "recipient": "/", "content": []}
    message["content"] = [{"type": "encrypted_content", "encrypted_content": payload}]
    turn = responses_turn(wire, {"role": "assistant", "content": "Asking."}) if after_a_turn else ()

    assert wire.post(RESPONSES, gpt(PROMPT, *turn, message)) == 200
    wire.restart()
    assert wire.post(RESPONSES, gpt(PROMPT, *turn, message, PROMPT)) == 200
    assert statuses(provider) == [400, 200, 200]
    assert told in wire.sent["input"][-2]["content"][0]["text"]


def test_a_refused_delta_is_asked_for_whole(wire, provider):
    wire.post(ANTHROPIC, claude(PROMPT, thread={"type": "create"}))
    reply = json.loads(wire.flows[-1].response.content)
    own = {"role": "assistant", "content": reply["content"]}
    provider.add_rule(has("reasoning"), "Nope.")
    delta = claude(PROMPT, thread={"type": "continue", "previous_message_id": reply["id"]})

    assert wire.post(ANTHROPIC, delta) == 404
    assert b"thread_not_found" in wire.flows[-1].response.content
    assert wire.post(ANTHROPIC, claude(PROMPT, own, PROMPT, thread={"type": "create"})) == 200


def test_a_token_count_is_repaired_too_and_stores_nothing(wire, provider):
    turn = claude_turn(wire, {"type": "tool_use", "id": "toolu_01A7fK2mQ9xLp4Zr8TbW3nVd", "name": "a", "input": {}})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": turn["content"][0]["id"]}]}
    provider.add_rule(holds("[result of"), "Nope.")
    before = learnt(wire)

    assert wire.post(f"{ANTHROPIC}/count_tokens", claude(PROMPT, turn, result)) == 200
    assert learnt(wire) == before


def test_a_refusal_within_a_stream_is_repaired_in_the_same_request(wire, provider):
    agent = Agent(wire.send, run_tool=lambda *_: Result("ok"))
    agent.run(OPUS, "Start.")
    agent.prompt("Go on.")
    error = {"type": "error", "error": {"message": "Invalid `signature` in `thinking` block"}}
    refusals = [Answer(200, {"content-type": "text/event-stream"}, [b"data: %b\n\n" % json.dumps(error).encode()])]
    got = wire.exchange(*agent.request(OPUS), lambda *sent: refusals.pop() if refusals else provider.handle(*sent))

    assert b"Invalid" not in got.content
    assert "Weighing" not in text_on("assistant", wire.sent)


def test_a_view_that_makes_the_server_fail_does_not_end_the_attempts(wire, provider):
    agent = switched(wire, provider, TARGETS["chat-azure"])
    local = CHAT._replace(host="gateway.test", model="local")
    provider.add_rule(holds("(not available)"), "Crashed.", status=500)
    provider.add_rule(holds("[result of"), "Nope.")

    assert agent.step(local).ok
    assert 500 in statuses(provider)


def test_repairs_that_a_rate_limit_broke_off_are_not_applied_to_the_next_request(wire, provider):
    agent = Agent(wire.send)
    agent.run(OPUS, "Start.")
    agent.prompt("Go on.")
    url, body = given(agent, OPUS)
    for status in (400, 400, 429):
        provider.fail(status, "No.")

    assert wire.post(url, body) == 429
    assert wire.post(url, body) == 200
    assert wire.sent == body


def test_claude_loses_its_bound_thinking_when_only_the_unpruned_history_is_taken(wire, provider):
    agent = switched(wire, provider, TARGETS["gpt-chat"])
    agent.run(OPUS)
    agent.prompt("And on.")
    provider.add_rule(lambda exchange: agent.history[1].calls[0].id not in json.dumps(exchange.body), "Nope.")

    assert agent.step(OPUS).ok
    assert len(provider.ledger[-1].foreign_calls) == 2


@pytest.mark.parametrize("words", ["see the usage policy", "input too long", "the server is overloaded"])
def test_an_echo_is_not_taken_for_a_failure(words, wire, provider):
    agent = Agent(wire.send, run_tool=lambda *_: words)
    agent.run(EARLIER, "Start.")
    provider.add_rule(holds("[result of"), f"Can't take {{'content': '{words}'}}")

    assert agent.run(GPT, "Go on.")[-1].ok


def test_the_providers_words_count_though_the_user_once_said_them_too(wire, provider):
    agent = Agent(wire.send)
    agent.run(EARLIER, "What if my credit balance is too low?")
    provider.ledger.clear()
    provider.outage("quota")

    assert not agent.run(OPUS, "Go on.")[-1].ok
    assert len(provider.ledger) == 1


def test_unknown_errors_within_streams_lead_to_the_agents_own_request(wire, provider):
    url, headers, body = switched(wire, provider).request(CHAT)
    error = Answer(200, {}, [b'data: {"error": {"code": 400, "message": "Nope."}}\n\n'])
    sent = []
    wire.exchange(url, headers, body, lambda *request: sent.append(request[-1]) or error)

    assert sent[0] == sent[1] != body
    assert body in sent


def test_a_request_that_was_given_up_is_repaired_when_its_error_is_another(wire, provider):
    agent = switched(wire, provider)
    provider.add_rule(lambda _: True, "Your organization must be verified.")
    assert not agent.step(GPT).ok
    provider.extra_rules.clear()
    provider.add_rule(holds("[result of"), "Nope.")

    assert agent.step(GPT).ok


def test_a_repair_of_the_rules_leaves_the_style_to_the_settings(wire, provider):
    agent, local = switched(wire, provider), CHAT._replace(host="gateway.test", model="local")
    provider.add_rule(lambda e: not holds("(not available)")(e), "reasoning_content is missing", model="local")
    assert agent.run(local)[-1].ok
    agent.run(EARLIER, "Back.")
    wire.configure(style="native")

    assert agent.run(local, "And on.")[-1].ok
    assert len(provider.ledger[-1].foreign_calls) == 2
