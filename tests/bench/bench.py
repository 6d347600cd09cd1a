"""Sends each request to every arm, in a shuffled order, and gathers the figures into a table."""

import random
from collections import defaultdict
from itertools import count
from statistics import mean

from tests.bench import arms
from tests.bench.history import Conversation

BARE, OURS, OTHER, CROWDED = "bare", "wireprune", "other checkout", "crowded map"
PRUNERS = (OURS, OTHER, CROWDED)


class Samples(defaultdict):
    """By arm."""

    def __init__(self):
        super().__init__(list)

    def cpu(self, average=mean):
        return {name: average([sample.cpu for sample in taken]) for name, taken in self.items()}


def ratios(figures, bases):
    return {name: figure / bases[name] for name, figure in figures.items() if bases.get(name)}


class Bench:
    def __init__(self, server, everyone, scale, checkouts=None):
        """`checkouts` has the folder of programs for each arm that is a checkout of wireprune."""
        self.checkouts = checkouts or {}
        self.server, self._everyone, self._scale = server, {arm.name: arm for arm in everyone}, scale
        self._rng, self._seeds, self._rows = random.Random(1), count(), []
        self.choose()

    def choose(self, *more):
        """The arms of the next requests."""
        self.arms = [arm for name, arm in self._everyone.items() if name in (BARE, OURS, OTHER, *more)]
        for arm in self.arms:
            arm.connect()

    def arm(self, name):
        """None if it is not in this run."""
        return self._everyone.get(name)

    def shuffled(self, items):
        return self._rng.sample(items, len(items))

    def scaled(self, number):
        return max(1, round(number * self._scale))

    def restart(self):
        for arm in self.arms:
            arm.restart()

    def ask(self, request, samples=None, own_calls=None):
        path, body, self.server.reply = request
        for arm in self.shuffled(self.arms):
            sample = arm.ask(path, body)
            if samples is not None:
                samples[arm.name].append(sample)
            if own_calls is not None and arm.name in (OURS, CROWDED):
                received = self.server.received
                calls = received.count(b'"type":"tool_use"') + received.count(b'{"functionCall":')
                if calls != own_calls:
                    raise SystemExit(f"{arm.name} sent {calls} calls, but the target had made {own_calls}")

    def conversation(self, dialect, size=0):
        """The first model answers a history of that size, which makes all of it that model's own."""
        conversation = Conversation(dialect, next(self._seeds))
        conversation.grow(size)
        path, body, self.server.reply = conversation.advance(dialect.models[0], small=True)
        for arm in self.arms:
            if arm.name not in arms.PEERS:
                arm.ask(path, body)
        conversation.own_calls = 0
        return conversation

    def step(self, conversation, samples=None, **reply):
        """The second model takes a small turn."""
        request = conversation.advance(conversation.dialect.models[1], small=True, **reply)
        self.ask(request, samples, conversation.own_calls)
        conversation.own_calls += reply.get("calls", 1)

    def switched(self, dialect, size, samples=None):
        self.step(conversation := self.conversation(dialect, size), samples)
        return conversation

    def against_bare(self, load, seconds, target=None):
        self.row(
            load,
            ratios(seconds, dict.fromkeys(seconds, seconds[BARE])) | {BARE: f"{seconds[BARE] * 1000:.1f} ms"},
            target,
        )

    def row(self, load, figures, target=None):
        self._rows.append((load, figures, target))

    def table(self):
        names = [name for name in (BARE, OURS, OTHER, *arms.PEERS) if name in self._everyone]
        lines = [["Load", *names, "Target"], ["---"] * (len(names) + 2)]
        for load, figures, target in self._rows:
            verdict = f"{target}{', missed' * (figures[OURS] > target)}" if target else ""
            if OTHER in figures and figures[OURS] > figures[OTHER]:
                verdict = f"{verdict}; above the other".removeprefix("; ")
            lines.append([load, *(_cell(figures.get(name, "")) for name in names), verdict])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(figure):
    return figure if isinstance(figure, str) else f"{figure:.2f}" if figure < 20 else f"{figure:,.0f}"
