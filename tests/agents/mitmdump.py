"""Plain `mitmdump -s addon/main.py`, with its CA and session map in a folder of the test's."""

import socket
import subprocess
import time
from contextlib import contextmanager

from tests.agents.agents import ROOT
from tests.agents.conversation import SCRIPTS, TIMEOUT_S

COMMAND = [SCRIPTS / "mitmdump", "-s", ROOT / "addon/main.py"]


def replay(recording, output, home):
    command = [*COMMAND, "-q", "-n", "-r", recording, "-w", output]
    subprocess.run(command, env={"HOME": str(home)}, check=True, timeout=TIMEOUT_S)


@contextmanager
def listening(server, home):
    """In front of the double. Yields the proxy's URL and its CA file."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    command = [
        *(*COMMAND, "--listen-host", address[0], "--listen-port", str(address[1])),
        *("--mode", f"upstream:{server.proxy_url}", "--set", f"ssl_verify_upstream_trusted_ca={server.ca_file}"),
    ]
    ca_file = home / ".mitmproxy/mitmproxy-ca-cert.pem"
    with subprocess.Popen(command, env={"HOME": str(home)}, stdin=subprocess.DEVNULL) as process:
        try:
            _wait_for(address, ca_file, process)
            yield f"http://{address[0]}:{address[1]}", str(ca_file)
        finally:
            process.terminate()


def _wait_for(address, ca_file, process):
    deadline = time.monotonic() + TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if ca_file.exists() and client.connect_ex(address) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError("mitmdump did not start")
