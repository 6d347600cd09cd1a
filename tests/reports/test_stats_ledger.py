"""`wireprune stats` against the double's own books, through a real proxy process."""

import json

from tests.reports.samples import converse, new_agent
from tests.rig import Client, wireprune, wireprune_serve
from tests.simulated import TARGETS

EVERY_DIALECT = [TARGETS[name] for name in ("opus", "gpt", "gemini", "interactions", "deepseek", "converse")]
EVERY_DIALECT.append(TARGETS["ollama"]._replace(host="ollama.com"))


def billed(entries):
    # Ollama's replies have no field for cached tokens, so wireprune never sees that count.
    usages = [entry.usage._replace(cache_read=0) if entry.dialect == "ollama" else entry.usage for entry in entries]
    return {name: sum(getattr(usage, name) for usage in usages) for name in usages[0]._fields}


def test_totals_equal_the_ledger_across_all_dialects(home, provider, server):
    with wireprune_serve(home, server=server) as proxy, Client(proxy) as client:
        agent = new_agent(client.send)
        for stream in (True, False):
            for target in EVERY_DIALECT:
                assert all(outcome.ok for outcome in agent.run(target, f"Go on, {target.model}.", stream=stream))
        provider.fail(529)
        assert agent.run(TARGETS["opus"], "This one fails.")[0].status == 529
        converse(new_agent(client.send, "other"), TARGETS["sonnet"])
        while_running = wireprune(home, "stats", "billing", "--json", "--state", home / "state")
    everything = json.loads(wireprune(home, "stats", "--json", "--state", home / "state").stdout)
    chosen, own = json.loads(while_running.stdout), [e for e in provider.ledger if e.model != TARGETS["sonnet"].model]

    assert len({entry.dialect for entry in own}) == 7
    assert everything["totals"]["reported"] == billed(provider.ledger)
    assert everything["totals"]["requests"] == len(provider.ledger)
    assert chosen["totals"]["reported"] == billed(own)
    assert all(chosen["totals"]["reported"].values())
    assert (chosen["totals"]["requests"], chosen["totals"]["switches"]) == (len(own), 13)
    assert chosen["totals"]["left_out"]["without_usage"] == 0
    assert len(chosen["models"]) == 7
    for model in chosen["models"]:
        assert model["totals"]["reported"] == billed([entry for entry in own if entry.model == model["model"]])
    assert chosen["conversations"][0]["prefix_moves"] == []
