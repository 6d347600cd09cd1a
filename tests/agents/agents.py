"""The agents: how each is started, kept quiet, and asked to run a shell command."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tests.rig import ROOT

PROGRAMS = ROOT / ".agents/node_modules/.bin"

KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-dummy-key-for-anthropic",
    "GEMINI_API_KEY": "dummy-key-for-gemini",
    "GOOGLE_GENERATIVE_AI_API_KEY": "dummy-key-for-gemini",
    "OPENAI_API_KEY": "sk-dummy-key-for-openai",
    "CODEX_API_KEY": "sk-dummy-key-for-openai",
    "DEEPSEEK_API_KEY": "sk-dummy-key-for-deepseek",
    "MISTRAL_API_KEY": "dummy-key-for-mistral",
    "AWS_BEARER_TOKEN_BEDROCK": "dummy-key-for-bedrock",
}
CLAUDE, GEMINI, GPT = "anthropic/claude-sonnet-4-6", "google/gemini-3.1-pro-preview", "openai/gpt-5.4"
# Agents that serve many providers have a client for each API.
BEDROCK = "amazon-bedrock/us.anthropic.claude-sonnet-4-6"
OTHER_APIS = ("deepseek/deepseek-v4-pro", "mistral/mistral-medium-latest", BEDROCK)


@dataclass(frozen=True)
class Agent:
    name: str
    command: str  # {model} and {resume} are filled in, and the prompt comes last.
    resume: str
    models: tuple[str, ...]  # A, B, and any that is reached by another HTTP client.
    shell_call: Callable[[str], tuple]  # From a command to a tool's name and arguments.
    history: str  # A glob under HOME.
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # Under HOME.
    websocket_status: int = 101

    def arguments(self, model, prompt, *, resuming):
        return [*self.command.format(model=model, resume=self.resume if resuming else "").split(), prompt]


CLAUDE_CODE = Agent(
    "claude",
    "claude --allowedTools Bash --model {model} {resume} -p",
    resume="--continue",
    models=("claude-opus-5-6", "claude-sonnet-5-6"),
    shell_call=lambda command: ("Bash", {"command": command, "description": "Print lines"}),
    history=".claude/projects/*/*.jsonl",
    # Without retries of its own, a second request can only come from a redirect.
    variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"},
)
CODEX = Agent(
    "codex",
    "codex exec --skip-git-repo-check --sandbox workspace-write -m {model} {resume}",
    resume="resume --last",
    models=("gpt-6.2-sol", "gpt-6.3-astra"),
    # These models call their tools from JavaScript.
    shell_call=lambda command: ("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"),
    history=".codex/sessions/**/*.jsonl",
    files={".codex/config.toml": "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"},
)
GEMINI_CLI = Agent(
    "gemini",
    "gemini --skip-trust --yolo -m {model} {resume} -p",
    resume="--resume latest",
    models=("gemini-3.1-pro-preview", "gemini-3-flash-preview"),
    shell_call=lambda command: ("run_shell_command", {"command": command, "description": "Print lines"}),
    history=".gemini/tmp/*/chats/*",
    files={
        ".gemini/settings.json": json.dumps(
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False},
            }
        )
    },
)
PI = Agent(
    "pi",
    "pi --model {model} {resume} -p",
    resume="-c",
    models=(CLAUDE, GEMINI, GPT, *OTHER_APIS),
    shell_call=lambda command: ("bash", {"command": command}),
    history=".pi/agent/sessions/*/*.jsonl",
    variables={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
)
OH_MY_PI = Agent(
    "omp",
    "omp --auto-approve --model {model} {resume} -p",
    resume="-c",
    models=(CLAUDE, GPT, GEMINI, *OTHER_APIS),
    shell_call=lambda command: ("bash", {"command": command, "i": "Printing lines"}),
    history=".omp/agent/sessions/*/*.jsonl",
)
OPENCODE = Agent(
    "opencode",
    "opencode run -m {model} {resume}",
    resume="-c",
    models=(GPT, CLAUDE, GEMINI, *OTHER_APIS),
    shell_call=lambda command: ("bash", {"command": command, "description": "Print lines"}),
    history=".local/share/opencode/opencode.db*",
    variables={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
)
AGENTS = [CLAUDE_CODE, CODEX, GEMINI_CLI, PI, OH_MY_PI, OPENCODE]

CODEX_OVER_HTTP = replace(CODEX, name="codex-http", websocket_status=426)
CLAUDE_CODE_ON_BEDROCK = replace(
    CLAUDE_CODE,
    name="claude-bedrock",
    models=("us.anthropic.claude-sonnet-4-6",),
    variables={**CLAUDE_CODE.variables, "CLAUDE_CODE_USE_BEDROCK": "1"},
)
