"""Which requests are model requests, and what each destination insists on. A new provider is a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from wireprune.decisions import ReasoningField


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    hosts: str = ""  # a regular expression
    reasoning_field: ReasoningField = "if_empty"
    strict_order: bool = False
    backend: str = ""  # providers that share one can read each other's compaction items


PROVIDERS = (
    Provider("anthropic", r"api\.anthropic\.com", backend="claude"),
    Provider("anthropic-aws", r"aws-external-anthropic\.[\w-]+\.api\.aws", backend="claude"),
    Provider("anthropic-google", r"claude\.googleapis\.com", backend="claude"),
    Provider("openai", r"(\w+\.)?api\.openai\.com", "absent", backend="openai"),
    Provider("chatgpt", r"chatgpt\.com", "absent", backend="openai"),
    Provider("gemini", r"generativelanguage\.googleapis\.com", "absent", backend="gemini"),
    Provider("code-assist", r"(daily-)?cloudcode-pa\.(sandbox\.)?googleapis\.com"),
    Provider("vertex", r"([\w-]+-)?aiplatform\.(mtls\.|\w+\.rep\.)?googleapis\.com"),
    Provider("azure", r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com"),
    Provider("bedrock", r"bedrock-runtime(-fips)?\.[\w-]+\.amazonaws\.com|bedrock-mantle\.[\w-]+\.api\.aws"),
    Provider("openrouter", r"openrouter\.ai", backend="openrouter"),
    Provider("copilot", r"([\w-]+\.)+githubcopilot\.com", backend="copilot"),
    Provider("xai", r"api\.x\.ai", backend="xai"),
    Provider("ollama", r"ollama\.com", backend="ollama"),
    # With tools, every assistant message needs reasoning_content; reports differ on whether "" will do.
    Provider("deepseek", r"api\.deepseek\.com", "filler", backend="deepseek"),
    # With thinking on, every assistant message needs the field, and "" will do (MoonshotAI/kimi-cli#2498).
    Provider("moonshot", r"api\.moonshot\.(ai|cn)", "empty", backend="moonshot"),
    Provider("kimi", r"api\.kimi\.com", "empty", backend="moonshot"),
    # Both refuse the field even when it is empty (QwenLM/qwen-code#3304).
    Provider("groq", r"api\.groq\.com", "absent", backend="groq"),
    # Only a tool or assistant message may follow a tool message (zed-industries/zed#37021).
    Provider("mistral", r"(api|codestral)\.mistral\.ai", "absent", strict_order=True, backend="mistral"),
    # For local servers whose chat template demands alternation (vllm-project/vllm#6862).
    Provider("strict", strict_order=True),
)
BY_NAME = {provider.name: provider for provider in PROVIDERS}

# A host that serves many vendors passes on the rules of the model behind it: dialect, model, whose rules.
MODEL_RULES = (
    ("chat", re.compile("deepseek", re.I), "deepseek"),
    ("chat", re.compile("kimi", re.I), "moonshot"),
    ("chat", re.compile("stral|mixtral|gemma", re.I), "strict"),
    # These refuse a message that mixes a toolResult with other blocks (BerriAI/litellm#6053).
    ("converse", re.compile(r"llama|mistral|claude-(v2|instant|3-[a-z])", re.I), "strict"),
)


@dataclass(frozen=True, slots=True)
class Endpoint:
    dialect: str
    path: str  # a regular expression for the end of the path; the model is in the body unless it names one
    counts_tokens: bool = False
    compacts: bool = False
    only_with: str = ""  # a field without which the body is in some other dialect


_GOOGLE_MODEL = r"(/(models|tunedModels|endpoints)/(?P<model>[^/:]+)|/v1internal)"
ENDPOINTS = (
    Endpoint("anthropic", r"(?<!/threads)/v1/messages|^/messages|/anthropic/messages"),
    Endpoint("anthropic", r"/messages/count_tokens|/anthropic/models/count-tokens:rawPredict", counts_tokens=True),
    Endpoint("anthropic", r"/publishers/anthropic/models/(?P<model>[^/:]+):(rawP|streamRawP)redict"),
    Endpoint("anthropic", r"/model/(?P<model>.+)/invoke(-with-response-stream)?", only_with="anthropic_version"),
    Endpoint("chat", r"(/deployments/(?P<model>[^/]+))?/chat/completions"),
    Endpoint("responses", r"/responses"),
    Endpoint("responses", r"/responses/compact", compacts=True),
    Endpoint("responses", r"/responses/input_tokens", counts_tokens=True),
    Endpoint("gemini", _GOOGLE_MODEL + r":(g|streamG)enerateContent"),
    Endpoint("gemini", _GOOGLE_MODEL + r":countTokens", counts_tokens=True),
    Endpoint("converse", r"/model/(?P<model>.+)/converse(-stream)?"),
    Endpoint("converse", r"/model/(?P<model>.+)/count-tokens", counts_tokens=True),
    Endpoint("ollama", r"/api/chat"),
)
_PATHS = [(re.compile(f"(?:{endpoint.path})/?$"), endpoint) for endpoint in ENDPOINTS]
_HOSTS = [(re.compile(provider.hosts), provider) for provider in PROVIDERS if provider.hosts]
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, slots=True)
class Route:
    provider: Provider
    endpoint: Endpoint
    model: str  # empty where the body names it

    def rules_for(self, model: str) -> Provider:
        if self.provider.reasoning_field == "if_empty" and not self.provider.strict_order:
            for dialect, pattern, name in MODEL_RULES:
                if dialect == self.endpoint.dialect and pattern.search(model):
                    return BY_NAME[name]
        return self.provider


@dataclass(frozen=True, slots=True)
class ExtraHost:
    host: str
    port: int | None
    rules: Provider | None


def parse_host(entry: str) -> ExtraHost:
    """HOST[:PORT][=PROVIDER]. A pasted base URL does as well."""
    address, _, name = entry.strip().partition("=")
    url = urlsplit(address if "://" in address else f"//{address}")
    if not url.hostname or not re.fullmatch(r"[\w.:-]+", url.hostname):
        raise ValueError(f"{entry!r} is not HOST[:PORT][=PROVIDER]")
    if name and name not in BY_NAME:
        raise ValueError(f"{name!r} is not one of {', '.join(BY_NAME)}")
    return ExtraHost(url.hostname, url.port, BY_NAME.get(name))


def known_provider(host: str) -> Provider | None:
    return next((provider for pattern, provider in _HOSTS if pattern.fullmatch(host)), None)


def _canonical(host: str) -> str:
    return "localhost" if host in LOOPBACK else host


class Router:
    def __init__(self, extra_hosts: Sequence[str]) -> None:
        self._extras = [parse_host(entry) for entry in extra_hosts]

    def route(self, host: str, port: int, path: str, *, any_host: bool = False) -> Route | None:
        if provider := self._provider(_canonical(host.lower().rstrip(".")), port, any_host):
            path = unquote(path.partition("?")[0])
            for pattern, endpoint in _PATHS:
                if match := pattern.search(path):
                    return Route(provider, endpoint, match.groupdict().get("model") or "")
        return None

    def host_patterns(self) -> list[str]:
        """Regular expressions for the HOST:PORT of each connection that is worth decrypting."""
        patterns = [rf"^({provider.hosts})\.?:\d+$" for _, provider in _HOSTS]
        for extra in self._extras:
            names = LOOPBACK if extra.host in LOOPBACK else (extra.host,)
            patterns.append(rf"^({'|'.join(map(re.escape, names))}):{extra.port or r'\d+'}$")
        return patterns

    def _provider(self, host: str, port: int, any_host: bool) -> Provider | None:
        # The port is no part of a provider's name: a local server that moves still wrote its own turns.
        extra = next((e for e in self._extras if _canonical(e.host) == host and e.port in (None, port)), None)
        if extra and extra.rules:
            return replace(extra.rules, name=host, backend="")
        return known_provider(host) or (Provider(host) if extra or any_host else None)
