"""Each way from an agent through a real proxy to a provider: the kind of proxy, and the HTTP version on each side."""

import base64
import itertools
import json
import socket
import uuid
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from tests.double import Provider
from tests.rig import mitmdump, wireprune_serve
from tests.rig.cast import GEMINI, OPUS
from tests.rig.lines import open_line
from tests.simulated import Agent

SPARE_KEY, SPARE_MODEL = "sk-spare-0123456789", "claude-sonnet-5-6"
COMPANY_LOGIN = "Basic " + base64.b64encode(b"user:secret").decode()
_numbers = itertools.count()


class Way(NamedTuple):
    kind: str  # direct: mitmdump. company: `serve` behind a company proxy. reverse: `serve`, reached without TLS.
    client: str
    upstream: str

    def __str__(self):
        return f"{self.kind}-h{self.client}-h{self.upstream}"


VERSIONS = list(itertools.product(["1.1", "2"], repeat=2))
WAYS = [*(Way(kind, *pair) for kind in ("direct", "company") for pair in VERSIONS), Way("reverse", "1.1", "1.1")]


def shift_settings(spare_url, closed_url):
    """A target that fails is left alone for minutes, so each way has its own copy of those that are meant to."""
    spare = {"model": SPARE_MODEL, "dialect": "anthropic", "url": spare_url, "key_env": "SPARE_KEY"}
    targets, fallback = {"spare": spare}, [{"from": "*-falls", "use": "spare"}]
    for way in WAYS:
        for name, url in (("closed", closed_url), ("flaky", spare_url)):
            targets[f"{name}-{way}"] = spare | {"model": f"{SPARE_MODEL}-{name}-{way}", "url": url}
            fallback.append({"from": f"*-{name}-{way}", "use": [f"{name}-{way}", "spare"]})
        many = {f"{way}-{n}": {"model": f"{SPARE_MODEL}-{n}-{way}", "dialect": "anthropic"} for n in range(15)}
        targets |= many
        fallback.append({"from": f"*-many-{way}", "use": list(many)})
    return json.dumps({"targets": targets, "fallback": fallback})


@contextmanager
def start(kind, server, home, *arguments):
    """A proxy of one kind. Its `asked` is the agent's own target, and its `spare_host` that of the fallback."""
    with socket.socket() as closed:  # Bound and not listening, so a connection to it is refused.
        closed.bind(("127.0.0.1", 0))
        spare_host = "gateway.test" if kind == "company" else "127.0.0.1"
        shift = shift_settings(f"https://{spare_host}:{server.port}", f"https://127.0.0.1:{closed.getsockname()[1]}")
        if kind == "direct":
            options = [f"wireprune_shift={shift}", "wireprune_hosts=localhost=anthropic"]
            options.append(f"ssl_verify_upstream_trusted_ca={server.ca_file}")
            proxy = mitmdump(home, *(word for option in options for word in ("--set", option)), *arguments)
        else:
            mode = ["--mode", f"reverse:{server.tls_url}"] if kind == "reverse" else []
            proxy = wireprune_serve(home, "--set", f"shift={shift}", *mode, *arguments)
            proxy.environment["SSL_CERT_FILE"] = server.ca_file
        if kind == "company":
            proxy.environment["HTTPS_PROXY"] = server.proxy_url.replace("//", "//user:secret@")
        proxy.environment["SPARE_KEY"] = SPARE_KEY
        with proxy:
            proxy.spare_host = spare_host
            proxy.asked = {
                "direct": OPUS._replace(host=f"localhost:{server.port}"),
                "company": OPUS,
                "reverse": OPUS._replace(host=f"127.0.0.1:{proxy.port}", scheme="http"),
            }[kind]
            yield proxy


class Caller(ExitStack):
    """Makes requests by one way. Each is a new conversation with a model of its own, so no cooldown carries over."""

    def __init__(self, way, proxy):
        super().__init__()
        self.way, self.proxy = way, proxy
        self.reconnect()

    def reconnect(self):
        url = f"{self.proxy.asked.scheme}://{self.proxy.asked.host}"
        line = open_line(self.proxy, url, self.way.client, tunnel=self.way.kind != "reverse")
        self.line = self.enter_context(closing(line))

    def target(self, ending="alone"):
        """The model's `ending` picks its fallback."""
        return self.proxy.asked._replace(model=f"{OPUS.model}-t{next(_numbers)}-{ending}")

    def ask(self, target, *, stuck=False, stream=True):
        """A `stuck` conversation began on Gemini without wireprune, so Claude refuses it until it is repaired."""
        agent = Agent(Provider().send)
        if stuck:
            agent.run(GEMINI, f"Start {uuid.uuid4()}.")
        agent.prompt(f"Go on with {uuid.uuid4()}.")
        return self.line.ask(*agent.request(target, stream=stream))


def read_until(reply, words):
    received = b""
    while words not in received:
        chunk = reply.chunk()
        assert chunk, f"The reply ended without {words}: {received}"
        received += chunk
    return received


def assert_one_whole_reply(body):
    names = [line.removeprefix(b"event: ") for line in body.splitlines() if line.startswith(b"event: ")]
    assert (names.count(b"message_start"), names.count(b"error"), names[-1:]) == (1, 0, [b"message_stop"]), body


def assert_answered(reply):
    status, body = reply.head()[0], reply.rest()
    assert status == 200, body
    assert_one_whole_reply(body)
    return body
