"""Whose rules and formats apply: the host's, or behind a gateway those of the model's maker."""

import re
from functools import cache

LOOPBACK = {"localhost", "127.0.0.1"}
BY_HOST = {
    "deepseek": r"\bdeepseek\.com",
    "kimi": r"\b(moonshot|kimi)\.",
    "zai": r"\b(z\.ai|bigmodel\.cn)$",
    "mimo": r"\bxiaomimimo\.com",
    "groq": r"\bgroq\.com",
    "mistral": r"\bmistral\.ai",
    "openrouter": r"\bopenrouter\.ai",
    "copilot": r"\bgithubcopilot\.com|^copilot-api\.",
    "ollama": r"\bollama\.",
    "gemini": r"\bgoogleapis\.com",
    "bedrock": r"^bedrock-",
    "anthropic": r"\banthropic\.com",
}
# Gateways pass these makers' demands on.
BY_MODEL = {"deepseek": "deepseek", "kimi": "kimi", "mimo": "mimo", "zai": r"\bglm-"}


def is_openai(host):
    """Loopback counts, since that is where an agent given a base URL believes OpenAI to be."""
    return host in {"api.openai.com", "chatgpt.com", *LOOPBACK} or host.endswith(".azure.com")


@cache
def vendor_of(host, model=None):
    by_host = "openai" if is_openai(host) else _first(BY_HOST, host) or "other"
    if model and (by_host == "other" or host in LOOPBACK):
        return _first(BY_MODEL, model.lower()) or by_host
    return by_host


@cache
def model_behind(name):
    """Providers resolve a name before they read what the model has sealed. Each alias here has one snapshot."""
    return re.sub(r"^(us|eu|global)\.|[-@]20\d\d-?\d\d-?\d\d$|:(nitro|floor|latest)$", "", name)


def _first(patterns, name):
    return next((vendor for vendor, pattern in patterns.items() if re.search(pattern, name)), None)
