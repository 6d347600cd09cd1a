import re

import pytest

from wireprune.catalog.routes import RouteTable


@pytest.mark.parametrize(
    ("url", "provider", "dialect", "model"),
    [
        ("api.anthropic.com/v1/messages?beta=true", "anthropic", "anthropic", ""),
        ("API.OpenAI.com./v1/responses", "openai", "responses", ""),
        ("chatgpt.com/backend-api/codex/responses", "chatgpt", "responses", ""),
        ("generativelanguage.googleapis.com/v1alpha/models/g-3:generateContent?key=k", "gemini", "gemini", "g-3"),
        ("openrouter.ai/api/v1/chat/completions", "openrouter", "chat", ""),
        ("api.deepseek.com/anthropic/v1/messages", "deepseek", "anthropic", ""),
        ("api.mistral.ai/v1/chat/completions", "mistral", "chat", ""),
        ("api.groq.com/openai/v1/chat/completions", "groq", "chat", ""),
        ("api.x.ai/v1/responses", "xai", "responses", ""),
        ("api.moonshot.cn/v1/chat/completions", "moonshot", "chat", ""),
        ("api.individual.githubcopilot.com/chat/completions", "copilot", "chat", ""),
        ("mine.openai.azure.com/openai/deployments/big/chat/completions?api-version=1", "azure", "chat", "big"),
        (
            "us-east5-aiplatform.googleapis.com/v1/p/publishers/anthropic/models/c@1:rawPredict",
            "vertex",
            "anthropic",
            "c@1",
        ),
        ("cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse", "code-assist", "gemini", ""),
        ("bedrock-runtime.eu-west-1.amazonaws.com/model/arn%3Aa%2Fb/converse-stream", "bedrock", "converse", "arn:a/b"),
        ("aiplatform.googleapis.com/v1beta1/projects/p/locations/l/interactions", "vertex", "interactions", ""),
        ("gateway.test/llm/api/chat", "gateway.test", "ollama", ""),
    ],
)
def test_model_requests(url, provider, dialect, model):
    host, slash, path = url.partition("/")
    router = RouteTable(["https://gateway.test/llm"])
    route = router.route(host, 443, slash + path)

    assert (route.provider.name, route.endpoint.dialect, route.model) == (provider, dialect, model)
    assert any(re.search(pattern, f"{host}:443", re.IGNORECASE) for pattern in router.host_patterns())


@pytest.mark.parametrize(
    "url",
    [
        "api.anthropic.com/v1/messages/batches",
        "api.anthropic.com.example.test/v1/messages",
        "api.openai.com/v1/threads/t/messages",
        "api.openai.com/v1/responses/resp_1/cancel",
        "generativelanguage.googleapis.com/v1beta/interactions/v1_a/cancel",
        "gateway.test/v1/messages",
    ],
)
def test_other_requests(url):
    host, slash, path = url.partition("/")

    assert RouteTable(["gateway.test:4000"]).route(host, 443, slash + path) is None


def test_a_gateway_can_take_a_providers_rules():
    route = RouteTable(["localhost:8000=mistral"]).route("127.0.0.1", 8000, "/v1/chat/completions")

    assert (route.provider.name, route.provider.strict_order) == ("localhost", True)


@pytest.mark.parametrize(
    "url",
    [
        "opencode.ai/zen/v1/models/gemini-3:streamGenerateContent",
        "api.z.ai/api/anthropic/v1/messages",
        "open.bigmodel.cn/api/coding/paas/v4/chat/completions",
        "gateway.ai.cloudflare.com/v1/account/gateway/openai/responses",
        "token-plan.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1/chat/completions",
        "token-plan-ams.xiaomimimo.com/v1/chat/completions",
        "cloud.gitlab.com/ai/v1/proxy/anthropic/v1/messages",
        "copilot-api.acme.ghe.com/chat/completions",
        "bedrock-runtime.us-east-1.api.aws/model/m/converse",
    ],
)
def test_a_host_that_once_needed_naming_is_known_and_keeps_its_own_name(url):
    host, slash, path = url.partition("/")

    assert RouteTable([]).route(host, 443, slash + path).provider.name == host
    assert any(re.search(pattern, f"{host}:443") for pattern in RouteTable([]).host_patterns())


@pytest.mark.parametrize("host", ["api.cloudflare.com", "acme.ghe.com", "gitlab.com", "bucket.oss.aliyuncs.com"])
def test_a_host_with_other_business_is_not_decrypted(host):
    assert not any(re.search(pattern, f"{host}:443") for pattern in RouteTable([]).host_patterns())
