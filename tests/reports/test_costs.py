"""What `stats` makes of a provider's usage figures, with a price and without."""

import json

import pytest

from tests.reports.samples import CLAUDE, converse, new_agent
from tests.simulated import Target

RATES = {"input": 10, "output": 50, "cache_read": 1, "cache_write": 12, "cache_write_1h": 20}
PER_TOKEN = {name: rate * 1000 for name, rate in RATES.items()}  # so a cost in thousandths reads as tokens times RATES
PROMPT = {"model": "main", "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]}
MESSAGES = "https://api.anthropic.com/v1/messages"
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/main/converse"
CHAT = "https://gateway.test/v1/chat/completions"
UNLISTED = Target("anthropic", "api.anthropic.com", "unlisted-1[1m]")
ALSO_UNLISTED = Target("responses", "api.openai.com", "unlisted 2")

COMPACTION = {"type": "compaction", "input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 7}
COMPACTION |= {"cache_creation_input_tokens": 3, "cache_creation": {"ephemeral_1h_input_tokens": 1}}
ANSWER = {"input_tokens": 5, "output_tokens": 1}
ADVICE = {"type": "advisor_message", "model": "advisor", "input_tokens": 4, "output_tokens": 2}


def message(*iterations):
    usage = ANSWER | {"iterations": [*iterations, {"type": "message", **ANSWER}]}
    return {"content": [{"type": "text", "text": "Hi."}], "usage": usage}


def streamed(reply):
    events = (
        {"type": "message_start", "message": {"content": reply["content"], "usage": {"input_tokens": 5}}},
        {"type": "message_delta", "usage": reply["usage"]},
    )
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def conversed(details):
    usage = {"inputTokens": 1, "cacheWriteInputTokens": 10, "cacheDetails": details}
    return {"output": {"message": {"content": [{"text": "Hi."}]}}, "stopReason": "end_turn", "usage": usage}


def through_litellm():
    details = {"cache_creation_tokens": 10, "cache_creation_token_details": {"ephemeral_1h_input_tokens": 4}}
    choice = {"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "prompt_tokens_details": details}}


@pytest.fixture
def stats(command, wire):
    return lambda *arguments: command("stats", "--state", wire.state, *arguments)


@pytest.fixture
def totals(stats, tmp_path):
    def at(prices):
        (path := tmp_path / "prices.json").write_text(json.dumps(prices))
        return json.loads(stats("--json", "--prices", path).out)["totals"]

    return at


@pytest.mark.parametrize(
    ("url", "reply", "expected"),
    [
        pytest.param(MESSAGES, message(), 100, id="iterations that the top level holds"),
        pytest.param(MESSAGES, message(COMPACTION), 100 + 1551, id="a compaction"),
        pytest.param(MESSAGES, streamed(message(COMPACTION, COMPACTION)), 100 + 2 * 1551, id="two, streamed"),
        pytest.param(MESSAGES, message(ADVICE), 100 + 600, id="an advisor, at its own price"),
        pytest.param(MESSAGES, message(None, 3, {"type": []}), 100, id="odd iterations"),
        pytest.param(
            CONVERSE, conversed([{"ttl": "1h", "inputTokens": 4}, {"ttl": "5m", "inputTokens": 6}]), 162, id="Converse"
        ),
        pytest.param(CONVERSE, conversed("odd"), 130, id="odd details"),
        pytest.param(CHAT, through_litellm(), 162, id="LiteLLM"),
    ],
)
def test_all_that_is_billed_is_priced(url, reply, expected, wire, totals):
    wire.teach(url, PROMPT, reply)

    prices = {"main": PER_TOKEN, "advisor": {"input": 100_000, "output": 100_000}}
    assert totals(prices)["estimated"]["cost_usd"] == pytest.approx(expected / 1000)


def test_side_work_is_reported_and_an_advisor_needs_a_price(wire, totals, stats):
    wire.teach(MESSAGES, PROMPT, message(COMPACTION, ADVICE))

    figures = totals({"main": PER_TOKEN})
    assert figures["reported"] == {"input": 109, "cache_read": 7, "cache_write": 3, "output": 13}
    assert (figures["estimated"]["cost_usd"], figures["left_out"]["without_price"]) == (None, 1)
    assert '"advisor": {"input": null' in stats().out


def test_with_no_price_there_are_tokens_and_an_entry_to_fill_in(wire, stats, totals, tmp_path):
    converse(new_agent(wire.send), UNLISTED, UNLISTED, ALSO_UNLISTED)
    out = stats("--html", tmp_path / "page.html").out
    page, entry = (tmp_path / "page.html").read_text(), out[out.index("{") : out.rindex("}") + 1]

    assert out.splitlines()[0].endswith("k tokens removed")
    assert "$" not in out + page
    assert page.index("tokens removed, estimated") < page.index("requests</span>")
    assert "unlisted-1[[]1m]" in page.partition("<pre>")[2]
    filled = totals(json.loads(entry.replace("null", "2")))
    assert filled["left_out"]["without_price"] == 0
    assert filled["estimated"]["saving_usd"] > 0


def test_a_priced_title_gives_the_work_no_dollar_figure(wire, stats, totals):
    converse(new_agent(wire.send), UNLISTED, UNLISTED, ALSO_UNLISTED)
    wire.post(MESSAGES, PROMPT | {"model": CLAUDE.model, "max_tokens": 9}, {"x-session-id": "billing-1"})

    (line,) = (line for line in stats().out.splitlines() if "$" in line)
    assert line.startswith(CLAUDE.model)
    assert line.endswith(" -")
    assert totals({})["estimated"]["saving_usd"] is None
