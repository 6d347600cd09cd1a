"""Options that change while mitmproxy runs, as they can in mitmweb."""

import psutil

from tests.rig import Client, mitmdump
from tests.rig.cast import OPUS
from tests.simulated import Agent

MOVE_STATE = """
from mitmproxy import ctx

def requestheaders(flow):
    if flow.request.path == "/move":
        ctx.options.update(wireprune_state=flow.request.headers["folder"])
"""


def test_changing_state_closes_the_old_map(provider, server, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    (script := tmp_path / "move.py").write_text(MOVE_STATE)

    with (
        mitmdump(tmp_path, "-s", script, "--set", f"wireprune_state={old}", server=server) as proxy,
        Client(proxy) as client,
    ):

        def open_maps():
            paths = {file.path for file in psutil.Process(proxy.process.pid).open_files()}
            return [folder for folder in (old, new) if str(folder / "sessions.db") in paths]

        assert Agent(client.send).run(OPUS, "Before.")[-1].ok
        assert open_maps() == [old]
        client.send("GET", "https://api.anthropic.com/move", {"folder": str(new)}, None)
        assert Agent(client.send).run(OPUS, "After.")[-1].ok
        assert open_maps() == [new]
