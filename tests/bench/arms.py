"""The proxies under comparison, each a reverse proxy in front of the same upstream."""

import http.client
import json
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.bench.history import WithIds
from tests.rig import ROOT, SCRIPTS, bare_environment

PEERS = {"LiteLLM": "litellm[proxy]", "headroom": "headroom-ai[proxy]"}
CHAT_MODEL = "glm-5"
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM won't start with a weak one.
HEADERS = {"content-type": "application/json", "x-api-key": KEY, "anthropic-version": "2023-06-01"}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HEADROOM_TELEMETRY": "off",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


class Sample(NamedTuple):
    cpu: float
    first_byte: float
    total: float


class Arm:
    """With no command, it is the direct route."""

    def __init__(self, name, port, command=None, home=None, **variables):
        self.name, self._port, self._command, self._home = name, port, command, home
        self._variables, self._process, self.start_up = variables, None, 0.0

    def __enter__(self):
        started = time.perf_counter()
        if self._command:
            self._home.mkdir(exist_ok=True)
            environment = bare_environment(self._home, **NO_TELEMETRY, **self._variables)
            with (self._home / "log").open("w") as log:
                self._process = psutil.Popen(self._command, env=environment, cwd=self._home, stdout=log, stderr=log)
        while not self._listens():
            if self._process.poll() is not None or time.perf_counter() > started + 180:
                self.__exit__()
                raise SystemExit(f"{self.name} did not start:\n{(self._home / 'log').read_text()[-2000:]}")
            time.sleep(0.005)
        self.start_up = time.perf_counter() - started
        self.connect()
        return self

    def __exit__(self, *_):
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if self._process:
            self._process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def _processes(self):
        running = self._process and self._process.poll() is None
        return [self._process, *self._process.children(recursive=True)] if running else []

    def restart(self):
        self.__exit__()
        self.__enter__()

    def another_client(self):
        return http.client.HTTPConnection("127.0.0.1", self._port, timeout=600)

    def connect(self):
        self._connection = self.another_client()
        self._pids = [process.pid for process in self._processes()]

    def _cpu(self):
        """From Linux's clock for each process, since psutil's counts in steps of 10 ms."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids)

    def _cpu_once_idle(self):
        """Work that is left until after the reply counts too."""
        used = self._cpu()
        for _ in range(250):
            time.sleep(0.002)
            before, used = used, self._cpu()
            if used == before:
                break
        return used

    @property
    def resident_mb(self):
        return sum(process.memory_info().rss for process in self._processes()) / 2**20

    def ask(self, path, body):
        if self.name in PEERS:  # They close a connection after 5 idle seconds.
            self._connection.close()
        cpu, started = self._cpu(), time.perf_counter()
        self._connection.request("POST", path, body, HEADERS)
        response = self._connection.getresponse()
        content, first_byte = response.read1(), time.perf_counter()
        content += response.read()
        ended = time.perf_counter()
        if response.status != 200:
            raise SystemExit(f"{self.name} answered {response.status}: {content[:500]}")
        self.last_reply = content
        return Sample(self._cpu_once_idle() - cpu, first_byte - started, ended - started)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def mitmdump(name, folder, url, script, programs=SCRIPTS, *, options=()):
    port = _free_port()
    command = [programs / "mitmdump", "-q", "--mode", f"reverse:{url}@127.0.0.1:{port}", "-s", script, *options]
    return Arm(name, port, command, folder / name, XDG_STATE_HOME=str(folder / name))


def _programs(peer):
    return ROOT / ".peers" / peer / "bin"


def install(peer):
    python = _programs(peer) / "python"
    if not (_programs(peer) / peer.lower()).exists():
        print(f"Installing {peer} in .peers/", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", PEERS[peer]], check=True)


def version(peer):
    """Read from its files, so that nothing of the peer's runs."""
    folders = [str(folder) for folder in _programs(peer).parent.glob("lib/*/site-packages")]
    return next(iter(distributions(name=PEERS[peer].partition("[")[0], path=folders))).version


def litellm(folder, url):
    port, config, model = _free_port(), Path(folder, "litellm.yaml"), WithIds.models[1]
    route = {"model": f"anthropic/{model}", "api_base": url, "api_key": "sk-dummy"}
    translated = {"model": f"hosted_vllm/{CHAT_MODEL}", "api_base": f"{url}/v1", "api_key": "sk-dummy"}
    routes = {model: route, CHAT_MODEL: translated}
    listed = [{"model_name": name, "litellm_params": params} for name, params in routes.items()]
    config.write_text(json.dumps({"model_list": listed}))
    command = [_programs("LiteLLM") / "litellm", "--config", config, "--telemetry", "False"]
    return Arm(
        "LiteLLM",
        port,
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        folder / "LiteLLM",
        LITELLM_MASTER_KEY=KEY,
    )


def headroom(folder, url):
    port = _free_port()
    command = [
        _programs("headroom") / "headroom",
        "proxy",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-rate-limit",
    ]
    return Arm("headroom", port, command, folder / "headroom", ANTHROPIC_TARGET_API_URL=url)
