"""A first config file, from the keys and local servers that are found. It names variables, and holds no key."""

import json
import os
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2

from wireprune.catalog.presets import PRESETS, Preset
from wireprune.launch import local_servers
from wireprune.settings.shift import ShiftSettings
from wireprune.settings.targets import moved_address
from wireprune.support import jsonio
from wireprune.support.terminal import one_line

_LISTING_TIMEOUT_S = 2
_MAX_OFFERED = 3  # of one local server's models
_TEMPLATE = """\
// wireprune's settings. A saved change applies at once. Check it with: wireprune doctor --probe
{{
  "shift": {{
    // When the agent's own model fails, the conversation is sent to these, in order, as PROVIDER/MODEL.
    "fallback": [
{entries}
    ],
    // To take a key from a password manager, where the agent can't read it as it can a variable:
    // "targets": {{"deepseek/deepseek-v4-pro": {{"key_command": ["pass", "show", "deepseek"]}}}},
  }},
}}
"""


class Entry(NamedTuple):
    name: str
    remark: str
    is_used: bool = True  # or else it is only offered, in a comment


_EXAMPLES = [
    Entry("deepseek/deepseek-v4-pro", "needs a key in DEEPSEEK_API_KEY", is_used=False),
    Entry("ollama/qwen3", "needs Ollama on this machine", is_used=False),
]


def found_entries() -> list[Entry]:
    """Hosted models come before local ones. Only a local server that is running is contacted, for its models."""
    running = local_servers.running()
    return [entry for preset in PRESETS for entry in (_hosted(preset) if preset.key_env else _local(preset, running))]


def config_text(entries: list[Entry]) -> str:
    lines = (
        f"      {'' if entry.is_used else '// '}{json.dumps(entry.name)},  // {one_line(entry.remark)}"
        for entry in entries or _EXAMPLES
    )
    return _TEMPLATE.format(entries="\n".join(lines))


def _hosted(preset: Preset) -> list[Entry]:
    if not os.environ.get(preset.key_env, "").strip():
        return []
    name, host = f"{preset.name}/{preset.suggests or 'MODEL'}", urlsplit(next(iter(preset.urls.values()))).netloc
    gateway = os.environ.get(preset.gateway_env, "")
    if gateway and not f"{gateway}/".startswith(f"https://{host}/"):
        return [Entry(name, f"left out: the key in {preset.key_env} may be for {preset.gateway_env}", is_used=False)]
    return [Entry(name, f"at {host}, with the key in {preset.key_env}", is_used=bool(preset.suggests))]


def _local(preset: Preset, running: list[str]) -> list[Entry]:
    try:
        moved = moved_address(preset)
    except ValueError as error:
        return [Entry(f"{preset.name}/MODEL", f"left out: {error}", is_used=False)]
    usual = urlsplit(preset.urls["chat"])
    if not moved and usual.netloc not in running:
        return []
    url = moved + usual.path if moved else usual.geturl()
    names = (f"{preset.name}/{model}" for model in _listed_models(url) if "embed" not in model.lower())
    usable = [name for name in names if not ShiftSettings().name_problem(name)][:_MAX_OFFERED]
    host = urlsplit(url).netloc
    entries = [Entry(name, f"at {host}", is_used=name == usable[0]) for name in usable]
    return entries or [Entry(f"{preset.name}/MODEL", f"left out: {host} lists no model", is_used=False)]


def _listed_models(base_url: str) -> list[str]:
    try:
        listing = httpx2.get(f"{base_url}/models", timeout=_LISTING_TIMEOUT_S, trust_env=False).json()
    except (httpx2.HTTPError, ValueError):
        return []
    return [jsonio.string(item, "id") for item in jsonio.objects(listing, "data")] if isinstance(listing, dict) else []
