"""A reader who follows one section of a page: types its commands in order, and saves its configs.

The reader has a fresh HOME and dummy keys. The double is the company's proxy, every host behind it, and Ollama.
`claude` is a stand-in that tells which proxy and CA it was given, so that a simulated agent can work through them.
"""

import re
import subprocess
import tomllib
from collections import deque
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

from tests.docs.pages import blocks, lines_missing_from, prose
from tests.rig import ROOT, Client, bare_environment
from tests.rig.cast import long_output
from tests.rig.processes import Proxy
from tests.simulated import Agent, Habits

DEEPSEEK_KEY, VAULT_KEY = "sk-dummy-from-the-environment", "sk-dummy-from-the-vault"
SESSION = "6f1c2a9e"
TIMEOUT_S = 120
STAND_INS = {
    "claude": 'echo "${HTTPS_PROXY##*:}"; echo "$NODE_EXTRA_CA_CERTS"; cat > /dev/null',
    "pass": f'test "$*" = "show deepseek" && echo {VAULT_KEY}',
}


def _names_this_project(command):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    source, extra = re.fullmatch(r"pip install '?([^[']+)(?:\[(\w+)\])?'?", command).groups()
    assert source == "." or fnmatch(f"{project['name']}-{project['version']}-py3-none-any.whl", source)
    assert extra is None or extra in project["optional-dependencies"]


def _owns_the_command(command):
    assert "wireprune" in distribution(command.split()[-1]).entry_points.names


def _would_run_pytest(command):
    assert "pytest" in subprocess.check_output([*command.split(), "--dry-run"], cwd=ROOT, text=True)


# The only commands that are not run, each with the nearest check that can be.
NOT_RUN = {
    "pip install": _names_this_project,  # It needs a package index. tests/test_packaging.py builds and runs the wheel.
    "pip uninstall": _owns_the_command,  # It would remove the product under test.
    "make test": _would_run_pytest,  # It would run this test again.
}


class Reader:
    def __init__(self, section, folder, server):
        self.home, self.server = folder / "home", server
        self.seen = ""  # All output so far, in which the section's samples must occur.
        # Fixed ports may be in use on the machine, so the test's own take their places.
        self.swaps = {"wireprune doctor": "wireprune doctor -p 0", "localhost:9000": f"localhost:{server.port}"}
        self._prose, self._notes = prose(section), folder / "other-hosts"
        self._steps, self._samples = deque(), []
        for language, text in blocks(section):
            assert language in ("sh", "json", "text"), f"no way to run a block of {language!r}:\n{text}"
            if language == "text":
                self._samples.append(text)
            else:
                self._steps += [(language, step) for step in (text.splitlines() if language == "sh" else [text])]
        assert not re.search(r"\n\n {4}\S", self._prose), "an indented block would not be run"

        self.home.mkdir()
        (programs := folder / "bin").mkdir()
        for name, script in STAND_INS.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        self.environment = bare_environment(
            self.home,
            HTTPS_PROXY=server.proxy_url,
            SSL_CERT_FILE=server.ca_file,
            OLLAMA_HOST=server.url,
            DEEPSEEK_API_KEY=DEEPSEEK_KEY,
            PYTHONPATH=str(Path(__file__).with_name("guard")),
            GUARD_PORT=str(server.port),
            GUARD_NOTES=str(self._notes),
        )
        self.environment["PATH"] = f"{programs}:{self.environment['PATH']}"

    def types(self, start):
        """Runs the next command, which must begin with `start`, and returns its output."""
        return self.shell(self._next("sh", start))

    def skips(self, start):
        NOT_RUN[start](self._next("sh", start))

    def saves(self, path="~/.config/wireprune/config.json"):
        assert f"`{path}`" in self._prose
        file = self.home / path.removeprefix("~/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self._next("json", "{"))
        return file

    def shell(self, command, given=""):
        with self._popen(command, stderr=subprocess.STDOUT) as process:
            output = process.communicate(given, TIMEOUT_S)[0]
        assert process.returncode == 0, f"{command}\n{output}"
        self.seen += output
        return output

    def starts(self, start):
        """Runs the next command, which starts the agent, until the `with` block ends."""
        return self.agent_under(self._next("sh", start))

    @contextmanager
    def agent_under(self, command):
        with self._popen(command, stderr=subprocess.PIPE) as process:
            port, ca_file = (process.stdout.readline().strip() for _ in range(2))
            assert port, process.stderr.read()
            with Client(SimpleNamespace(port=port, ca_file=ca_file)) as client:
                habits = Habits(session_header="x-claude-code-session-id")
                yield Agent(client.send, habits, run_tool=long_output, session_id=SESSION)
            said = process.communicate("", TIMEOUT_S)[1]
        assert process.returncode == 0, said
        self.seen += said

    def starts_mitmdump(self):
        """mitmdump ignores HTTPS_PROXY, so its own config file leads it to the double."""
        (self.home / "addon").symlink_to(ROOT / "addon")
        (folder := self.home / ".mitmproxy").mkdir()
        (folder / "config.yaml").write_text(
            f"mode: ['upstream:{self.server.proxy_url}']\nssl_verify_upstream_trusted_ca: {self.server.ca_file}\n"
        )
        command = ["sh", "-c", f"exec {self._next('sh', 'mitmdump')}"]
        return Proxy(command, self.home, folder / "mitmproxy-ca-cert.pem", self.environment)

    def finishes(self):
        assert not self._steps, f"never run: {list(self._steps)}"
        assert not self._notes.exists(), f"hosts beyond loopback: {self._notes.read_text()}"
        missing = [line for sample in self._samples for line in lines_missing_from(self.seen, sample)]
        assert not missing, f"the page shows {missing}, but the output was:\n{self.seen}"

    def _next(self, language, start):
        found, text = self._steps.popleft()
        assert (found, text[: len(start)]) == (language, start), text
        for old, new in self.swaps.items():
            text = text.replace(old, new)
        return text

    def _popen(self, command, stderr):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen(["sh", "-c", command], env=self.environment, cwd=self.home, text=True, **pipes)
