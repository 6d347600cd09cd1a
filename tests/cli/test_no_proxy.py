import pytest

from wireprune.launch import network


def kept(entry, gateways=()):
    return entry in network.variables({"NO_PROXY": f"corp.example, {entry}"}, 1, gateways)["NO_PROXY"].split(",")


@pytest.mark.parametrize(
    "entry",
    [
        *(".anthropic.com", "*.anthropic.com", "OpenAI.com.", "openai.com:443", "com", "*", "googleapis.com"),
        *("amazonaws.com", "us-east-1.amazonaws.com", ".openai.azure.com", "githubcopilot.com", "minimaxi.com"),
    ],
)
def test_an_entry_that_covers_a_provider_goes(entry):
    assert not kept(entry)


@pytest.mark.parametrize(
    "entry",
    ["docs.anthropic.com", "thropic.com", "s3.amazonaws.com", "storage.googleapis.com", "10.0.0.0/8", "fd00::1"],
)
def test_any_other_entry_stays(entry):
    assert kept(entry)


@pytest.mark.parametrize(
    ("entry", "gateway"), [(".corp.test", "llm.corp.test"), ("10.0.0.0/8", "10.1.2.3:4000"), ("[::1]:80", "localhost")]
)
def test_an_entry_that_covers_a_gateway_goes(entry, gateway):
    assert kept(entry) and not kept(entry, [gateway])


def test_an_entry_that_went_still_keeps_its_hosts_from_the_company_proxy():
    proxy = network.CompanyProxy.find({"HTTPS_PROXY": "http://proxy.test:1", "NO_PROXY": "*.anthropic.com"}, 2)
    assert proxy.for_request("https", "api.anthropic.com", 443) is None
    assert proxy.for_request("https", "api.openai.com", 443)
