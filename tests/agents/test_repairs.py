"""A conversation begins without wireprune, is refused, and goes on under `wireprune run`."""

import pytest

from tests.agents.agents import (
    BEDROCK,
    CLAUDE,
    CLAUDE_CODE,
    CODEX,
    CODEX_OVER_HTTP,
    GEMINI,
    GEMINI_CLI,
    GPT,
    OH_MY_PI,
    OPENCODE,
    PI,
)
from tests.agents.conversation import is_whole, text_of
from tests.double import Failure


def begin_on_another_backend(conversation, model):
    """As when a gateway switches behind one model name: no signature so far can be read any more."""
    begun = conversation.ask_without_wireprune(model)
    assert begun.answered, begun.output
    conversation.provider.account = "second-account"
    return begun


def assert_stuck(leg):
    assert set(leg.statuses) == {400}
    assert not leg.answered


def assert_narrated(request, begun):
    assert request.calls == []
    assert text_of(request).count("[end of result]") == 1
    assert is_whole(begun.listings[0], text_of(request))


def assert_repaired_for_good(conversation, model, begun, refusals=1):
    repaired = conversation.ask(model)
    assert repaired.answered, repaired.output
    assert repaired.statuses == [400] * refusals + [200, 200]
    assert "1 repaired" in repaired.output
    assert_narrated(repaired.requests[refusals], begun)

    later = conversation.ask(model)
    assert later.answered, later.output
    assert later.statuses == [200, 200]
    assert later.requests[0].calls == repaired.requests[-1].calls != []


@pytest.mark.parametrize(
    ("agent", "model"), [(CODEX_OVER_HTTP, CODEX.models[0]), (PI, CLAUDE), (PI, GPT), (OPENCODE, GPT)]
)
def test_a_stuck_conversation_goes_on(conversation, model):
    begun = begin_on_another_backend(conversation, model)
    assert_stuck(conversation.ask_without_wireprune(model))
    assert_repaired_for_good(conversation, model, begun)


@pytest.mark.parametrize(("agent", "model"), [(PI, GEMINI), (PI, BEDROCK)])
def test_a_first_refusal_is_repaired_where_roles_must_alternate(conversation, model):
    """After a failed prompt pi would send two user turns in a row, which the double refuses here (G11, B7)."""
    begun = begin_on_another_backend(conversation, model)
    assert_repaired_for_good(conversation, model, begun)


@pytest.mark.parametrize("agent", [CLAUDE_CODE, OH_MY_PI])
def test_an_agent_with_a_repair_of_its_own_never_needs_it(conversation, agent):
    """Left alone, these two drop their thinking and ask again, so the old call would still be there."""
    begun = begin_on_another_backend(conversation, agent.models[0])
    assert_repaired_for_good(conversation, agent.models[0], begun)


@pytest.mark.parametrize("agent", [GEMINI_CLI])
def test_gemini_cli_goes_on(conversation, agent):
    """It resumes with a placeholder for each signature, which the double accepts. So this refusal is scripted."""
    a, b = agent.models
    begun = conversation.ask_without_wireprune(a)

    def refuse_the_old_turn(seen):
        is_there = any(begun.listings[0].middle in result for result in seen.results)
        return Failure(400, "Corrupted thought signature.", {}) if is_there else conversation.model(seen)

    conversation.provider.script = refuse_the_old_turn
    assert_stuck(conversation.ask_without_wireprune(b))
    assert_repaired_for_good(conversation, b, begun)


@pytest.mark.parametrize("agent", [CODEX])
def test_on_a_websocket_the_repair_costs_no_prompt(conversation, agent):
    model = agent.models[0]
    begun = begin_on_another_backend(conversation, model)
    assert_stuck(conversation.ask_without_wireprune(model))

    assert_repaired_for_good(conversation, model, begun, refusals=2)  # A delta on a warm-up, and then all of it.
    assert all(request.over_websocket for request in conversation.provider.ledger)


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX, PI])
def test_an_unknown_refusal_in_the_middle_of_a_loop_is_got_past(conversation, agent):
    a, b, *_ = agent.models
    conversation.ask(a)
    conversation.provider.add_rule(
        lambda exchange: "[result of" in str(exchange.body) and any(block.kind == "call" for block in exchange.blocks),
        "This is not to our taste.",
    )

    leg = conversation.ask(b)

    assert leg.answered, leg.output
    assert leg.statuses[:3] == [200, 400, 400]
    assert "1 repaired" in leg.output


@pytest.mark.parametrize("agent", [CODEX])
def test_on_a_websocket_adopt_spares_the_refusal(conversation, agent):
    begun = begin_on_another_backend(conversation, agent.models[0])

    adopted = conversation.ask(agent.models[0], options=["--adopt"])

    assert adopted.answered, adopted.output
    assert adopted.statuses == [200, 200]
    assert_narrated(adopted.requests[0], begun)
