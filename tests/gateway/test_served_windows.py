"""A local server is asked for its real window. Each page here is scripted, in the shape that its server gives."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.double.script import work_then_answer
from tests.rig import Client, wireprune_serve
from tests.rig.cast import CHAT
from tests.shifting.cast import rule
from tests.simulated import Agent, Habits
from wireprune.gateway.served_windows import window_of

OLLAMA = {"models": [{"name": "other:latest", "context_length": 99}, {"name": "mine:latest", "context_length": 8192}]}
REPLY = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Fine."}, "finish_reason": "stop"}]}


@pytest.fixture(autouse=True)
def time_for_a_slow_machine(monkeypatch):
    monkeypatch.setattr("wireprune.gateway.served_windows._PAGE_S", 60)


@contextmanager
def local_server(pages, loaded=None):
    """`loaded` replaces pages once the server is told to load a model."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, b""))
            self.answer(pages.get(self.path.partition("?")[0]))

        def do_POST(self):
            seen.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
            pages.update(loaded or {})
            self.answer(REPLY)

        def answer(self, page):
            body = page if isinstance(page, bytes) else json.dumps(page).encode()
            self.send_response(404 if page is None else 200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield ("http", "127.0.0.1", server.server_port), seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("path", "page", "window"),
    [
        ("/api/ps", OLLAMA, 8192),
        (
            "/api/v0/models",
            {"data": [{"id": "mine", "max_context_length": 131072, "loaded_context_length": 4096}]},
            4096,
        ),
        ("/api/v0/models", {"data": [{"id": "mine", "max_context_length": 131072}]}, None),
        ("/props", {"default_generation_settings": {"n_ctx": 16384}}, 16384),
        ("/props", {"default_generation_settings": {"n_ctx": 0}}, None),
        ("/v1/models", {"data": [7, {"id": "mine", "max_model_len": 32768}]}, 32768),
        ("/v1/models", {"data": [{"id": "mine", "max_model_len": True}]}, None),
        ("/props", b"<html>", None),
    ],
)
def test_each_servers_page(path, page, window):
    with local_server({path: page}) as (origin, _):
        assert window_of(origin, "mine", may_load=True) == window


@pytest.mark.parametrize(("may_load", "window"), [(True, 8192), (False, None)])
def test_ollama_knows_the_window_only_of_a_loaded_model(may_load, window):
    with local_server({"/api/ps": {"models": []}}, {"/api/ps": OLLAMA}) as (origin, _):
        assert window_of(origin, "mine", may_load=may_load) == window


@pytest.mark.parametrize("is_first_attempt", [False, True])
def test_the_first_request_to_a_local_target_already_fits(provider, server, tmp_path, is_first_attempt):
    provider.script = work_then_answer(steps=12)
    with local_server({"/api/ps": OLLAMA}) as ((_, host, port), seen):
        target = {"model": "mine", "dialect": "chat", "url": f"http://{host}:{port}/v1"}
        shift = {"targets": {"local": target}, "fallback": [{"use": ["local"]}]}
        shift["rules"] = [rule("turns > 0", "local")] if is_first_attempt else []
        with (
            wireprune_serve(tmp_path, "--set", f"shift={json.dumps(shift)}", server=server) as proxy,
            Client(proxy) as client,
        ):
            agent = Agent(client.send, Habits(session_header="x-session-id"), run_tool=lambda *_: "a line\n" * 600)
            assert agent.run(CHAT, "Begin.")[-1].ok
            assert seen == [], "no request was on its way there"
            provider.outage("quota")
            agent.prompt("More.")
            assert agent.step(CHAT, stream=False).ok

    assert [path for path, _ in seen] == ["/api/ps", "/v1/chat/completions"]
    assert len(seen[-1][1]) < 8192 * 3.5
