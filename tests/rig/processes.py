"""Real proxy processes on loopback, each with an empty environment and a HOME of its own."""

import os
import re
import ssl
import subprocess
import sys
import time
from pathlib import Path

from tests.rig.watching import wait_until

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sys.executable).parent
START_TIMEOUT_S = 90
LISTENING = re.compile(r"listening (?:on|at) [\d.*]+:(\d+)")


def bare_environment(home, **variables):
    return {
        "PATH": f"{SCRIPTS}:{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **variables,
    }


def wireprune(home, *arguments, variables=None, **options):
    environment = bare_environment(home, **(variables or {}))
    command = [SCRIPTS / "wireprune", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)


class Proxy:
    def __init__(self, command, home, ca_file, variables=None):
        self.command, self.home, self.ca_file = command, Path(home), str(ca_file)
        self.environment = bare_environment(home, **(variables or {}))
        self._log = self.home / f"proxy-{id(self)}.log"
        self.home.mkdir(parents=True, exist_ok=True)

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (listening := LISTENING.search(self.output)) or not self._has_ca():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The proxy did not start:\n{self.output}")
            time.sleep(0.005)
        self.port = int(listening[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def _has_ca(self):
        """mitmdump listens before it has made one."""
        return os.path.exists(self.ca_file) and os.path.getsize(self.ca_file)

    def websocket_trust(self):
        """websockets' threaded client can hang on TLS 1.3: one thread reads session tickets while another writes."""
        trust = ssl.create_default_context(cafile=self.ca_file)
        trust.maximum_version = ssl.TLSVersion.TLSv1_2
        return trust

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for_output(self, words):
        """A line may be written after the reply that it tells of has arrived."""
        try:
            wait_until(lambda: words in self.output)
        except TimeoutError:
            raise AssertionError(f"The proxy never said {words!r}:\n{self.output}") from None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(120)
        finally:
            self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def mitmdump(home, *arguments, server=None, script=ROOT / "addon/main.py"):
    """With `server`, every host is reached through that double."""
    command = [SCRIPTS / "mitmdump", "--listen-host", "127.0.0.1", "-p", "0", "-s", script, *arguments]
    if server:
        command += ["--mode", f"upstream:{server.proxy_url}"]
        command += ["--set", f"ssl_verify_upstream_trusted_ca={server.ca_file}"]
    return Proxy(command, home, Path(home, ".mitmproxy/mitmproxy-ca-cert.pem"))


def mitmdump_replay(home, capture, output):
    command = [SCRIPTS / "mitmdump", "-q", "-n", "-s", ROOT / "addon/main.py", "-r", capture, "-w", output]
    subprocess.run(command, env=bare_environment(home), check=True, timeout=120)


def wireprune_serve(home, *arguments, server=None, variables=None, prefix=()):
    """With `server`, that double is the company proxy and CA."""
    state = Path(home, "state")
    company = {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file} if server else {}
    command = [*prefix, SCRIPTS / "wireprune", "serve", "--state", state, "-p", "0", *arguments]
    return Proxy(command, home, state / "ca/mitmproxy-ca-cert.pem", company | (variables or {}))
