import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from wireprune.launch import local_servers
from wireprune.settings.loading import load
from wireprune.support import places

KEY = "sk-init-0123456789"


@pytest.fixture(autouse=True)
def no_servers_at_usual_ports(monkeypatch):
    monkeypatch.setattr(local_servers, "running", list)


class Listing(BaseHTTPRequestHandler):
    def do_GET(self):
        models = ["nomic-embed-text", 'a\n"b', "qwen3:8b", "hf.co/x/y:Q4"] if self.path == "/v1/models" else []
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": model} for model in models]}).encode())


def test_it_writes_what_it_finds_and_no_key(command, monkeypatch):
    for name in ("DEEPSEEK_API_KEY", "HF_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    monkeypatch.setattr("wireprune.onboarding.first_config._LISTING_TIMEOUT_S", 60)
    with HTTPServer(("127.0.0.1", 0), Listing) as ollama:
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{ollama.server_port}")
        threading.Thread(target=ollama.handle_request, daemon=True).start()
        said = command("init")
    text = places.config_file().read_text()

    assert load("", {}).shift.used_names == ["deepseek/deepseek-v4-pro", "ollama/qwen3:8b"]
    assert '// "ollama/hf.co/x/y:Q4"' in text and "may be for OPENAI_BASE_URL" in text
    assert KEY not in text + said and "api.deepseek.com" in said


def test_with_nothing_found_its_examples_work_once_they_are_no_comments(command):
    assert "no fallback yet" in command("init")
    assert not load("", {}).shift.is_on

    path = places.config_file()
    path.write_text(path.read_text().replace('// "', '"'))
    targets = load("", {}).shift.all_targets
    assert list(targets) == ["deepseek/deepseek-v4-pro", "ollama/qwen3"]
    assert targets["deepseek/deepseek-v4-pro"].key_command == ("pass", "show", "deepseek")


def test_it_never_overwrites(command, tmp_path):
    path = tmp_path / "new folder/config.json"
    command("init", "--config", path, "--fallback", "olama/qwen3", status=1)
    command("init", "--config", path, "--fallback", "ollama/qwen3")
    assert "was left as it is" in command("init", "--config", path, "--fallback", "groq/other", status=1)
    assert load(str(path), {}).shift.used_names == ["ollama/qwen3"]
