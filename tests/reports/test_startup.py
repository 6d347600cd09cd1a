"""The proxy loads nothing that only a report needs."""

import re
import subprocess

from tests.reports.samples import FLOWS
from tests.rig import ROOT, SCRIPTS, bare_environment, wireprune_serve


def assert_lean(log):
    imported = set(re.findall(r"^import '([\w.]+)'", log, re.MULTILINE))
    assert "wireprune.gateway" in imported
    assert not imported & {"wireprune.reports", "wireprune.evaluation", "genai_prices"}


def test_as_wireprune_serve(home):
    with wireprune_serve(home, variables={"PYTHONVERBOSE": "1"}) as proxy:
        assert_lean(proxy.output)


def test_as_a_mitmdump_script_that_rewrites_traffic(home):
    command = [SCRIPTS / "mitmdump", "-n", "-s", ROOT / "addon/main.py", "-r", FLOWS / "claude-switch.flows"]
    environment = bare_environment(home, PYTHONVERBOSE="1")
    assert_lean(subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120).stderr)
