"""Claude Code, which speaks Anthropic Messages, is served by a real model in `llama-server`, over Chat. Opt-in.

WIREPRUNE_LLAMA_SERVER is a command that starts the server on 127.0.0.1, with `{port}` in it. The test starts it,
since no server outside can be reached from these tests' network.
"""

import json
import os
import secrets
import shlex
import socket
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.agents.agents import CLAUDE_CODE
from tests.agents.conversation import company
from tests.rig import SCRIPTS, bare_environment
from tests.rig.watching import wait_until

COMMAND = os.environ.get("WIREPRUNE_LLAMA_SERVER")
MODEL = os.environ.get("WIREPRUNE_LLAMA_MODEL", "local")
TIMEOUT_S = 900
# Claude Code's own prompt and tools would take a small model on a CPU many minutes to read.
SLIM = ["--bare", "--tools", "Bash", "--allowedTools", "Bash", "--max-turns", "4"]
SYSTEM = "You are a coding agent. Use the Bash tool to run commands. Answer briefly."

pytestmark = pytest.mark.skipif(not COMMAND, reason="WIREPRUNE_LLAMA_SERVER is not set")


@pytest.fixture
def llama_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "llama-server.log"

    def is_ready():
        assert process.poll() is None, log.read_text(errors="replace")
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health", timeout=5):
            return True

    with log.open("w") as output:
        command = shlex.split(COMMAND.replace("{port}", str(port)))
        process = subprocess.Popen(command, env=bare_environment(tmp_path), stdout=output, stderr=output)
    try:
        wait_until(is_ready, TIMEOUT_S, every=0.5)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("agent", [CLAUDE_CODE])
def test_a_real_model_runs_a_command_and_its_turns_are_taken_back_home(conversation, agent, llama_url):
    number, model, config = str(1000 + secrets.randbelow(9000)), agent.models[0], conversation.home / "config.json"
    (conversation.project / "number.txt").write_text(f"{number}\n")
    target = {"model": MODEL, "dialect": "chat", "url": f"{llama_url}/v1", "max_output": 300}
    rules = [{"name": "local", "when": "true", "use": "local"}]
    config.write_text(json.dumps({"shift": {"targets": {"local": target}, "rules": rules}}))
    claude = ["claude", *SLIM, "--system-prompt", SYSTEM, "--model", model, "--output-format", "json"]
    task = "Run the command `cat number.txt`, and then tell me the number that it printed."

    command = [SCRIPTS / "wireprune", "run", "--config", config, "--", *claude, "-p", task]
    status, output = conversation.run(command, company(conversation.server), TIMEOUT_S)
    print(output)

    assert status == 0
    result = next(json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert number in result["result"]
    assert result["usage"]["cache_read_input_tokens"] > 0
    assert [entry.model for entry in conversation.provider.ledger if not entry.is_count] == []

    alone = conversation.ask_without_wireprune(model)
    assert alone.answered, alone.output
    assert "number.txt" in alone.requests[0].calls[0].args["command"]
    assert conversation.provider.refusals == []
