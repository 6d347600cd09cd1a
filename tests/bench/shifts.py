"""What shifting costs at 1 MB. Each row has a proxy of its own, and each request is checked for where it went."""

import json
import re

from tests.bench import arms
from tests.bench.bench import BARE, OTHER, OURS, Samples, ratios
from tests.bench.history import Conversation, WithIds, chat_reply
from tests.rig import ROOT

UNUSED, SHIFTED, TRANSLATED, LITELLM = "fallback", "shifted", "translated", "LiteLLM"
OF_OTHER = {UNUSED: "other fallback", SHIFTED: "other shifted"}  # release 0.2.0 can't translate
FIRST, SECOND = WithIds.models
SIZE, CONVERSATIONS, REQUESTS = 10**6, 2, 60
_CALL_ID = re.compile(rb'"tool_use", ?"id": ?"(\w+)"')


def proxies(folder, url, other=None):
    claude = {"model": SECOND, "dialect": "anthropic", "context_window": SIZE}
    chat = {"model": arms.CHAT_MODEL, "dialect": "chat", "context_window": SIZE}
    rules = [{"name": "always", "when": "true", "use": "other"}]
    settings = {
        UNUSED: {"targets": {"other": claude | {"model": FIRST}}, "fallback": [{"use": ["other"]}]},
        SHIFTED: {"targets": {"other": claude}, "rules": rules},
        TRANSLATED: {"targets": {"other": chat | {"url": f"{url}/v1"}}, "rules": rules},
    }
    for name, shift in settings.items():
        options = ("--set", f"wireprune_shift={json.dumps(shift)}")
        yield arms.mitmdump(name, folder, url, ROOT / "addon/main.py", options=options)
        if other and name in OF_OTHER:
            script, programs = other / "addon/main.py", other / ".venv/bin"
            yield arms.mitmdump(OF_OTHER[name], folder, url, script, programs, options=options)


def shifts(bench):
    """Each history is grown turn by turn, so all of it is the target's own and pruning saves no work."""
    asked = {BARE: SECOND, OURS: SECOND, UNUSED: SECOND, SHIFTED: FIRST, TRANSLATED: FIRST, LITELLM: arms.CHAT_MODEL}
    asked |= {OTHER: SECOND} | {other: asked[name] for name, other in OF_OTHER.items()}
    chosen, samples = [arm for arm in map(bench.arm, asked) if arm], Samples()
    for arm in chosen:
        arm.connect()
    for seed in range(bench.scaled(CONVERSATIONS)):
        clients = [_Client(bench.server, arm, asked[arm.name], seed) for arm in chosen]
        for client in clients:
            while client.conversation.size < bench.scaled(SIZE):
                client.step(small=False)
        for _ in range(bench.scaled(REQUESTS)):
            for client in bench.shuffled(clients):
                samples[client.arm.name].append(client.step(small=True))
                client.check()

    cpu = samples.cpu()
    unused, shifted = ({OURS: cpu[name]} | _of_other(cpu, name) for name in (UNUSED, SHIFTED))
    bench.row("Fallback set but not used, 1 MB, against no fallback", ratios(unused, cpu), 1.1)
    bench.against_bare("The same, against bare", {BARE: cpu[BARE]} | unused)
    bench.against_bare("Shifted, same dialect, 1 MB", {BARE: cpu[BARE]} | shifted, 1.3)
    others = {name: cpu[name] for name in (BARE, LITELLM) if name in cpu}
    bench.against_bare("Shifted and translated, 1 MB, Anthropic to Chat", others | {OURS: cpu[TRANSLATED]}, 2)
    if LITELLM in cpu:
        bench.row("The same, against LiteLLM", {OURS: cpu[TRANSLATED] / cpu[LITELLM]}, 0.25)


def _of_other(cpu, name):
    return {OTHER: cpu[OF_OTHER[name]]} if OF_OTHER[name] in cpu else {}


class _Client:
    def __init__(self, server, arm, model, seed):
        self.arm, self.conversation = arm, Conversation(WithIds(), f"shifts {seed}")
        self._server, self._model, self._translates = server, model, arm.name in (TRANSLATED, LITELLM)

    def step(self, *, small):
        path, self._sent, self._server.reply = self.conversation.advance(self._model, small=small)
        if self._translates:
            self._server.reply = chat_reply(self.conversation.last_turn)
        sample = self.arm.ask(path, self._sent)
        if self._translates:
            self.conversation.keep_as_translated([each.decode() for each in _CALL_ID.findall(self.arm.last_reply)])
        return sample

    def check(self):
        served, received = arms.CHAT_MODEL if self._translates else SECOND, self._server.received
        if json.loads(received)["model"] != served or len(received) < 0.9 * len(self._sent):
            raise SystemExit(f"{self.arm.name} did not send the whole history to {served}")
        turns = self._sent.count(b'{"role":"assistant"')
        if self.arm.name != LITELLM and received.count(b"The next step is clear.") != turns:
            raise SystemExit(f"{self.arm.name} did not give the target the reasoning of its {turns} turns")
