"""One agent's conversation with the double, a process for each prompt."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from tests.agents.agents import KEYS, PROGRAMS
from tests.agents.model import Listing, Model
from tests.double import Entry
from tests.rig import SCRIPTS

TIMEOUT_S = 120


@dataclass
class Leg:
    """All that one prompt led to."""

    requests: list[Entry]  # Without warm-ups, token counts and requests to other models.
    listings: list[Listing]
    answered: bool  # The agent printed the model's last words, and exited with 0.
    output: str

    @property
    def statuses(self):
        return [request.status for request in self.requests]


def through(proxy_url, ca_file):
    """The variables that send an agent straight to a proxy."""
    return {"HTTPS_PROXY": proxy_url, "PI_PROXY": proxy_url, "SSL_CERT_FILE": ca_file, "NODE_EXTRA_CA_CERTS": ca_file}


def company(server):
    """The variables of a shell to which the double is a company proxy."""
    return {"HTTPS_PROXY": server.proxy_url, "SSL_CERT_FILE": server.ca_file}


def text_of(request):
    return json.dumps(request.body, ensure_ascii=False)


def credentials_of(request):
    return {name: value for name, value in request.headers.items() if any(key in value for key in KEYS.values())}


def is_whole(listing, text):
    return all(line in text for line in listing.lines)


class Conversation:
    def __init__(self, agent, server, folder):
        self.agent, self.server, self.provider = agent, server, server.provider
        self.model = self.provider.script = Model(agent)
        self.home, self.project, self.scratch = folder / "home", folder / "project", folder / "tmp"
        self.provider.websocket_status = agent.websocket_status
        self._prompts = 0
        for each in (self.home, self.project, self.scratch):
            each.mkdir()
        for name, content in agent.files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(content)

    def ask(self, model, *, listings=1, options=()):
        """Under `wireprune run`, to which the double is a company proxy. The rest is for wireprune to set."""
        return self._ask([SCRIPTS / "wireprune", "run", *options, "--"], company(self.server), model, listings)

    def ask_without_wireprune(self, model, *, listings=1):
        return self.ask_through(self.server.proxy_url, self.server.ca_file, model, listings=listings)

    def ask_through(self, proxy_url, ca_file, model, *, listings=1):
        return self._ask([], through(proxy_url, ca_file), model, listings)

    def saved_history(self):
        return "".join(path.read_text(errors="replace") for path in self.home.glob(self.agent.history))

    def _ask(self, wrapper, variables, model, listings):
        self.model.answer = None
        self.model.steps += [self.model.list_lines] * listings
        ledger_start, listings_start = len(self.provider.ledger), len(self.model.listings)
        command = self.agent.arguments(model, f"Do task {self._prompts + 1}.", resuming=self._prompts > 0)
        status, output = self.run([*wrapper, *command], variables)
        self.model.steps.clear()
        requests = [entry for entry in self.provider.ledger[ledger_start:] if _asks_for_a_turn(entry, model)]
        answered = status == 0 and self.model.answer is not None and self.model.answer in output
        return Leg(requests, self.model.listings[listings_start:], answered, output)

    def environment(self, variables):
        return {
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.scratch),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "AWS_REGION": "us-east-1",
            # Cloud SDKs would look for credentials at a metadata address.
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            **KEYS,
            **self.agent.variables,
            **variables,
        }

    def run(self, command, variables, timeout=TIMEOUT_S):
        self._prompts += 1
        # A file, since a helper process that outlives the agent would hold a pipe open.
        log = self.home.parent / f"output-{self._prompts}.txt"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=self.project,
                env=self.environment(variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            process.wait(timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, log.read_text(errors="replace")


def _asks_for_a_turn(entry, model):
    return entry.model == model.rpartition("/")[2] and not entry.is_count and entry.body.get("generate") is not False
