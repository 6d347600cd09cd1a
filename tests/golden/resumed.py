"""Conversations that were translated, cut to fit or repaired, each up to the request that its agent sends next.

They need settings and a provider of their own, so they share a second map, in the release's folder `resumed/`:

    sessions.sql.gz  The map before any of the next requests.
    requests.json    Each next request, its `shift` settings, and the `prefix` that its first attempt carried.
"""

import json
from functools import partial
from itertools import permutations

from tests.double import Provider, work_then_answer
from tests.double.exchange import Answer
from tests.double.rules.broken_turns import refuse_broken_turns
from tests.golden import release
from tests.rig.cast import BY_DIALECT, EARLIER
from tests.simulated import Agent, Habits
from tests.simulated.breakage import BREAKS, CarelessAgent, CarelessHabits
from tests.translation.shifted import HOMES, SPARES

KEY_VARIABLE = "SPARE_KEY"
_PREFIX_KEYS = (*release.HISTORY_KEYS, "system", "systemInstruction", "instructions", "tools")


def _by_rule(target):
    return {"targets": {"spare": target}, "rules": [{"name": "always", "when": "true", "use": "spare"}]}


def _translated(wire, name, client, other):
    agent = Agent(wire.send, Habits(session_header="x-session-id"), session_id=name)
    assert agent.run(HOMES[client], f"Start {name}.")[-1].ok
    wire.restart(shift=_by_rule(SPARES[other] | {"dialect": other, "key_env": KEY_VARIABLE}))
    assert agent.run(HOMES[client], "Go on.")[-1].ok
    agent.prompt("And on.")
    return agent, HOMES[client]


def _cut(wire, name, target):
    agent = Agent(wire.send, Habits(session_header="x-session-id"), session_id=name)
    agent.run_tool = lambda _, arguments: f"{arguments['path']} says " + "some words " * 130
    wire.provider.script = work_then_answer(steps=99)
    wire.restart(shift=_by_rule({"model": f"{target.model}-small", "dialect": target.dialect, "context_window": 4000}))
    assert agent.run(target, f"Start {name}.", max_steps=10)[-1].ok
    assert b"to fit the context window" in wire.provider.ledger[-1].raw
    return agent, target


def _repaired(wire, name, target):
    agent = CarelessAgent(wire.send, CarelessHabits(session_header="x-session-id"), session_id=name)
    assert agent.run(EARLIER, f"Start {name}.")[-1].ok
    wire.provider.script = work_then_answer(steps=99, parallel=2)
    for kind, broken in BREAKS.items():
        agent.prompt(f"Next, {kind}.")
        assert agent.step(target).ok
        agent.history[-1] = broken(agent.history[-1])
    refuse_broken_turns(wire.provider)
    agent.prompt("Carry on.")
    assert agent.step(target).ok
    return agent, target


STORIES = {
    **{f"{a} translated to {b}": partial(_translated, client=a, other=b) for a, b in permutations(HOMES, 2)},
    **{f"{dialect} cut to fit": partial(_cut, target=target) for dialect, target in BY_DIALECT.items()},
    **{f"{dialect} repaired": partial(_repaired, target=target) for dialect, target in BY_DIALECT.items()},
}


def play(wire):
    """Plays every story, and returns their next requests."""
    requests = []
    for seed, (name, story) in enumerate(STORIES.items()):
        wire.provider = Provider(seed=seed)
        wire.restart(shift={})
        agent, target = story(wire, name)
        url, headers, body = agent.request(target)
        requests.append(
            {"name": name, "shift": wire.settings["shift"], "url": url, "headers": headers, "body": body.decode()}
        )
    return requests


def first_prefix(wire, request):
    """What a provider would cache of the request's first attempt. The attempt gets no answer, so it adds no turn."""
    bodies = []

    def upstream(_method, _url, _headers, body):
        bodies.append(json.loads(body))
        return Answer(529, {}, [])

    wire.restart(shift=request["shift"])
    wire.exchange(request["url"], request["headers"], request["body"].encode(), upstream)
    return {key: value for key, value in bodies[0].get("request", bodies[0]).items() if key in _PREFIX_KEYS}
