"""Plays a story: each kind of move is a method."""

import random
import sqlite3
from contextlib import suppress

from tests.double.outages import KINDS as OUTAGE_KINDS
from tests.rig.carrying import HungUp
from tests.simulated import Prompt
from tests.simulation import script
from tests.simulation.machine import Killed
from tests.simulation.story import settings_of
from tests.simulation.world import Seat, World


class Player(World):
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
            seat.request.was_cut = True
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

    def next_day(self):
        """The day's work ends, and by the next prompt every outage and cooldown is over."""
        self._land_all()
        self._says = script.finishes
        self.step()
        self._says = None
        self.provider.outages.clear()
        self.machine.now += 90_000
        self.step()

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
                seat.request.was_cut = True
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
        kind, times = rng.choice(OUTAGE_KINDS), rng.choice([1, 1, 3, None])
        self.provider.outage(kind, model=target.model, times=times, in_stream=rng.random() < 0.3)

    def unknown_refusal(self):
        self._land_all()  # a request's attempts are judged by one set of rules
        for rule in self.rng.sample(script.UNKNOWN_RULES, self.rng.randint(1, 2)):
            wording = " ".join(self.rng.choices(script.WORDS, k=6))
            self.provider.add_rule(rule, wording, status=self.rng.choice([400, 400, 404, 422]))

    def passing_refusal(self):
        """One view is refused for no reason, however often it is sent. The request after it must have lost nothing."""
        self._land_all()
        bodies = []

        def is_first_view(exchange):
            bodies.append(exchange.body)
            return exchange.body == bodies[0]

        rule = self.provider.add_rule(is_first_view, " ".join(self.rng.choices(script.WORDS, k=6)))
        self.step()
        self.provider.extra_rules.remove(rule)
        self.step()
