"""Sample bodies, and changes to them that keep them JSON."""

import ast
import json
import re

from mitmproxy import io

from tests.double import Provider, Say
from tests.fuzz.readers import PATHS
from tests.rig import ROOT
from tests.rig.cast import BY_DIALECT
from tests.simulated import Agent, Habits
from wireprune.catalog.routes import RouteTable

ODD_VALUES = [None, True, 0, -1, 1.5, 2**70, "", " ", "\ud800", [], {}, [None], [[]], [{}], {"": {}}]


def samples(reader):
    for number, dialect in enumerate(PATHS):
        provider = Provider(lambda _: Say("Hi.", "Hmm.", [("read", {"path": "a"})], searches=["q"]), seed=1)
        agent = Agent(provider.send, Habits(cache_markers=True, system_messages=True))
        for stream in (True, False, True):
            agent.prompt("Go.")
            outcome = agent.step(BY_DIALECT[dialect], stream=stream)
            yield bytes([number]) + (outcome.sent if reader == "request" else outcome.body)


def captured_samples(reader):
    for path in (ROOT / "flows").glob("*.flows"):
        with path.open("rb") as file:
            flows = [flow for flow in io.FlowReader(file).stream() if flow.response and flow.request.content]
        for flow in flows[2::3]:
            if route := RouteTable([]).route("any", 443, flow.request.path, any_host=True):
                body = (flow.request if reader == "request" else flow.response).content
                short = re.sub(rb'("(?:[^"\\]|\\.){0,40}+)(?:[^"\\]|\\.)*+"', rb'\1"', body)
                yield bytes([list(PATHS).index(route.endpoint.dialect)]) + short


def vocabulary():
    """The keys and types that the dialects look for."""
    files = (ROOT / "addon/wireprune/wire/dialects").glob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    return sorted(
        {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str) and " " not in n.value}
    )


WORDS = vocabulary()


def reshape(value, rng):
    """Random bytes seldom stay JSON, so most mutations change one value, key or item instead."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        action = rng.random()
        if action < 0.8:
            value[key] = reshape(value[key], rng)
        elif action < 0.86:
            del value[key]
        elif isinstance(value, dict):
            value[rng.choice(WORDS)] = rng.choice([value[key], reshape(None, rng)])
        else:
            value.insert(rng.randrange(len(value)), value[key])
        return value
    word = rng.choice(WORDS)
    return rng.choice([word, {word: value}, [value], json.loads(json.dumps(rng.choice(ODD_VALUES)))])


def reshaped(data, rng):
    """One line of the input, changed. None if that line holds no JSON."""
    lines = data[1:].split(b"\n")
    index = rng.randrange(len(lines))
    before, brace, rest = lines[index].partition(b"{")
    try:
        lines[index] = before + json.dumps(reshape(json.loads(brace + rest), rng)).encode()
    except (ValueError, RecursionError):
        return None
    other_settings = bytes([(data[0] + len(PATHS)) % 240])
    return (other_settings if rng.random() < 0.1 else data[:1]) + b"\n".join(lines)
