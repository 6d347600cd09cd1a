"""The agents' terminal interfaces: how each is brought past its first-run questions, and what is typed into it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.agents.agents import CLAUDE, CLAUDE_CODE, CODEX, GPT, KEYS, PI, Agent


@dataclass(frozen=True)
class Interface:
    agent: Agent
    command: str  # {model} is filled in.
    files: Callable[[str], dict[str, str]]  # From the project's path to what is added to files under HOME.
    switch: Callable  # Takes the terminal and a model.
    ready: str  # On the screen once it takes input.
    compacted: str
    quit: str = "/quit"


def _claude_files(project):
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEYS["ANTHROPIC_API_KEY"][-20:]]},
        "projects": {project: {"hasTrustDialogAccepted": True}},
    }
    return {".claude.json": json.dumps(state)}


def _switch_claude(terminal, model):
    terminal.type(f"/model {model}")
    terminal.wait_for("Switch model?")
    terminal.press("Enter")
    terminal.wait_for(f"Set model to {model.split('-')[1].title()}")


def _codex_files(project):
    return {
        ".codex/config.toml": f'[projects.{json.dumps(project)}]\ntrust_level = "trusted"\n',
        ".codex/auth.json": json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": KEYS["OPENAI_API_KEY"]}),
    }


def _switch_codex(terminal, model):
    terminal.type("/model")
    choice = terminal.wait_until(lambda: re.search(rf"(\d)\. {re.escape(model)}", terminal.screen, re.I), model)
    terminal.press(choice[1])
    terminal.wait_for("Select Reasoning Level")
    terminal.press("Enter")
    terminal.wait_for(f"Model changed to {model}")


def _pi_files(_):
    return {".pi/agent/settings.json": json.dumps({"compaction": {"keepRecentTokens": 100}})}


def _switch_pi(terminal, model):
    provider, name = model.split("/")
    terminal.type("/model")
    terminal.wait_for("Enter to select")
    terminal.type(model)
    terminal.wait_for(f"({provider}) {name}")


CLAUDE_CODE_TYPED = Interface(
    replace(CLAUDE_CODE, variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}),  # With its own retries.
    "claude --allowedTools Bash --model {model}",
    _claude_files,
    _switch_claude,
    ready="shift+tab to cycle",
    compacted="Compacted",
    quit="/exit",
)
CODEX_TYPED = Interface(
    CODEX, "codex -m {model}", _codex_files, _switch_codex, ready=" · /", compacted="Context compacted"
)
PI_TYPED = Interface(
    replace(PI, models=(CLAUDE, GPT)),
    "pi --model {model}",
    _pi_files,
    _switch_pi,
    ready="(auto)",
    compacted="Compacted from",
)
INTERFACES = [CLAUDE_CODE_TYPED, CODEX_TYPED, PI_TYPED]
