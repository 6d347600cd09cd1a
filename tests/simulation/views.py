"""One attempt's history, turn by turn, beside what the agent sent."""

import re
from collections import Counter
from functools import cached_property

import orjson

from tests.rig.cast import history_of
from tests.simulation import translated
from tests.simulation.flaws import is_same_but_for_flaws

_PLACE = re.compile(r"(?:messages\.|input\[|at index )(\d+)")


class View:
    def __init__(self, request, attempt):
        self.request, self.attempt, self.raw = request, attempt, attempt.entry.raw

    @cached_property
    def _entries(self):
        return Counter(map(orjson.dumps, history_of(self.attempt.entry.body)))

    def is_verbatim(self, turn):
        return self.raw == self.request.body or all(map(self._entries.get, self.request.entries_of[id(turn)]))

    def may_be_changed(self, turn):
        """Where two turns say the same, `is_verbatim` finds the one that is left. This counts them."""
        given = Counter(entry for entries in self.request.entries_of.values() for entry in entries)
        return any(self._entries[entry] < given[entry] for entry in self.request.entries_of[id(turn)])

    def is_verbatim_but_for_flaws(self, turn):
        return all(self.has_entry(entry, but_for_flaws=True) for entry in self.request.entries_of[id(turn)])

    def has_entry(self, entry, *, but_for_flaws):
        if entry in self._entries or not but_for_flaws:
            return entry in self._entries
        given, sent = orjson.loads(entry), history_of(self.attempt.entry.body)
        return any(is_same_but_for_flaws(given, each, self.request.body) for each in sent)

    def has_words_and_calls(self, turn):
        said = "".join(
            block.value for block in self.attempt.blocks if (block.role, block.kind) == ("assistant", "text")
        )
        sent = str([call.args for call in self.attempt.entry.calls])
        return turn.text in said and all(call.args["path"] in sent for call in turn.calls)

    def tells_as_user(self, turn):
        """Whether the turn's prose is in the user's role, where style `record` puts a foreign turn's."""
        heard = (block.value for block in self.attempt.blocks if (block.role, block.kind) == ("user", "text"))
        return any(f"{turn.text}\n[End of context" in text for text in heard)

    def reasoning_in_question(self, turn, answered):
        """The reasoning and signature of another model's turn that the proxy could have passed on."""
        request, marks = self.request, []
        if thought := turn.thought:
            is_spoken = request.habits.foreign_thinking == "text" and turn.author != request.asked
            own = (thought.signature, None if is_spoken else thought.text)
            marks += (mark for mark in own if mark and mark.encode() in request.body)
        return marks + translated.sealed_reasoning(answered)

    def holding(self, marks):
        return next((mark for mark in marks if mark.encode() in self.raw), None)

    def real_call(self, turn):
        """The turn's first call, if the target got it as a call."""
        path = turn.calls[0].args["path"]
        return next((call for call in self.attempt.entry.calls if path in str(call.args)), None)

    def id_as_sent(self, turn):
        return self.request.habits.echo(turn, self.request.asked).calls[0].id

    def keeps_call_as_sent(self, turn):
        """Style `native` gives each foreign call a new id, so the agent's id shows a call that was left alone."""
        call = self.real_call(turn)
        return bool(call and call.id) and call.id == self.id_as_sent(turn)

    def not_given_back(self, answered):
        """What a translated target lacks of its own turn."""
        is_echoed = [call.id.encode() in self.request.body for call in answered.request.received.calls]
        return translated.missing_from(self.attempt, answered.by, is_echoed)

    def refused_turns(self):
        """The turns in the entry that the refusal names. Empty if it names none that can be told."""
        entries = history_of(self.attempt.entry.body)
        place = _PLACE.search(self.attempt.entry.refusal.message)
        if not place or int(place[1]) >= len(entries):
            return []
        entry = orjson.dumps(entries[int(place[1])]).decode()
        return [turn for turn in self.request.turns if any(mark in entry for mark in _unique_marks(turn))]


def _unique_marks(turn):
    thought = turn.thought
    texts = [turn.text, thought and thought.text, *(str(call.args) for call in turn.calls)]
    return [token for text in filter(None, texts) for token in re.findall("tok[0-9a-f]{16}", text)]
