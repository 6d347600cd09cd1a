"""Follows the README and the manual, section by section, with the commands and configs that they show."""

import json
import re
import socket
import sys

import pytest

from tests.docs.pages import GUIDES, blocks, lines_missing_from, read, sections
from tests.docs.reader import DEEPSEEK_KEY, SESSION, VAULT_KEY, Reader
from tests.double import work_then_answer
from tests.rig import ROOT
from tests.rig.cast import text_on
from tests.simulated import Agent, Habits, Target

OPUS, SONNET, DEEPSEEK, QWEN = "claude-opus-5-5", "claude-sonnet-5-5", "deepseek-v4-pro", "qwen3"
LOGIN = "dummy-key"  # The simulated agent's bearer token.
SECTIONS = {heading: text for page in GUIDES for heading, text in sections(page).items() if blocks(text)}
FOLLOWERS = {}


def follows(heading):
    return lambda follower: FOLLOWERS.setdefault(heading, follower)


def claude(model):
    return Target("anthropic", "api.anthropic.com", model)


def who_finishes(provider, agent, model=OPUS):
    """Gives the agent a task, and returns the model that answered its last request."""
    outcome = agent.run(claude(model), "Go on.")[-1]
    assert outcome.ok, outcome.body
    return provider.ledger[-1].model


def keys_of(value):
    if isinstance(value, dict):
        return {*value, *keys_of([*value.values()])}
    return {key for item in value for key in keys_of(item)} if isinstance(value, list) else set()


@follows("wireprune")
def first_screen(reader, provider):
    reader.skips("pip install")
    assert reader.types("wireprune doctor --probe").count("answered with a tool call") == 2
    assert {entry.model for entry in provider.ledger} == {DEEPSEEK, QWEN}
    with reader.starts("wireprune run") as agent:
        assert who_finishes(provider, agent) == OPUS
        provider.outage("plan", host="api.anthropic.com", at_step=1)
        assert who_finishes(provider, agent) == DEEPSEEK
        provider.outage("quota", host="api.deepseek.com")
        assert who_finishes(provider, agent) == QWEN
    assert provider.hosts_that_saw(DEEPSEEK_KEY) == {"api.deepseek.com"}
    reader.skips("make test")


@follows("What it does")
def own_mitmdump(reader, provider):
    reader.swaps["-p 8080"] = "-p 0"
    with reader.starts_mitmdump() as proxy:
        reader.swaps[":8080"] = f":{proxy.port}"
        with reader.starts("HTTPS_PROXY=") as agent:
            assert [who_finishes(provider, agent, model) for model in (OPUS, SONNET)] == [OPUS, SONNET]
    assert not any(entry.foreign_calls for entry in provider.ledger)


@follows("Install")
def install(reader, provider):
    reader.skips("pip install")
    checks = reader.types("wireprune doctor")
    assert f"{reader.home}/.config/wireprune/config.json" in checks
    assert f"{reader.home}/.local/state/wireprune" in checks
    assert "[result of " in reader.types("wireprune demo")
    assert not provider.ledger


@follows("Keep working when the quota ends")
def quota(reader, provider):
    del reader.environment["OLLAMA_HOST"]
    with reader.starts("wireprune run") as agent:
        provider.outage("plan", host="api.anthropic.com", at_step=1)
        assert who_finishes(provider, agent) == DEEPSEEK
    assert provider.hosts_that_saw(LOGIN) == {"api.anthropic.com"}

    reader.types("wireprune init")
    assert DEEPSEEK_KEY not in (reader.home / ".config/wireprune/config.json").read_text()
    provider.ledger.clear()
    reader.types("wireprune doctor --probe")
    assert {(entry.model, *entry.keys) for entry in provider.ledger} == {(DEEPSEEK, DEEPSEEK_KEY)}


@follows("Switch models")
def switch(reader, provider):
    provider.script = work_then_answer(steps=3)
    with reader.starts("wireprune run") as agent:
        assert [who_finishes(provider, agent, model) for model in (OPUS, SONNET)] == [OPUS, SONNET]
        reader.seen += text_on("user", provider.ledger[-1].body) + "\n"
        assert who_finishes(provider, agent) == OPUS
        assert len(provider.ledger[-1].calls) == 6  # Its own, from both of its tasks.

        reader.types("wireprune shift to")
        assert who_finishes(provider, agent) == DEEPSEEK
        reader.types("wireprune status")
        reader.types("wireprune shift reset")
        assert who_finishes(provider, agent) == OPUS
    assert not provider.refusals
    assert not any(entry.foreign_calls for entry in provider.ledger)


@follows("Free a stuck conversation")
def stuck(reader, provider):
    direct = Agent(provider.send, Habits(session_header="x-claude-code-session-id"))
    who_finishes(provider, direct)
    provider.account = "another-account"  # Its signatures are no longer valid.
    assert direct.run(claude(OPUS), "Go on.")[-1].status == 400

    with reader.starts("wireprune run") as agent:
        agent.history = direct.history
        assert who_finishes(provider, agent) == OPUS
        refused = len(provider.refusals)
        assert who_finishes(provider, agent) == OPUS
    assert len(provider.refusals) == refused


@follows("Use a local model")
def local_model(reader, provider):
    with reader.starts("wireprune run") as agent:
        provider.outage("overload", host="api.anthropic.com")
        assert who_finishes(provider, agent) == QWEN
    assert not provider.ledger[-1].keys

    reader.saves()
    provider.ledger.clear()
    assert "answered with a tool call" in reader.types("wireprune doctor --probe")
    assert {(entry.host, entry.model) for entry in provider.ledger} == {("localhost", QWEN)}


@follows("Switch by rule")
def rules(reader, provider):
    reader.saves()
    with reader.starts("wireprune run") as agent:
        assert who_finishes(provider, agent) == OPUS
        reader.types("wireprune shift away")
        assert who_finishes(provider, agent) == SONNET
        reader.types("wireprune shift status")
        reader.types("wireprune shift back")
        assert who_finishes(provider, agent) == OPUS


@follows("Use a subscription login")
def subscription(reader, provider):
    del reader.environment["DEEPSEEK_API_KEY"]
    provider.keys = {"api.anthropic.com": LOGIN, "api.deepseek.com": VAULT_KEY}
    reader.saves()
    with reader.starts("wireprune run") as agent:
        provider.outage("plan", model=OPUS)
        assert who_finishes(provider, agent) == SONNET
        provider.outage("plan", model=SONNET)
        assert who_finishes(provider, agent) == DEEPSEEK
        printed = [json.loads(reader.shell(f"wireprune {name} --json")) for name in ("stats", "status", "shift status")]
    assert provider.hosts_that_saw(LOGIN) == {"api.anthropic.com"}
    stored = b"".join(file.read_bytes() for file in reader.home.rglob("*") if file.is_file())
    assert not re.search(f"{LOGIN}|{VAULT_KEY}".encode(), stored + reader.seen.encode())

    # This story fills most of the reports, so it also checks their keys against the reference.
    assert {key for key in keys_of(printed) if f"`{key}`" not in read(ROOT / "docs/reference/reports.md")} == set()


@follows("See what was sent")
def reports(reader, provider):
    with reader.starts("wireprune run --record") as agent:
        for model in (OPUS, SONNET):
            who_finishes(provider, agent, model)
    assert LOGIN.encode() not in (reader.home / "session.flows").read_bytes()
    assert "[result of read]" in reader.types("wireprune replay")
    reader.types("wireprune replay")
    assert "[result of read]" in (reader.home / "session.html").read_text(encoding="utf-8")
    assert all(
        model in reader.types(command) for command, model in [("wireprune stats", OPUS), ("wireprune status", SONNET)]
    )

    status_line = json.loads(reader.saves("~/.claude/settings.json").read_text())["statusLine"]
    assert SONNET in reader.shell(status_line["command"], json.dumps({"session_id": SESSION}))


@follows("Uninstall")
def uninstall(reader, provider):
    reader.shell("wireprune init")
    with reader.agent_under("wireprune run -- claude") as agent:
        who_finishes(provider, agent)
    reader.types("wireprune forget --all")
    assert json.loads(reader.shell("wireprune stats --json"))["conversations"] == []
    reader.skips("pip uninstall")
    reader.types("rm ")
    assert [file for file in reader.home.rglob("*") if file.is_file()] == []


@pytest.mark.parametrize("heading", SECTIONS | FOLLOWERS)
def test_a_section_works_as_written(heading, provider, server, tmp_path):
    assert heading in FOLLOWERS, "this section shows a block, and nothing here follows it"
    reader = Reader(SECTIONS[heading], tmp_path, server)
    FOLLOWERS[heading](reader, provider)
    reader.finishes()


def test_no_block_is_left_out():
    assert sum(len(blocks(text)) for text in SECTIONS.values()) == sum(len(blocks(read(page))) for page in GUIDES)


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("```python\nprint()\n```\n", "no way to run"),
        ("Type:\n\n    wireprune demo\n", "indented"),
        ("```sh\nwireprune demo\n```\n", "never run"),
        ("```text\nAll is well.\n```\n", "the page shows"),
    ],
)
def test_a_block_that_is_not_followed_fails(section, complaint, server, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        Reader(section, tmp_path, server).finishes()


def test_a_sample_may_differ_only_in_its_numbers_and_gaps():
    assert not lines_missing_from("gpt-5: 12 calls, $0.10 so far\n", "gpt-5: 3 calls, $1.84 ...\n")
    assert lines_missing_from("gpt-4: 3 calls\n", "gpt-5: 3 calls\n")
    assert lines_missing_from("gpt-5: 3 calls failed\n", "gpt-5: 3 calls\n")


def test_a_command_reaches_only_the_double(server, tmp_path):
    reader = Reader("", tmp_path, server)
    connect = f"'{sys.executable}' -c 'import socket; socket.create_connection((\"127.0.0.1\", %d))'"
    reader.shell(connect % server.port)
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(AssertionError, match="not the provider"):
        reader.shell(connect % other.getsockname()[1])
