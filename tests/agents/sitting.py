"""One user at one terminal, with one agent and the double."""

import json
import threading
from contextlib import suppress

import psutil

from tests.agents.conversation import Conversation, Leg, company
from tests.agents.terminal import Terminal
from tests.double import Say
from tests.rig import SCRIPTS, wireprune
from tests.rig.watching import has_ended

_SHELL_PROMPT = "the-shell>"


class Sitting:
    def __init__(self, interface, server, folder):
        self.interface, self.provider = interface, server.provider
        self.turn_requests = []  # Places in the ledger; titles and other side requests are left out.
        conversation = Conversation(interface.agent, server, folder)
        self._home, self._model, self._prompts = conversation.home, conversation.model, []
        self.provider.script = self._reply
        for name, content in interface.files(str(conversation.project)).items():
            (self._home / name).parent.mkdir(parents=True, exist_ok=True)
            with (self._home / name).open("a") as file:
                file.write(content)
        environment = conversation.environment(company(server) | {"PS1": _SHELL_PROMPT})
        environment["PATH"] = f"{SCRIPTS}:{environment['PATH']}"
        self.terminal = Terminal(folder, conversation.project, environment)

    def start(self, wrapper="wireprune run --", command=None):
        command = command or self.interface.command.format(model=self.interface.agent.models[0])
        self.terminal.type(f"clear; {wrapper} {command}")
        self.terminal.wait_for(self.interface.ready)

    def ask(self):
        """Has the model run one listing."""
        first_request, first_listing = len(self.turn_requests), len(self._model.listings)
        self._prompt(self._model.list_lines)
        self.terminal.wait_until(lambda: self._model.answer and self._model.answer in self.terminal.screen, "an answer")
        return Leg(self.requests[first_request:], self._model.listings[first_listing:], True, self.terminal.screen)

    def switch(self, model):
        self.interface.switch(self.terminal, model)

    def interrupt_a_reply(self):
        held, asked = threading.Event(), len(self.requests)
        self._prompt(lambda _: Say("This reply is never finished.", gate=held, gate_after=3))
        self.terminal.wait_until(lambda: len(self.requests) > asked, "the request")
        self.terminal.press("Escape")
        self.terminal.press("C-u")  # Claude Code puts the prompt back in its input.
        held.set()

    def compact(self):
        self.terminal.type("/compact")
        self.terminal.wait_for(self.interface.compacted)

    def quit(self):
        """Returns the screen."""
        self.terminal.type(self.interface.quit)
        self.terminal.wait_until(lambda: self.terminal.screen.rstrip().endswith(_SHELL_PROMPT), "the shell")
        return self.terminal.screen

    @property
    def requests(self):
        return [entry for place, entry in enumerate(self.provider.ledger) if place in self.turn_requests]

    def stats(self):
        return json.loads(wireprune(self._home, "stats", "--json", check=True).stdout)

    def processes(self, argument=None):
        """Those that were started from this terminal, which all have its HOME."""
        everyone = psutil.process_iter(["cmdline", "environ"])
        ours = [each for each in everyone if (each.info["environ"] or {}).get("HOME") == str(self._home)]
        return [each for each in ours if not has_ended(each) and argument in (None, *(each.info["cmdline"] or ()))]

    def proxies(self):
        return self.processes("wireprune.cli.sidecar")

    def close(self):
        self.terminal.close()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _prompt(self, step):
        self._model.answer = None
        self._model.steps.append(step)
        self._prompts.append(f"Do task {len(self._prompts) + 1}.")
        self.terminal.type(self._prompts[-1])

    def _reply(self, seen):
        if not seen.tools or self._prompts[-1] not in map(str.strip, seen.user_texts):
            return Say("Listing lines")
        self.turn_requests.append(len(self.provider.ledger))
        return self._model(seen)
