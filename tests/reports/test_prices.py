from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from wireprune.catalog.providers import PROVIDERS
from wireprune.model.history import Author
from wireprune.model.requests import Counts, LoggedRequest, PrefixMove, Usage
from wireprune.reports import phrases
from wireprune.reports.summary import Summary
from wireprune.settings import prices
from wireprune.support.errors import UserError
from wireprune.wire.tokens import tokens_removed

NOON = datetime(2026, 10, 1, 12, tzinfo=UTC)
MODEL = Author("anthropic", "gateway.test", "m")
PER_TOKEN = prices.Prices({"m": prices.Rates(10e6, 50e6, 1e6, 12e6, 20e6)})


def cost(provider, model, price_list=None, when=NOON):
    return (price_list or prices.Prices()).cost(Author("chat", provider, model), Usage(10**5), when.timestamp())


@pytest.mark.parametrize(("provider", "listed_as"), [(p.name, p.listed_as) for p in PROVIDERS.values() if p.listed_as])
def test_every_listed_model_costs_what_the_library_calculates(provider, listed_as):
    compared = 0
    for model in get_snapshot().find_provider(None, listed_as, None).models:
        name = getattr(model.match, "equals", model.id)  # at Fireworks, a name is longer than its id
        for scale, when in ((1, NOON), (100, NOON.replace(year=2025, hour=20))):
            usage = Usage(*(scale * count for count in (1000, 3000, 700, 50, 200)))
            ours = prices.Prices().cost(Author("chat", provider, name), usage, when.timestamp())
            if ours is not None:
                same = genai_prices.Usage(
                    input_tokens=usage.prompt,
                    cache_read_tokens=usage.cache_read,
                    cache_write_tokens=usage.cache_write,
                    cache_write_1h_tokens=usage.cache_write_1h,
                    output_tokens=usage.output,
                )
                theirs = genai_prices.calc_price(same, name, provider_id=listed_as, genai_request_timestamp=when)
                assert ours == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared


def test_a_request_is_priced_as_on_its_day():
    assert cost("openai", "o3", when=NOON.replace(year=2025, month=5)) == 5 * cost("openai", "o3")


@pytest.mark.parametrize("provider", ["chatgpt", "copilot", "code-assist", "kimi", "localhost", "gateway.test"])
def test_subscriptions_and_gateways_have_no_list_price(provider):
    assert cost("openai", "gpt-5")
    assert cost(provider, "gpt-5") is None


def test_an_unknown_model_has_no_price():
    assert cost("openai", "never-heard-of-it") is None


def test_the_first_matching_override_wins(tmp_path):
    text = '{"localhost *": {"input": 0, "output": 0}, "GPT-*": {"input": " 20 ", "output": "1.0"}}'
    (path := tmp_path / "prices.json").write_text(text, encoding="utf-16")
    own = prices.load(path)

    assert [cost(provider, "gpt-5", own) for provider in ("localhost", "chatgpt", "openai")] == [0, 2, 2]
    assert cost("openai", "o3", own) == cost("openai", "o3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "can't read the prices file"),
        ("{", "not valid JSON"),
        ("[]", "object"),
        ('{"m": 3}', "'m': it must be an object"),
        ('{"m": {"input": 1}}', "'m': 'output': it is missing"),
        ('{"m": {"input": "1,5", "output": 1}}', "'input': it must be a plain number"),
        ('{"m": {"input": true, "output": 1}}', "'input': it can't be true"),
        ('{"m": {"input": null, "output": 1}}', "'input': it must be a plain number"),
        ('{"m": {"input": -1, "output": 1}}', "'input'"),
        ('{"m": {"input": NaN, "output": 1}}', "'input'"),
        ('{"m": {"input": 1, "output": 1, "cached": 1}}', "'cached'"),
        ('{"m": {"input": 1, "input": 2, "output": 1}}', "set twice"),
    ],
)
def test_a_wrong_prices_file_names_the_cause(tmp_path, text, message):
    if text:
        (tmp_path / "prices.json").write_text(text)
    with pytest.raises(UserError, match=message):
        prices.load(tmp_path / "prices.json")


def logged(usage, removed, move=None):
    sent = 4 * usage.prompt
    return LoggedRequest(0, MODEL, 200, False, sent + 4 * removed, sent, Counts(int(bool(removed))), move, usage)


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        pytest.param([logged(Usage(500), 100), logged(Usage(50, 500), 100)], [1000, 100], id="new, then cached"),
        pytest.param([logged(Usage(500), 100), logged(Usage(550), 100)], [1000, 1000], id="no cache"),
        pytest.param([logged(Usage(500), 100), logged(Usage(50, 500), 130)], [1000, 400], id="more removed"),
        pytest.param([logged(Usage(5, 200, 300), 100)], [1200], id="cache write"),
        pytest.param([logged(Usage(5, 0, 500, 0, 500), 100)], [2000], id="one-hour write"),
        pytest.param([logged(Usage(500), -10), logged(Usage(50, 500), -10)], [-100, -10], id="longer"),
        pytest.param(
            [logged(Usage(500), 100), logged(Usage(20), 0), logged(Usage(50, 500), 100)], [1000, 0, 100], id="a title"
        ),
        pytest.param(
            [logged(Usage(0, 0, 500), 100), logged(Usage(0, 0, 600), 100, PrefixMove("wireprune", 1))],
            [1200, 600 + 1200 - 7200],
            id="wireprune caused a miss",
        ),
    ],
)
def test_a_saved_token_is_priced_at_the_rate_it_would_have_cost(requests, expected):
    (conversation,) = Summary([("c", requests)], PER_TOKEN).conversations
    assert [line.saving for line in conversation.lines] == pytest.approx(expected)


def test_tokens_removed_follow_the_requests_own_ratio_where_it_is_plausible():
    def removed(prompt):
        return tokens_removed(LoggedRequest(0, MODEL, 200, False, 4200, 3000, Counts(1), None, Usage(prompt)))

    assert (removed(1000), removed(90_000), removed(0)) == (400, 300, 300)


def test_a_loss_is_written_as_one():
    assert [phrases.dollars(amount) for amount in (-0.0123, 1234.5, None)] == ["-$0.0123", "$1,234.50", "no price"]
