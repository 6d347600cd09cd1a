"""Real agents' traffic: what counts as a prompt, and whose."""

import pytest

from tests.rig import ROOT
from wireprune.proxy.offline import OfflineProxy
from wireprune.reports.capture import Capture

SHIFT = {"targets": {"it": {"model": "m", "dialect": "chat"}}, "fallback": [{"use": "it"}]}


@pytest.mark.parametrize(
    ("capture", "main_prompts", "sub_agents"),
    [
        ("claude-switch", 3, 0),
        ("claude-switch-threads", 3, 0),
        ("claude-baseurl-switch", 3, 0),
        ("claude-extras", 4, 1),
        ("codex-switch-crossfamily", 3, 0),
        ("codex-extras", 2, 2),
        ("gemini-switch", 3, 0),
    ],
)
def test_prompts_and_sub_agents_are_counted(capture, main_prompts, sub_agents):
    with OfflineProxy(shift=SHIFT) as proxy:
        for flow in Capture(ROOT / f"flows/{capture}.flows").flows():
            proxy.play(flow)
        threads = proxy.runtime.gateway.store.map.database.rows("SELECT thread, prompts FROM threads")

    assert sum(prompts for thread, prompts in threads if not thread) == main_prompts
    assert len([thread for thread, _ in threads if thread]) == sub_agents
