"""The trials of a run, each handoff in each arm, and the requests that a trial leads to."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from wireprune.evaluation.arms import ANY_URL, ARMS
from wireprune.evaluation.client import Reply
from wireprune.evaluation.scoring import finishes
from wireprune.evaluation.scripted_tools import result_of
from wireprune.evaluation.suite import Handoff
from wireprune.evaluation.tools import DEFINITIONS, Json
from wireprune.evaluation.transcript import agent_messages, own_turn

MAX_STEPS = 4


@dataclass(frozen=True)
class Trial:
    handoff: Handoff
    arm: str
    fields: Json  # added to every request of the trial
    url: str = ANY_URL

    @property
    def label(self) -> str:
        return f"{self.handoff.name} ({self.arm})"

    @cached_property
    def first_request(self) -> "Request":
        return self._request_after([])

    def next_request(self, replies: Sequence[Reply]) -> "Request | None":
        """The trial's next request, or None once the task is finished, the steps are used up or an agent would stop."""
        last = replies[-1]
        if not last.calls or last.cut_short or len(replies) == MAX_STEPS or finishes(self.handoff, replies):
            return None
        return self._request_after(replies)

    def _request_after(self, replies: Sequence[Reply]) -> "Request":
        messages = agent_messages(self.handoff)
        switch = len(messages)
        for step, reply in enumerate(replies, start=1):
            messages += own_turn(reply, [result_of(call, self.handoff) for call in reply.calls], step)
        body = ARMS[self.arm](self.fields | {"tools": DEFINITIONS, "messages": messages}, switch, self.url)
        return Request(self, len(replies) + 1, body)


@dataclass(frozen=True)
class Request:
    trial: Trial
    step: int
    body: Json

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.body, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Attempt:
    """How a trial went."""

    trial: Trial
    replies: Sequence[Reply]
    refused: bool = False  # the server refused the request that followed the last reply

    @property
    def first_reply(self) -> Reply:
        return self.replies[0] if self.replies else Reply()

    @property
    def finished(self) -> bool:
        return finishes(self.trial.handoff, self.replies)


def plan_trials(handoffs: Sequence[Handoff], arms: Sequence[str], fields: Json, url: str = ANY_URL) -> list[Trial]:
    """A trial for each handoff in each arm. An arm's trials of one scenario stay together, as they share a prefix."""
    scenarios = [list(group) for _, group in groupby(handoffs, lambda handoff: handoff.scenario.name)]
    return [Trial(handoff, arm, fields, url) for scenario in scenarios for arm in arms for handoff in scenario]
