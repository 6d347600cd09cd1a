"""The agent's loop: render the history, send it, keep the reply, run its calls."""

import copy
import hashlib
import json
import uuid
from dataclasses import dataclass, replace

from tests.simulated.dialects import DIALECTS
from tests.simulated.draft import Draft
from tests.simulated.habits import Habits
from tests.simulated.history import Prompt, Result, Turn
from tests.simulated.streams import Interrupted, decompressed, read_events


@dataclass
class Outcome:
    status: int
    sent: bytes
    headers: dict
    body: bytes
    turn: Turn | None = None  # None after a refusal or an interrupted reply, which leave the history as it was.

    @property
    def ok(self):
        return self.turn is not None


def describe_call(name, args):
    return f"{name} gave the contents of {args.get('path')}"


class Agent:
    def __init__(
        self,
        send,
        habits=None,
        *,
        run_tool=describe_call,
        tools=("read", "grep"),
        system="You are a coding agent.",
        session_id=None,
    ):
        """`send(method, url, headers, body)` gives (status, headers, bytes); `run_tool(name, args)` a str or Result."""
        self.send = send
        self.habits = habits or Habits()
        self.run_tool = run_tool
        self.tools = tools
        self.system = system
        self.session_id = session_id or str(uuid.uuid4())
        self.history: list[Prompt | Turn] = []

    @property
    def awaits_prompt(self):
        return not self.history or (isinstance(self.history[-1], Turn) and not self.history[-1].calls)

    def prompt(self, text):
        self.history.append(Prompt(text))

    def request(self, target, *, stream=True):
        draft = Draft(target, self.habits, self.system, self.tools, stream, self.history)
        path, body = DIALECTS[target.dialect].write(draft)
        headers = {"content-type": "application/json", "authorization": "Bearer dummy-key"}
        if target.dialect == "anthropic":
            headers["anthropic-version"] = "2026-10-21"
        if self.habits.session_header:
            headers[self.habits.session_header] = self.session_id
        return f"{target.scheme}://{target.host}{path}", headers, json.dumps(body).encode()

    def step(self, target, *, stream=True):
        url, headers, sent = self.request(target, stream=stream)
        return self.receive(target, sent, *self.send("POST", url, headers, sent))

    def receive(self, target, sent, status, headers, body):
        headers = {name.lower(): value for name, value in headers.items()}
        outcome = Outcome(status, sent, headers, decompressed(headers, body))
        if status != 200:
            return outcome
        try:
            turn = DIALECTS[target.dialect].read(read_events(headers, outcome.body))
        except Interrupted:
            return outcome
        calls = tuple(self._run(call, index, outcome.body) for index, call in enumerate(turn.calls))
        outcome.turn = replace(turn, author=target, calls=calls)
        self.history.append(outcome.turn)
        return outcome

    def run(self, target, prompt=None, *, stream=True, max_steps=20):
        """Step until the model stops calling tools or a request fails. Returns every outcome."""
        if prompt is not None:
            self.prompt(prompt)
        outcomes = [self.step(target, stream=stream)]
        while outcomes[-1].ok and not self.awaits_prompt and len(outcomes) < max_steps:
            outcomes.append(self.step(target, stream=stream))
        return outcomes

    def fork(self, session_id=None):
        """The same history and call ids under a new session id."""
        twin = copy.copy(self)
        twin.history = list(self.history)
        twin.session_id = session_id or str(uuid.uuid4())
        return twin

    def rewind(self, count=1):
        """Forget the last `count` entries. A turn and its results are one entry."""
        del self.history[max(0, len(self.history) - count) :]

    def _run(self, call, index, reply):
        result = self.run_tool(call.name, call.args)
        # Drawn from the reply, so that a seeded provider gives a repeatable conversation.
        local_id = "call_" + hashlib.sha256(b"%d %d %b" % (len(self.history), index, reply)).hexdigest()[:24]
        return replace(call, local_id=local_id, result=Result(result) if isinstance(result, str) else result)
