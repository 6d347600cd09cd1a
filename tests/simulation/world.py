"""The agents, processes and providers of one story, and the way of a request among them."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from tests.simulated import Agent, Result, Target, Turn
from tests.simulation import script
from tests.simulation.oracle import Oracle
from tests.simulation.process import Process
from tests.simulation.request import Request, Witness

MAX_SEATS = 3
_TARGETS_WINDOW = 10_000_000  # more than any other model's, so that an overflow calls for a fallback too
KEY_VARIABLE, SPARE_KEY = "WIREPRUNE_SIMULATED_KEY", "sk-spare-0123456789"


@dataclass(eq=False)
class Seat:
    """An agent, and the request that it has under way."""

    agent: Agent
    target: Target
    request: Request | None = None
    flight: Any = None


class World:
    def __init__(self, story, machine, tell=None):
        self.story, self.machine, self.tell = story, machine, tell
        self.rng, self.counts = random.Random(story.seed), Counter()
        self.provider = Witness(self._say, seed=story.seed)
        self.oracle = Oracle(self.provider, machine, story, SPARE_KEY)
        self.processes = [self._start(story.settings) for _ in range(story.processes)]
        self.seats, self._pace, self._sessions, self._recent = [], {}, 0, set()
        self._says = None
        self.seat = self._new_seat(story.cast[0])

    def _say(self, seen):
        say = self._says(seen) if self._says else script.model_says(self.rng, seen)
        if say.text == script.STOCK_ANSWER and not self.story.has_stock_answers:
            say = script.finishes(seen)
        return replace(say, **self._pace) if self._pace else say

    def _depart(self, seat):
        """Sends the seat's next request, and leaves it under way."""
        self._land(seat)
        self._prompt(seat)
        agent, process = seat.agent, self.rng.choice(self.processes)
        sent = agent.request(seat.target, stream=self.rng.random() < 0.5)
        seat.request = Request(seat.target, tuple(agent.history), agent.habits, *sent, process.settings, self._recent)
        self._recent = set()
        self.oracle.depart(seat.request)
        seat.flight = process.flight(seat.request, self.provider)
        self._advance(seat, 1)
        return seat

    def _prompt(self, seat):
        agent = seat.agent
        if len(agent.history) > self.story.max_entries:  # short conversations keep a request cheap
            agent.history, agent.session_id = [], self._new_session()
        if agent.awaits_prompt or self.rng.random() < 0.05:
            agent.prompt(script.user_says(self.rng))

    def _advance(self, seat, steps):
        """Returns whether it is still under way."""
        return all(next(seat.flight, False) is None for _ in range(steps))

    def _land(self, seat, edit=None):
        """Runs the seat's request to its end and has it judged. `edit` changes the turn that the agent keeps."""
        if not (request := seat.request):
            return
        for _ in seat.flight:
            pass
        seat.request = seat.flight = None
        request.was_cut |= any(each.answer.cut and not each.entry.outage for each in request.tries)
        reply = request.status, request.reply_headers, b"".join(request.chunks)
        request.turn = request.received = seat.agent.receive(request.asked, request.body, *reply).turn
        if request.turn and not (request.turn.text or request.turn.calls):  # agents keep no empty reply
            request.turn = None
            seat.agent.rewind()
        if request.turn and edit:
            request.turn = seat.agent.history[-1] = edit(request.turn)
        if not request.turn and request.status in (400, 404, 422) and self.rng.random() < 0.3:
            seat.agent.rewind(2)
        self._count(request)
        if self.tell:
            self.tell(request)
        self.oracle.land(request)

    def _land_all(self):
        for seat in self.seats:
            self._land(seat)

    def _cut_short(self, turn):
        if not turn.calls:
            is_signed = turn.thought and turn.thought.signature  # which may have come last
            return Turn(
                turn.text[:-2],
                None if is_signed and "deepseek" not in turn.author.model else turn.thought,
                author=turn.author,
            )
        kept = turn.calls[: self.rng.randint(1, len(turn.calls))]
        return replace(turn, calls=(*kept[:-1], replace(kept[-1], result=Result("Interrupted.", failed=True))))

    def _count(self, request):
        tries = request.tries
        if tries and tries[-1].entry.model != request.asked.model:
            request.faults.add("shift")
        self.counts.update(
            [
                ("requests", "from agents"),
                ("dialect", request.asked.dialect),
                ("style", request.settings["style"]),
                *(("injected", kind) for kind in request.faults),
            ]
        )
        self.counts.update(("outage", kind) for kind in {each.entry.outage for each in tries} if kind)
        if request.turn and request.is_translated(tries[-1]):
            self.counts["translated", f"{request.asked.dialect} to {tries[-1].entry.dialect}"] += 1
        self.counts["requests", "to providers"] += len(tries)
        self.counts["requests", "answered in translation"] += bool(request.turn) and request.is_translated(tries[-1])
        self.counts["requests", "rewritten"] += bool(tries) and tries[0].entry.raw != request.body

    def _new_seat(self, target):
        agent = Agent(None, self.story.habits, tools=script.TOOLS, session_id=self._new_session())
        agent.run_tool = lambda _name, args: script.tool_gives(self.rng, args)
        return self._add(Seat(agent, target))

    def _add(self, seat):
        self.seats.append(seat)
        if len(self.seats) > MAX_SEATS:
            self._land(self.seats.pop(1 if self.seats[0] is self.seat else 0))
        return seat

    def _new_session(self):
        self._sessions += 1
        return f"session-{self._sessions}"

    def _start(self, settings):
        return Process(self.machine.folder, self._with_shift(settings))

    def _start_again(self, *, loses_backlog):
        self.oracle.stopped(loses_backlog=loses_backlog)
        self.processes = [self._start(process.settings) for process in self.processes]

    def _with_shift(self, settings):
        if not (shift := self.story.shift):
            return settings
        target = {"model": shift.to.model, "dialect": shift.to.dialect, "context_window": _TARGETS_WINDOW}
        if shift.url:
            target |= {"url": shift.url, "key_env": KEY_VARIABLE}
        when = f"({self.story.condition}) && model.endsWith('/{shift.source.model}')"
        rules = [{"name": "rule", "when": when, "use": "other", "revert": "%" in when}] if self.story.condition else []
        fallback = [{"from": shift.source.model, "use": ["other"]}]
        return settings | {"shift": {"targets": {"other": target}, "rules": rules, "fallback": fallback, "timeout": 60}}
