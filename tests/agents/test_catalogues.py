"""Every host that pi or oh-my-pi can switch to is known, or is left out for a reason."""

import json
import re
from urllib.parse import urlsplit

import pytest

from tests.rig import ROOT
from wireprune.catalog.routes import RouteTable

MODULES = ROOT / ".agents/node_modules"
CATALOGUES = {
    "pi": "@earendil-works/pi-ai/dist/providers/data/[!.]*.json",
    "oh-my-pi": "@oh-my-pi/pi-catalog/src/models.json",
}
LEFT_OUT = {
    "api.cloudflare.com": "it is also Cloudflare's whole admin API",
    "api.typesafe.ai": "a protocol of its own",
    "radius.pi.dev": "a protocol of its own",
    "api2.cursor.sh": "a protocol of its own",
    "server.codeium.com": "a protocol of its own",
    "gitlab.com": "a protocol of its own, on GitLab's main host",
}
# What each client adds to a base URL.
PATHS = {
    "anthropic-messages": ("anthropic", "/v1/messages"),
    "openai-completions": ("chat", "/chat/completions"),
    "openai-responses": ("responses", "/responses"),
    "google-generative-ai": ("gemini", "/models/m:streamGenerateContent"),
    "bedrock-converse-stream": ("converse", "/model/m/converse-stream"),
    "ollama-chat": ("ollama", "/api/chat"),
}


def endpoints(agent):
    """Each base URL with its kind of API. Azure has none, since each user has their own."""
    groups = [group for file in MODULES.glob(CATALOGUES[agent]) for group in json.loads(file.read_bytes()).values()]
    found = {(model["baseUrl"], model["api"]) for group in groups for model in group.values() if model.get("baseUrl")}
    assert len(found) > 40
    return [(urlsplit(re.sub(r"\{\w+\}|<\w+>", "mine", url).rstrip("/")), api) for url, api in sorted(found)]


def is_decrypted(host):
    return any(re.search(pattern, f"{host}:443") for pattern in RouteTable([]).host_patterns())


@pytest.mark.parametrize("agent", CATALOGUES)
def test_each_host_is_known(agent):
    hosts = {url.hostname for url, _ in endpoints(agent)}

    assert [host for host in sorted(hosts - LEFT_OUT.keys()) if not is_decrypted(host)] == []


@pytest.mark.parametrize("agent", CATALOGUES)
def test_each_path_leads_to_its_dialect(agent):
    for url, api in endpoints(agent):
        if api in PATHS and url.hostname not in LEFT_OUT:
            dialect, ending = PATHS[api]
            route = RouteTable([]).route(url.hostname, 443, url.path if "Predict" in url.path else url.path + ending)
            assert route and route.endpoint.dialect == dialect, url.geturl()


def test_what_is_left_out_is_still_catalogued_and_unknown():
    assert LEFT_OUT.keys() <= {url.hostname for agent in CATALOGUES for url, _ in endpoints(agent)}
    assert not any(map(is_decrypted, LEFT_OUT))
