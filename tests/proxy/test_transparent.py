"""Transparent mode, for real: a client with no proxy settings, redirected by nftables.

Two network namespaces are made, joined by a veth pair and to nothing else. In the router's, the double listens on
loopback, and is reached at a documentation address. In the client's runs this file.
"""

import http.client
import os
import shutil
import socket
import ssl
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.double import Provider
from tests.rig import ROOT, bare_environment, wireprune_serve
from tests.simulated import TARGETS, Agent

PROVIDER_ADDRESS, ROUTER, CLIENT = "192.0.2.10", "198.51.100.1", "198.51.100.2"
DOUBLE = """
import sys
from tests.double import Provider, serve
with serve(provider := Provider()) as server:
    contexts = server.authority.context_for
    contexts("localhost").sni_callback = lambda client, name, _: setattr(client, "context", contexts(name))
    print(server.port, server.ca_file, flush=True)
    sys.stdin.read()
print(len(provider.ledger), len(provider.refusals), sum(len(entry.foreign_calls) for entry in provider.ledger))
"""
RULES = f"""
table ip test {{{{
    chain from_client {{{{
        type nat hook prerouting priority dstnat
        ip daddr {PROVIDER_ADDRESS} tcp dport {{{{ 80, 443 }}}} redirect to :{{proxy}}
    }}}}
    chain to_double {{{{
        type nat hook output priority -100
        ip daddr {PROVIDER_ADDRESS} tcp dport {{{{ 80, 443 }}}} redirect to :{{double}}
    }}}}
}}}}
"""


def shell(command, **options):
    return subprocess.run(command.split(), capture_output=True, text=True, **options)


@pytest.fixture
def namespaces():
    if not (hasattr(os, "geteuid") and os.geteuid() == 0 and shutil.which("ip") and shutil.which("nft")):
        pytest.skip("transparent mode needs root, iproute2 and nftables")
    router, client = (f"wireprune-{role}-{os.getpid()}" for role in ("router", "client"))
    if (made := shell(f"ip netns add {router}")).returncode:
        pytest.skip(f"no network namespace can be made here: {made.stderr}")
    try:
        for command in (
            f"netns add {client}",
            f"-n {router} link add wire0 type veth peer wire1 netns {client}",
            f"-n {router} address add {ROUTER}/24 dev wire0",
            f"-n {router} address add {PROVIDER_ADDRESS}/32 dev lo",
            f"-n {client} address add {CLIENT}/24 dev wire1",
            *(f"-n {router} link set {device} up" for device in ("lo", "wire0")),
            f"-n {client} link set wire1 up",
            f"-n {client} route add default via {ROUTER}",
        ):
            shell(f"ip {command}", check=True)
        yield SimpleNamespace(router=["ip", "netns", "exec", router], client=["ip", "netns", "exec", client])
    finally:
        for name in (router, client):
            shell(f"ip netns delete {name}")


def test_a_redirected_client_is_pruned(namespaces, tmp_path):
    environment = bare_environment(tmp_path, PYTHONPATH=str(ROOT))
    command = [*namespaces.router, sys.executable, "-c", DOUBLE]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as double:
        port, ca_file = double.stdout.readline().split()
        arguments = ("--mode", "transparent", "--listen-host", ROUTER)
        variables = {"SSL_CERT_FILE": ca_file}
        with wireprune_serve(tmp_path, *arguments, variables=variables, prefix=namespaces.router) as proxy:
            rules = RULES.format(proxy=proxy.port, double=port)
            subprocess.run([*namespaces.router, "nft", "-f", "-"], input=rules, text=True, check=True)
            client = [*namespaces.client, sys.executable, __file__, proxy.ca_file]
            subprocess.run(client, env=environment, check=True, timeout=120)
        requests, refusals, foreign_calls = map(int, double.communicate()[0].split())

    assert (requests, refusals, foreign_calls) == (9 + 4, 1, 0)


def _send_directly(method, url, headers, body):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.sock = socket.create_connection((PROVIDER_ADDRESS, 443 if parts.scheme == "https" else 80), 60)
    if parts.scheme == "https":
        trust = ssl.create_default_context(cafile=sys.argv[1])
        connection.sock = trust.wrap_socket(connection.sock, server_hostname=parts.hostname)
    connection.request(method, url.partition(parts.netloc)[2], body, headers)
    response = connection.getresponse()
    return response.status, dict(response.headers), response.read()


if __name__ == "__main__":
    agent = Agent(_send_directly)
    by_host_header = TARGETS["gpt"]._replace(scheme="http")
    for target in (TARGETS["gemini"], TARGETS["opus"], by_host_header):
        assert agent.run(target, "Go.")[-1].ok
    stuck = Agent(Provider().send)
    stuck.run(TARGETS["gemini"], "Before the proxy.")
    stuck.send = _send_directly
    assert stuck.run(TARGETS["opus"], "Rescued.")[-1].ok
