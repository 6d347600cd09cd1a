"""The design's promises, judged from outside: from the agent's history and the double's ledger."""

import json
from collections import Counter

from tests.double.ledger import TOKEN
from tests.rig.dialect_targets import turns_with_reasoning
from tests.simulated.history import Turn

PROMISES = (
    "refused",
    "foreign call let through",
    "native call narrated",
    "changed with nothing foreign",
    "prefix moved",
)
TRANSLATION_PROMISES = (
    "target's reasoning not given back",
    "target's reasoning let out",
    "own turn changed on the way back",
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


class Thoughts:
    """Wraps a script, to know the reasoning behind each turn with calls. An agent never sees a translated turn's."""

    def __init__(self, script):
        self._script, self._by_path = script, {}

    def __call__(self, seen):
        say = self._script(seen)
        self._by_path.update({args["path"]: say.thinking.encode() for _, args in say.calls})
        return say

    def broken(self, history, served, outcome, entry, *, is_away):
        """For a conversation with a home and one other dialect. `history` names the true authors."""
        turns = [turn for turn in (history[:-1] if outcome.ok else history) if isinstance(turn, Turn)]
        own, others = ([turn for turn in turns if (turn.author == served) == is_own] for is_own in (True, False))
        signatures = [turn.thought.signature.encode() for turn in own if turn.thought and turn.thought.signature]
        marks = [*signatures, *(call.id.encode() for turn in own for call in turn.calls if call.id)]
        faults = (
            is_away and turns_with_reasoning(entry) != len(self._behind(own)),
            (is_away and b"Weighing" in outcome.body) or any(thought in entry.raw for thought in self._behind(others)),
            not is_away and any(mark in outcome.sent and mark not in entry.raw for mark in marks),
        )
        return [name for name, fault in zip(TRANSLATION_PROMISES, faults, strict=True) if fault]

    def _behind(self, turns):
        return [self._by_path[turn.calls[0].args["path"]] for turn in turns if turn.calls]


def _tokens(calls):
    return Counter(token for call in calls for token in TOKEN.findall(json.dumps(call.args).encode()))
