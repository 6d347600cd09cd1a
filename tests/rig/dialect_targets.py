"""A shift target in each dialect that translates, on a host that no agent asks for, and with a key of its own."""

import re
from itertools import permutations

from tests.simulated import Target

ELSEWHERE = {
    "anthropic": Target("anthropic", "claude.example.test", "claude-sonnet-5-5"),
    "chat": Target("chat", "api.deepseek.com", "deepseek-v4-pro"),
    "responses": Target("responses", "spare.openai.azure.com", "gpt-5.4"),
    "gemini": Target("gemini", "gemini.example.test", "gemini-3.8-flash"),
}
PAIRS = list(permutations(ELSEWHERE, 2))
KEY_VARIABLE, KEY = "SPARE_KEY", "sk-dummy-key-for-the-spare-host"
_BASE_PATHS = {"anthropic": "", "chat": "/v1", "responses": "/openai/v1", "gemini": ""}


def setting_for(target):
    """Its entry in `shift.targets`."""
    url = f"https://{target.host}{_BASE_PATHS[target.dialect]}"
    return {"model": target.model, "dialect": target.dialect, "url": url, "key_env": KEY_VARIABLE}


def turns_with_reasoning(entry):
    """How many turns of a request hold a scripted thought. On Gemini that is a signature, which the double checks."""
    mark = rb'"thoughtSignature":"(?!skip_)[^"]+' if entry.dialect == "gemini" else rb"Weighing tok\w+"
    return len(set(re.findall(mark, entry.raw)))
