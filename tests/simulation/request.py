"""What can be seen of one request from outside the proxy: at the agent's end, and at the providers'."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import orjson

from tests.double import Answer, Entry, Provider, Say
from tests.double.outages import Outage
from tests.double.rules.interactions import INVALID
from tests.double.vendors import model_behind
from tests.rig.cast import history_of, side_of
from tests.simulated import Habits, Target, Turn

AGENTS_BRIDGE = "I have processed the tool results."
_RULES_ON_BROKEN_TURNS = ("G10", "G11", "call-id-repeats")  # unpaired results, an empty turn, a repeated id
_CACHE_MARKER = re.compile(rb'"cache(_control|Point)"')


class Try(NamedTuple):
    """One attempt, as the provider double saw and answered it."""

    entry: Entry
    blocks: list  # as the provider read them; empty if it could not
    say: Say | None
    answer: Answer

    @property
    def author(self):
        return author_of(self.entry)

    @property
    def has_failed(self):
        return bool(self.entry.outage or self.entry.status != 200)

    @property
    def is_made_up_refusal(self):
        return bool(self.entry.refusal) and self.entry.refusal.rule == "extra"

    @property
    def is_unknown_refusal(self):
        """Its words name no cause, and no broken turn shows one, so any repair after it is a guess."""
        refusal = self.entry.refusal
        is_vague = bool(refusal) and refusal.message == INVALID and refusal.rule not in _RULES_ON_BROKEN_TURNS
        return self.is_made_up_refusal or is_vague

    def first_change_in(self, later):
        """Where the later view stops being a continuation of this one, in words. None if it never does."""
        for place, (a, b) in enumerate(zip(self.blocks, [*later.blocks, None], strict=False)):
            if not b or a.wire != b.wire or a.role != b.role:
                return f"block {place} was {a.wire} and is {b and b.wire}"
        return None

    def first_rewrite_in(self, later):
        """As `first_change_in`, but a change of packing counts too, where no cache marker moves among the entries."""
        if (change := self.first_change_in(later)) or _CACHE_MARKER.search(self.entry.raw + later.entry.raw):
            return change
        pairs = zip(history_of(self.entry.body)[:-1], history_of(later.entry.body), strict=False)
        return next((f"an entry was {then} and is {now}" for then, now in pairs if then != now), None)


@dataclass(eq=False)
class Request:
    asked: Target
    history: tuple
    habits: Habits
    url: str
    headers: dict
    body: bytes
    settings: dict
    faults: set  # that were injected while it was under way
    departed: int = 0
    time: float = 0  # of its departure, by the simulated clock
    last_try_time: float = 0
    tries: list[Try] = field(default_factory=list)
    was_cut: bool = False  # by a crash, the user or the provider, before the reply's end
    settings_at: dict = field(default_factory=dict)  # by author, at its first attempt: they may change meanwhile
    overlaps: bool = False  # another request was under way at some time
    status: int = 0  # with 0 the agent got no reply
    reply_headers: dict = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)  # as the agent got them
    received: Turn | None = None  # as the agent read it
    turn: Turn | None = None  # as the agent keeps it

    @cached_property
    def turns(self):
        return [entry for entry in self.history if isinstance(entry, Turn)]

    @cached_property
    def given(self):
        return orjson.loads(self.body)

    @cached_property
    def entries_of(self):
        """The entries that the agent wrote for each turn, as bytes, by the turn's id()."""
        runs = groupby(history_of(self.given), side_of)
        written = ([orjson.dumps(entry) for entry in entries] for side, entries in runs if side == "assistant")
        real = [entries for entries in written if AGENTS_BRIDGE.encode() not in entries[0]]
        shown = self.turns
        if len(real) < len(shown):  # a dialect of items has no entry for an empty turn
            echoes = ((turn, self.habits.echo(turn, self.asked)) for turn in shown)
            shown = [turn for turn, echo in echoes if echo.text or echo.thought or echo.calls]
        return {id(turn): [] for turn in self.turns} | dict(zip(map(id, shown), real, strict=True))

    def entries_apart_from(self, turns):
        """The history's entries, less those turns and the user's side before and after each."""
        own = {entry for turn in turns for entry in self.entries_of[id(turn)]}
        runs = [list(map(orjson.dumps, entries)) for _, entries in groupby(history_of(self.given), side_of)]
        near = {place + step for place, run in enumerate(runs) if own.intersection(run) for step in (-1, 0, 1)}
        return [entry for place, run in enumerate(runs) if place not in near for entry in run]

    def tries_at(self, author):
        return [each for each in self.tries if each.author == author]

    def is_translated(self, attempt):
        return attempt.entry.dialect != self.asked.dialect

    def continues(self, earlier):
        """Whether the agent has only added to that request and its reply, and writes them as it did."""
        is_same = all(a is b for a, b in zip((*earlier.history, earlier.turn), self.history, strict=False))
        return is_same and _is_written_alike(earlier, self)


def author_of(target):
    return _author(target.dialect, target.host, target.model)


@lru_cache
def _author(dialect, host, model):
    return dialect, host.partition(":")[0], model_behind(model)


def _is_written_alike(earlier, request):
    """After a shift, or under another name, one model is reached by asking for two. Agents write those differently."""
    then, now, habits = earlier.asked, request.asked, request.habits
    if then == now:
        return True
    is_alike = then.host == now.host and habits.skip_signatures != "foreign"
    return is_alike and all(habits.echo(t, then) == habits.echo(t, now) for t in (*earlier.turns, earlier.turn))


class Witness(Provider):
    """The double, which also tells what it read."""

    def attempt(self, url, headers, body):
        self._blocks, self._say = [], None
        answer = self.handle("POST", url, headers, body)
        return Try(self.ledger.pop(), self._blocks, self._say, answer)

    def _read(self, dialect, body):
        self._blocks = super()._read(dialect, body)
        return self._blocks

    def _next_say(self, exchange, entry):
        say = super()._next_say(exchange, entry)
        is_stall = isinstance(say, Outage) and say.kind == "stall"  # its reply comes if nobody stops waiting
        self._say = Say("Too late.") if is_stall else say if isinstance(say, Say) else None
        return say
