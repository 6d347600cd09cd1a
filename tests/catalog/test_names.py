import pytest

from wireprune.catalog.names import same_model
from wireprune.model.history import Author

ARN = "arn:aws:bedrock:us-east-1:123456789012:"
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"


def are_one(first, second):
    one, other = Author("chat", "gateway.test", first), Author("chat", "gateway.test", second)
    assert same_model(one, other) == same_model(other, one)
    return same_model(one, other)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001"),
        ("claude-haiku-4-5", "claude-haiku-4-5@20251001"),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("claude-3-5-sonnet-latest", "claude-3-5-sonnet-20241022"),
        ("claude-opus-5", "claude-opus-5@default"),
        ("gpt-5.5", "gpt-5.5-2026-04-23"),
        ("openai/gpt-4o:floor", "openai/gpt-4o-2024-08-06"),
        ("gpt-4", "gpt-4-0613"),
        ("models/gemini-2.0-flash", "gemini-2.0-flash-001"),
        ("z-ai/glm-5", "z-ai/glm-5:nitro"),
        ("z-ai/glm-5:free:nitro", "z-ai/glm-5:free"),
        ("qwen3", "qwen3:latest"),
        (f"us.{SONNET}", f"global.{SONNET}"),
        (f"us-gov.{SONNET}", "anthropic.claude-sonnet-4-5"),
        (f"bedrock/apac.{SONNET}", f"bedrock/{SONNET}"),
        (f"{ARN}inference-profile/us.{SONNET}", f"eu.{SONNET}"),
        ("arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/meta.llama4-v1:0", "us.meta.llama4-v1:0"),
    ],
)
def test_two_names_of_one_model(first, second):
    assert are_one(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20241022"),
        ("claude-3-5-sonnet-latest", "claude-3-5-sonnet-20240620"),
        ("claude-opus-4-20250514", "claude-opus-4-1"),
        ("claude-opus-5", "claude-opus-5-5"),
        ("gpt-9-2030-01-01", "gpt-9-2030-06-01"),
        ("gpt-4o", "gpt-4o-2024-05-13"),
        ("gpt-5.4", "gpt-5.4-mini-2026-03-17"),
        ("gpt-5", "gpt-5-chat-latest"),
        ("gemini-1.5-pro-001", "gemini-1.5-pro-002"),
        ("deepseek-r1", "deepseek-r1-0528"),
        ("mistral-large-latest", "mistral-large-2411"),
        ("qwen3:4b", "qwen3:8b"),
        ("qwen3", "qwen3:8b"),
        ("z-ai/glm-5", "z-ai/glm-5:free"),
        ("z-ai/glm-5", "z-ai/glm-5:thinking"),
        ("amazon.nova-pro-v1:0", "amazon.nova-pro-v2:0"),
        (f"{ARN}application-inference-profile/a1", f"{ARN}application-inference-profile/b2"),
    ],
)
def test_models_that_differ(first, second):
    assert not are_one(first, second)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("chat openrouter m", "chat openrouter.ai m", True),
        ("converse bedrock m", "converse bedrock-runtime.us-east-1.api.aws m", True),
        ("chat api.together.ai m", "chat api.together.xyz m", True),
        ("chat api.together.ai m", "chat api.fireworks.ai m", False),
        ("chat one.test m", "chat two.test m", False),
        ("chat api.z.ai m", "anthropic api.z.ai m", False),
    ],
)
def test_the_hosts_of_a_row_are_one_provider(first, second, same):
    assert same_model(Author.parse(first), Author.parse(second)) == same
