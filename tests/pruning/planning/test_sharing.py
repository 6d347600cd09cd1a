"""One model under two names is one author, with one view."""

from dataclasses import replace

import pytest

from tests.double import Provider
from tests.rig import Wire
from tests.rig.cast import CHAT, EARLIER, GPT, OPUS, history_of, long_output
from tests.simulated import LOOKALIKES, TARGETS, Agent, Habits
from wireprune.catalog import names

DATED_OPUS = OPUS._replace(model=f"{OPUS.model}-20261101")
CONVERSE, ROUTED, OLLAMA = TARGETS["converse"], TARGETS["openrouter"], TARGETS["ollama"]
PAIRS = [
    (OPUS, DATED_OPUS),
    (GPT, GPT._replace(model="gpt-5.5-2026-04-23")),
    (ROUTED, ROUTED._replace(model=f"{ROUTED.model}:nitro")),
    (OLLAMA, OLLAMA._replace(model="llama3.3:latest")),
    (CONVERSE, CONVERSE._replace(model=CONVERSE.model.replace("us.", "global."))),
    (CONVERSE, CONVERSE._replace(host="bedrock-runtime.us-east-1.api.aws")),
]


class Faithful(Agent):
    """An agent that sends its history in one form under both names."""

    def __init__(self, send, first, second):
        super().__init__(send, run_tool=long_output)
        self._names = first, second

    def request(self, target, **more):
        if target in self._names:
            self.history = [
                replace(turn, author=target) if getattr(turn, "author", None) in self._names else turn
                for turn in self.history
            ]
        return super().request(target, **more)


def talk(wire, agent, target):
    assert agent.run(target, "Go on.")[-1].ok
    return history_of(wire.sent)


def extends(later, earlier):
    return later[: len(earlier)] == earlier


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=[second.model for _, second in PAIRS])
def test_the_view_only_grows_across_names_and_settings(first, second, wire, provider):
    agent = Faithful(wire.send, first, second)
    talk(wire, agent, EARLIER)
    view = talk(wire, agent, first)
    for target, style in ((second, "record"), (first, "inline"), (second, "inline")):
        wire.configure(style=style, threshold=300, head=50, tail=50)
        before, view = view, talk(wire, agent, target)
        assert extends(view, before)

    assert len(provider.ledger[-1].calls) == 8
    assert not provider.refusals
    assert wire.runtime.gateway.totals["switches"] == 1


@pytest.mark.parametrize("alias", [CHAT, OPUS], ids=["chat", "claude"])
def test_an_alias_does_not_join_two_snapshots(alias, wire, provider):
    older, newer = (alias._replace(model=f"{alias.model}-{date}") for date in ("20260101", "20260601"))
    agent = Agent(wire.send, Habits(foreign_thinking="drop"))
    agent.run(older, "Start.")
    agent.run(alias, "Go on.", max_steps=1)
    agent.step(newer)

    first_calls = [call.args for turn in agent.history[1:3] for call in turn.calls]
    assert first_calls
    assert not [call for call in provider.ledger[-1].calls if call.args in first_calls]


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(("first", "second"), PAIRS[:2], ids=["claude", "gpt"])
def test_views_that_parted_before_the_names_were_joined_both_stay(first, second, shortcuts, tmp_path, monkeypatch):
    provider = Provider(seed=1)
    wire = Wire(provider, tmp_path, shortcuts=shortcuts)
    agent, views = Faithful(wire.send, first, second), {}
    with monkeypatch.context() as as_released:
        as_released.setattr(names, "_name_of", lambda author: names._Name(author, ""))
        names.same_model.cache_clear()
        for target in (first, second):
            views[target] = talk(wire, agent, target)
    names.same_model.cache_clear()
    assert len(provider.ledger[-1].calls) == 2

    wire.restart()
    for target in (first, second, second, first, second):
        before, views[target] = views[target], talk(wire, agent, target)
        assert extends(views[target], before)
    assert not provider.refusals
    wire.close()


@pytest.mark.parametrize("target", [ROUTED, LOOKALIKES["zai"]], ids=["openrouter", "zai"])
@pytest.mark.parametrize("order", [1, -1], ids=["added", "removed"])
def test_borrowed_rules_rename_no_author(target, order, wire, provider):
    agent, (earlier, later) = Agent(wire.send), [[], [f"{target.host}=strict"]][::order]
    wire.restart(hosts=earlier)
    talk(wire, agent, EARLIER)
    before = talk(wire, agent, target)
    wire.restart(hosts=later, style="record")

    assert extends(talk(wire, agent, target), before)
    assert len(provider.ledger[-1].calls) == 4


@pytest.mark.parametrize(
    ("host", "model"), [("api.xiaomimimo.com", "any-name"), ("gateway.test", "xiaomi/MiMo-V2.5")], ids=["host", "model"]
)
def test_mimo_gets_its_reasoning_field(host, model, wire):
    agent = Agent(wire.send, Habits(foreign_thinking="drop"))
    wire.configure(style="inline")
    agent.run(CHAT, "Start.")
    agent.run(CHAT._replace(host=host, model=model), "Go on.", max_steps=1)

    assert {entry.get("reasoning_content") for entry in wire.sent["messages"] if entry["role"] == "assistant"} == {""}


def test_a_repair_under_one_name_holds_under_the_other(wire, provider):
    agent = Faithful(wire.send, OPUS, DATED_OPUS)
    agent.run(OPUS, "Start.")
    agent.run(DATED_OPUS, "Go on.")
    agent.system = "An edit, which unbinds all thinking so far."
    agent.run(OPUS, "And on.")
    agent.run(DATED_OPUS, "And back.")

    assert len(provider.refusals) == 1
    assert "[result of" not in str(wire.sent)
