"""A cooldown is one account's, whatever the clock does, and a second account can take over."""

import base64
import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.rig import Wire
from tests.rig.cast import BY_DIALECT, GPT, OPUS, given, history_of, targets
from tests.shifting.cast import AGENT_KEY, SPARE_KEY, A, B, let_pass, served, shifting
from tests.simulated import TARGETS, Agent, Target
from wireprune.store import schema
from wireprune.support import uptime

TO_MID = [{"use": ["mid"]}]
SECOND_KEY = {"model": A, "dialect": "anthropic", "url": "https://api.anthropic.com", "key_env": "SPARE_KEY"}


def bearer(token, **headers):
    return {"headers": {"authorization": f"Bearer {token}", **headers}}


def login(token, account):
    return bearer(token) | {"fields": {"metadata": {"user_id": json.dumps({"account_uuid": account})}}}


def member(subject, issued):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject, "iat": issued}).encode()).decode().rstrip("=")
    return bearer(f"e30.{claims}.signature", **{"chatgpt-account-id": "workspace"})


def keyed(header, key):
    return {"headers": {header: key}}


def first_model(wire, provider, target, headers=None, query="", fields=None):
    """The first model that a new conversation's request goes to."""
    agent, start = Agent(wire.send), len(provider.ledger)
    agent.prompt("Begin.")
    url, body = given(agent, target)
    assert wire.post(url + query, body | (fields or {}), {"anthropic-version": "2023-06-01", **(headers or {})}) == 200
    return provider.ledger[start].model


CALLERS = {  # the target; a caller, the same account again, and another
    **{name: (target, bearer("one"), bearer("one"), bearer("two")) for name, target in BY_DIALECT.items()},
    "x-api-key": (OPUS, keyed("x-api-key", "one"), bearer("one"), keyed("x-api-key", "two")),
    "azure": (TARGETS["gpt-azure"], keyed("api-key", "one"), keyed("api-key", "one"), keyed("api-key", "two")),
    "query": (TARGETS["gemini"], {"query": "?key=one"}, keyed("x-goog-api-key", "one"), {"query": "?key=two"}),
    "claude login": (OPUS, login("one", "a"), login("renewed", "a"), login("two", "b")),
    "no account id": (OPUS, login("one", ""), login("one", ""), login("two", "")),
    "key beside a login": (OPUS, *(login("", "a") | keyed("x-api-key", key) for key in ("one", "one", "two"))),
    "chatgpt workspace": (GPT, member("ann", 1), member("ann", 2), member("bob", 1)),
}


@pytest.mark.parametrize(("target", "caller", "same", "other"), CALLERS.values(), ids=CALLERS)
def test_a_cooldown_is_one_accounts(wire, provider, target, caller, same, other):
    spare = {"model": f"{target.model}-b", "dialect": target.dialect}
    shifting(wire, targets={"it": spare}, fallback=[{"use": ["it"]}])
    provider.outage("quota", model=target.model, times=1)
    first_model(wire, provider, target, **caller)

    assert first_model(wire, provider, target, **other) == target.model
    assert first_model(wire, provider, target, **same) == spare["model"]


def test_an_account_is_stored_as_a_digest_that_differs_between_state_folders(provider, tmp_path):
    stored = set()
    for folder in (tmp_path / "one", tmp_path / "two"):
        with closing(Wire(provider, folder)) as wire:
            shifting(wire, fallback=TO_MID)
            provider.outage("quota", model=A, times=1)
            first_model(wire, provider, OPUS, **login("secret-token", "secret-account"))
            stored.update(wire.rows("SELECT account FROM cooldowns"))
        assert not any(b"secret-" in file.read_bytes() for file in folder.iterdir())
    assert len(stored) == 2


def test_a_cooldown_holds_while_the_map_is_locked(wire, provider):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("quota", model=A, times=1)
    served(provider, agent)
    with closing(sqlite3.connect(wire.state / "sessions.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert served(provider, agent) + served(provider, Agent(agent.send)) == [B] * 6


@pytest.mark.parametrize("days", [-400, -0.01, 0.5, 30])
def test_a_cooldown_keeps_its_length_when_the_clock_jumps(wire, provider, monkeypatch, days):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("quota", model=A, times=1)
    served(provider, agent)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + days * 86400)
    wire.restart()
    let_pass(monkeypatch, 59)
    assert served(provider, agent)[0] == B
    let_pass(monkeypatch, 2)
    assert served(provider, agent)[0] == A


@pytest.mark.parametrize(("minutes", "model"), [(30, B), (61, A), (-600, A)])
def test_after_the_machine_restarts_the_wall_clock_decides(wire, provider, monkeypatch, minutes, model):
    agent = shifting(wire, fallback=TO_MID)
    provider.outage("quota", model=A, times=1)
    served(provider, agent)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + minutes * 60)
    monkeypatch.setattr(uptime, "boot", lambda: "another")
    assert served(provider, agent)[0] == model


def test_a_released_maps_cooldown_is_reported_and_runs_out(provider, command, tmp_path, monkeypatch):
    (state := tmp_path / "state").mkdir(mode=0o700)
    with closing(sqlite3.connect(state / "sessions.db", isolation_level=None)) as database:
        database.executescript(f"{';'.join(schema.MIGRATIONS[:2])}; PRAGMA application_id = {schema.APPLICATION_ID}")
        database.execute("PRAGMA user_version = 2")
        database.execute(
            "INSERT INTO cooldowns VALUES (?, ?, 'quota')", (f"anthropic anthropic {A}", time.time() + 600)
        )

    assert f"{A} is avoided until" in command("shift", "status")
    with closing(Wire(provider, state)) as wire:
        agent = shifting(wire, fallback=TO_MID)
        assert served(provider, agent) == [B] * 3
        let_pass(monkeypatch, 11)
        assert served(provider, agent) == [A] * 3


def second_key_of(target):
    host = target.host.replace("ollama.test:11434", "ollama.com")
    url = f"https://{host}" + {"chat": "/v1", "responses": "/v1"}.get(target.dialect, "")
    return Target(target.dialect, host, target.model), SECOND_KEY | {
        "model": target.model,
        "dialect": target.dialect,
        "url": url,
    }


def spent(provider, *keys, **options):
    return provider.outage("quota", when=lambda exchange: any(key in str(exchange.headers) for key in keys), **options)


@targets("opus", "gpt", "gpt-chat", "gemini", "converse", "ollama")
def test_a_second_key_takes_over_with_the_turns_verbatim(wire, provider, monkeypatch, target):
    target, second = second_key_of(target)
    agent = shifting(wire, targets={"second": second}, fallback=[{"use": ["second"]}])
    served(provider, agent, target)
    outage, start = spent(provider, AGENT_KEY), len(provider.ledger)

    outcomes = agent.run(target, "More.")

    refused, *answered = provider.ledger[start:]
    assert (refused.keys, [entry.keys for entry in answered]) == ({AGENT_KEY}, [{SPARE_KEY}] * 3)
    assert [history_of(entry.body) for entry in answered] == [history_of(json.loads(o.sent)) for o in outcomes]
    outage.clear()
    let_pass(monkeypatch, 24 * 60)
    served(provider, agent, target)
    assert provider.ledger[-1].keys == {AGENT_KEY}


def test_a_second_key_of_an_older_model_is_not_adapted(wire, provider):
    older = Target("anthropic", OPUS.host, "claude-sonnet-4-5")
    shifting(wire, targets={"second": SECOND_KEY | {"model": older.model}}, fallback=[{"use": ["second"]}])
    spent(provider, "first")
    first_model(wire, provider, older, **bearer("first"), fields={"max_tokens": 64000, "safeguards": [{"type": "x"}]})
    assert provider.ledger[1].body == provider.ledger[0].body


def test_keys_of_one_model_are_tried_in_turn_and_the_agents_own_only_once(wire, provider, monkeypatch):
    monkeypatch.setenv("OWN", AGENT_KEY), monkeypatch.setenv("THIRD", "third-key")
    keys = {name: SECOND_KEY | {"key_env": name} for name in ("OWN", "SPARE_KEY", "THIRD")}
    agent = shifting(wire, targets=keys, fallback=[{"use": list(keys)}])
    spent(provider, AGENT_KEY, SPARE_KEY)
    served(provider, agent), served(provider, Agent(agent.send))
    assert [key for entry in provider.ledger for key in entry.keys] == [AGENT_KEY, SPARE_KEY, *["third-key"] * 6]


def test_a_history_that_one_account_holds_is_not_sent_to_the_other(wire, provider):
    _, second = second_key_of(GPT)
    shifting(wire, targets={"second": second}, fallback=[{"use": ["second"]}])

    def ask(session, previous=None):
        body = {"model": GPT.model, "input": "Go on.", "tools": [{"type": "function", "name": "read"}]}
        body |= {"previous_response_id": previous} if previous else {}
        headers = {"authorization": f"Bearer {AGENT_KEY}", "session-id": session}
        provider.say("Done.")
        status, _, reply = wire.send("POST", f"https://{GPT.host}/v1/responses", headers, json.dumps(body).encode())
        return status, json.loads(reply).get("id"), provider.ledger[-1].keys

    _, held_by_first, _ = ask("one")
    outage = spent(provider, AGENT_KEY)
    assert ask("one", held_by_first) == (429, None, {AGENT_KEY})
    _, held_by_second, _ = ask("two")
    outage.clear()
    assert ask("two", held_by_second)[::2] == (200, {SPARE_KEY})
