import json

import pytest

from wireprune.evaluation.client import Call
from wireprune.evaluation.scripted_tools import result_of
from wireprune.evaluation.suite import load_handoffs

HANDOFFS = {handoff.name: handoff for handoff in load_handoffs()}


@pytest.mark.parametrize(
    ("handoff", "tool", "arguments", "expected"),
    [
        ("crashed-container/1", "bash", {"command": "docker logs --tail 5 mailer"}, "fatal: SMTP_HOST is not set"),
        ("busy-process/3", "bash", {"command": "pwdx  4172"}, "4172: /home/kai/renders"),
        ("login-patch/3", "read", {"path": "./auth/policy.py"}, "MAX_ATTEMPTS = 7"),
        ("login-patch/3", "bash", {"command": "head -n 3 auth/policy.py"}, "MAX_ATTEMPTS = 7"),
        ("login-patch/3", "read", {"path": "oauth/policy.py"}, "Error: no such file."),
        ("login-patch/3", "bash", {"command": "ls -R"}, "auth/login.py\nauth/policy.py\nchecks/test_lockout.py"),
        ("new-script/3", "grep", {"pattern": "days ="}, "prune.py:6:MAX_AGE_DAYS = 45"),
        ("two-configs/4", "bash", {"command": "grep -n region live.ini"}, "live.ini:2:region = lisbon"),
        ("two-configs/4", "grep", {"pattern": "(a+)+["}, "No matches."),
        ("two-configs/4", "bash", {"command": "sleep 1"}, "(no output)"),
    ],
)
def test_a_call_is_answered_from_the_scenario(handoff, tool, arguments, expected):
    assert result_of(Call(name=tool, arguments=json.dumps(arguments)), HANDOFFS[handoff]) == expected


@pytest.mark.parametrize(("tool", "arguments"), [("Read", '{"path": "a"}'), ("read", "{"), ("bash", '{"command": ""}')])
def test_a_call_that_an_agent_could_not_run_gets_an_error(tool, arguments):
    assert result_of(Call(name=tool, arguments=arguments), HANDOFFS["two-configs/4"]).startswith("Error: there is no")
