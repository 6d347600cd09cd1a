"""Plays a story: each kind of move is a method."""

import random
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tests.simulated import Agent, Prompt, Result, Target, Turn
from tests.simulation import script
from tests.simulation.machine import Killed
from tests.simulation.oracle import Oracle
from tests.simulation.process import HungUp, Process
from tests.simulation.request import Request, Witness
from tests.simulation.story import settings_of

MAX_SEATS = 3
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
        self.oracle = Oracle(self.provider, machine, story.shift, SPARE_KEY)
        self.processes = [self._start(story.settings) for _ in range(story.processes)]
        self.seats, self._pace, self._sessions, self._recent = [], {}, 0, set()
        self._says = None
        self.seat = self._new_seat(story.cast[0])

    def play(self):
        for move in self.story.moves:
            self.rng.seed(move.seed)
            self.machine.now += self.rng.choice([1, 5, 20, 400])
            if self.machine.is_faulty and self.rng.random() < 0.2:
                self.machine.mend()
            if self.rng.random() < 0.15:
                self.provider.extra_rules.clear()
                self.provider.outages.clear()
            if self.rng.random() < 0.2:
                self.seat = self.rng.choice(self.seats)
            if self.tell:
                self.tell(move.kind + " (the disk is failing)" * self.machine.is_faulty)
            if move.kind != "step":
                self._recent.add(move.kind)
            getattr(self, move.kind)()
        self._land_all()
        self.oracle.inspect_state()

    # What agents do

    def step(self):
        self._land(self._depart(self.seat))

    def switch(self):
        self._land(self.seat)
        self.seat.target = self.rng.choice(
            [target for target in self.story.cast if target != self.seat.target] or [self.seat.target]
        )
        self.step()

    def begin(self):
        self.seat = self._new_seat(self.rng.choice(self.story.cast))

    def fork(self):
        agent = self.seat.agent
        twin = agent.fork(self.rng.choice([agent.session_id, self._new_session()]))
        self.seat = self._add(Seat(twin, self.seat.target))

    def rewind(self):
        self._land(self.seat)
        self.seat.agent.rewind(self.rng.randint(1, 3))

    def ask_another(self):
        """The same question goes to another model, which may well give the same answer. Either one is kept."""
        self._land(self.seat)
        self._prompt(self.seat)
        seed, other = self.rng.random(), self.seat
        self.fork()
        self.seat.target = self.rng.choice(self.story.cast)
        for seat in (other, self.seat):
            self._says = lambda seen: script.says_the_same(random.Random(seed), self.rng, seen)
            self._land(self._depart(seat))
        self._says = None

    def compact(self):
        """The summary replaces all but the last few entries."""
        self._land(self.seat)
        agent = self.seat.agent
        asking = Seat(agent.fork(agent.session_id), self.seat.target)
        asking.agent.prompt(script.SUMMARY_REQUEST)
        self._land(self._depart(asking))
        kept = agent.history[len(agent.history) - self.rng.randint(0, min(4, len(agent.history))) :]
        agent.history = [Prompt(f"Summary: {script.user_says(self.rng)}"), *kept]

    def interrupt(self):
        """The provider or the user cuts a reply off. The agent may keep some of what it got."""
        how = self.rng.choice(["provider", "user", "keeps part"])
        self._land(self.seat)
        self._pace = {"cut_after": self.rng.randrange(1200)} if how == "provider" else {}
        seat = self._depart(self.seat)
        self._pace = {}
        if how == "user" and self._advance(seat, self.rng.randrange(12)):
            with suppress(StopIteration, HungUp):
                seat.flight.throw(HungUp())
        self._land(seat, edit=self._cut_short if how == "keeps part" else None)

    def overlap(self):
        """Two branches of one conversation ask one model at once, and the first may stay under way."""
        self._land(self.seat)
        first = self.seat
        first.target = self.rng.choice(self.story.cast)
        self.fork()
        self.seat.agent.rewind(self.rng.randrange(3))
        for seat in self.rng.sample([first, self.seat], 2):
            self._advance(self._depart(seat), self.rng.choice([0, 0, 3, 8]))
        self._land(self.seat)
        if first not in self.seats:
            self._land(first)

    def bypass(self):
        """A turn that wireprune never sees."""
        self._land(self.seat)
        self._prompt(self.seat)
        agent, target = self.seat.agent, self.seat.target
        url, headers, body = agent.request(target)
        answer = self.provider.attempt(url, headers, body).answer
        agent.receive(target, body, answer.status, answer.headers, answer.body)

    # What befalls wireprune

    def restart(self):
        self._land_all()
        for process in self.processes:
            process.stop()
        self._start_again(loses_backlog=self.machine.is_faulty)

    def crash(self):
        """Between two chunks, after the last, or inside a transaction."""
        seat = self._depart(self.seat)
        if self.machine.is_faulty or self.rng.random() < 0.6:
            self._advance(seat, self.rng.choice([1, 4, 8, len(seat.request.tries[-1].answer.chunks)]))
        else:
            self.machine.kill_at_write(self.rng.randrange(8))
            with suppress(Killed):
                self._advance(seat, 1000)
            self.machine.mend()
        self.machine.drop_connections()
        for seat in self.seats:
            if seat.flight:
                seat.request.faults.add("crash")
                seat.flight.close()
        self._land_all()
        self._start_again(loses_backlog=True)

    def settings(self):
        self.rng.choice(self.processes).configure(self._with_shift(settings_of(self.rng)))

    def off(self):
        self._land_all()
        before = [process.settings for process in self.processes]
        for process in self.processes:
            process.configure(process.settings | {"mode": "off"})
        self.step()
        for process, settings in zip(self.processes, before, strict=True):
            process.configure(settings)

    def lock(self):
        self.machine.mend()
        self.machine.hold_lock()
        self.oracle.disk_fails()

    def failing_write(self):
        self.machine.mend()
        self.machine.fail_writes(self.rng.choice([sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR]), self.rng.randrange(12))
        self.oracle.disk_fails()

    # What providers do

    def outage(self):
        shift, rng = self.story.shift, self.rng
        target = rng.choice([self.seat.target, *(shift[:2] if shift else ())])
        kind, times = rng.choice(["rate", "quota", "plan", "overload", "context"]), rng.choice([1, 1, 3, None])
        self.provider.outage(kind, model=target.model, times=times, in_stream=rng.random() < 0.3)

    def unknown_refusal(self):
        self._land_all()  # a climb is judged by one set of rules
        for rule in self.rng.sample(script.UNKNOWN_RULES, self.rng.randint(1, 2)):
            wording = " ".join(self.rng.choices(script.WORDS, k=6))
            self.provider.add_rule(rule, wording, status=self.rng.choice([400, 400, 404, 422]))

    # The way of a request

    def _say(self, seen):
        return replace(self._says(seen) if self._says else script.model_says(self.rng, seen), **self._pace)

    def _depart(self, seat):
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
        if not (request := seat.request):
            return
        for _ in seat.flight:
            pass
        seat.request = seat.flight = None
        reply = request.status, request.reply_headers, b"".join(request.chunks)
        request.turn = seat.agent.receive(request.asked, request.body, *reply).turn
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
        self.counts["requests", "to providers"] += len(tries)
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
        target = {"model": shift.to.model, "dialect": shift.to.dialect}
        if shift.url:
            target |= {"url": shift.url, "key_env": KEY_VARIABLE}
        when = f"({self.story.condition}) && model.endsWith('/{shift.source.model}')"
        rules = [{"name": "rule", "when": when, "use": "other", "revert": "%" in when}] if self.story.condition else []
        fallback = [{"from": shift.source.model, "use": ["other"]}]
        return settings | {"shift": {"targets": {"other": target}, "rules": rules, "fallback": fallback}}
