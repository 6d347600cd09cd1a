"""Makes the conversations that release 0.2.0 damaged. Run it in a checkout of that release (dc1a911):

    PYTHONPATH=. python PATH/TO/THIS/make.py

It writes two files beside itself, which are never made again or edited:

    sessions.sql.gz        The session map, as a dump.
    conversations.json.gz  For each conversation: the agent's next request, what 0.2.0 sent for it, and the ciphertext
                           that should come back.
"""

import gzip
import json
import re
import tempfile
from pathlib import Path

from tests.cases.handoff import PROMPT, RESPONSES, gpt
from tests.double import Provider, work_then_answer
from tests.double.exchange import Answer
from tests.golden.make import _dump
from tests.rig import Wire
from tests.rig.cast import EARLIER, GPT, OPUS, given
from tests.simulated import Agent

SEAL = re.compile(r'"(?:signature|encrypted_content)": "([^"]+)"')


def stumble(provider, agent, target, faults):
    """Passing 400s, and then two requests that are answered. Returns the ciphertext from before them."""
    seals = SEAL.findall(agent.request(target)[2].decode())
    for _ in range(faults):
        provider.fail(400, "The gateway could not process this one.")
    assert agent.step(target).ok
    assert agent.step(target).ok
    return seals


def begun(wire, target, prompt):
    agent = Agent(wire.send)
    agent.run(target, prompt, max_steps=3)
    return agent


def conversations(wire, provider):
    agent = begun(wire, OPUS, "Thinking.")
    seals = stumble(provider, agent, OPUS, 2)
    yield "thinking", *given(agent, OPUS), seals

    agent = begun(wire, OPUS, "Thinking, twice.")
    seals = stumble(provider, agent, OPUS, 2)
    stumble(provider, agent, OPUS, 3)
    yield "thinking, twice", *given(agent, OPUS), seals

    compacted = wire.send("POST", f"{RESPONSES}/compact", {}, json.dumps(gpt(PROMPT, model=GPT.model)).encode())
    item = json.loads(compacted[2])["output"][-1]

    def with_item(body):
        return body | {"input": [PROMPT, item, *body["input"]]}

    agent = Agent(lambda *request: wire.send(*request[:3], json.dumps(with_item(json.loads(request[3]))).encode()))
    agent.run(GPT, "Compaction.", max_steps=3)
    seals = stumble(provider, agent, GPT, 3)
    url, body = given(agent, GPT)
    yield "compaction", url, with_item(body), [item["encrypted_content"], *seals]

    agent = begun(wire, EARLIER, "Style.")
    provider.add_rule(lambda exchange: "[result of" in json.dumps(exchange.body), "Nope.")
    stumble(provider, agent, GPT, 0)
    provider.extra_rules.clear()
    yield "style", *given(agent, GPT), []

    agent = begun(wire, GPT, "Another account.")
    provider.account = "another-account"
    stumble(provider, agent, GPT, 0)
    yield "another account", *given(agent, GPT), []


def make(folder, state):
    provider = Provider(work_then_answer(steps=99), seed=7)
    wire, found = Wire(provider, state), {}
    for name, url, body, lost in conversations(wire, provider):
        wire.exchange(url, {}, json.dumps(body).encode(), lambda *_: Answer(529, {}, []))
        assert wire.sent != body, name
        assert not any(seal in json.dumps(wire.sent) for seal in lost), name
        found[name] = {"url": url, "given": body, "sent": wire.sent, "lost": lost}
    wire.close()
    for name, text in (("sessions.sql.gz", _dump(state)), ("conversations.json.gz", json.dumps(found))):
        (folder / name).write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(__file__).parent, Path(scratch))
