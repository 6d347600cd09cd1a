"""The design's promises, judged from outside: from the agent's history and the double's ledger."""

import json
from collections import Counter

from tests.double.ledger import TOKEN
from tests.simulated.history import Turn

PROMISES = (
    "refused",
    "foreign call let through",
    "native call narrated",
    "changed with nothing foreign",
    "prefix moved",
)


class Judge:
    def __init__(self):
        self._prompt_sizes = {}  # Of each turn's request, by id(); the turn is held to keep that unique.

    def broken(self, agent, target, outcome, entry, *, may_keep_calls=False):
        """The names of the promises that a step broke. `entry` is the double's record of its request."""
        history = agent.history[:-1] if outcome.ok else agent.history
        turns = [turn for turn in history if isinstance(turn, Turn)]
        own = [turn for turn in turns if turn.author == target]
        if outcome.ok:
            self._prompt_sizes[id(outcome.turn)] = entry.usage.prompt, outcome.turn
        faults = (
            entry.refusal,
            entry.foreign_calls and not may_keep_calls,
            _tokens(call for turn in own for call in turn.calls) - _tokens(entry.calls),
            len(own) == len(turns) and entry.raw != outcome.sent,
            own and entry.status == 200 and entry.usage.cache_read < self._prompt_sizes[id(own[-1])][0],
        )
        return [name for name, fault in zip(PROMISES, faults, strict=True) if fault]


def _tokens(calls):
    return Counter(token for call in calls for token in TOKEN.findall(json.dumps(call.args).encode()))
