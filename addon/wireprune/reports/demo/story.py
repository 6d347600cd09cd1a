"""The demo's conversation: Claude finds a bug, GPT fixes it, and Claude commits the fix."""

from typing import NamedTuple

from wireprune.reports.demo import outputs

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-5"


class Action(NamedTuple):
    tool: str
    arguments: dict[str, str]
    output: str


class Beat(NamedTuple):
    """One reply, after the user's prompt if there is one."""

    model: str
    text: str
    actions: tuple[Action, ...] = ()
    prompt: str = ""


def _shell(command: str, output: str) -> Action:
    return Action("bash", {"command": command}, output)


_PATCH = {"path": "billing/schedule.py", "old": "timedelta(days=31 * months)", "new": "relativedelta(months=months)"}

BEATS = (
    Beat(
        CLAUDE,
        "I'll look at how renewal dates are worked out.",
        (
            Action("grep", {"pattern": "add_months", "path": "billing"}, outputs.search_hits()),
            Action("read", {"path": "billing/schedule.py"}, outputs.source_file()),
        ),
        prompt="Plans that start on 31 January renew on 3 March. Why?",
    ),
    Beat(CLAUDE, "The tests should show it.", (_shell("pytest -v tests", outputs.suite_run(fixed=False)),)),
    Beat(
        CLAUDE,
        "One fails. I'll check when that came in.",
        (
            _shell("git log -1 --oneline billing/schedule.py", "4be81c7 Simplify the date arithmetic"),
            _shell("pip show python-dateutil", "Name: python-dateutil\nVersion: 2.9.0"),
        ),
    ),
    Beat(CLAUDE, "Since 4be81c7, add_months counts every month as 31 days. It should use calendar months."),
    Beat(
        GPT,
        "First I'll read what the tests expect.",
        (Action("read", {"path": "tests/test_schedule.py"}, outputs.suite_file()),),
        prompt="Fix it, please.",
    ),
    Beat(
        GPT,
        "Switching to calendar months.",
        (Action("edit", _PATCH, "Edited 1 place."), _shell("pytest -v tests", outputs.suite_run(fixed=True))),
    ),
    Beat(
        GPT,
        "The tests pass. Checking the rest.",
        (_shell("ruff check .", "All checks passed!"), _shell("git status --short", " M billing/schedule.py")),
    ),
    Beat(GPT, "Fixed: a plan that starts on 31 January now renews on 28 February."),
    Beat(
        CLAUDE,
        "That is the right fix.",
        (_shell("git commit -am 'Renew by calendar month'", "[main 9d02f3a] Renew by calendar month"),),
        prompt="Review that, and commit it if it is right.",
    ),
    Beat(CLAUDE, "Committed as 9d02f3a."),
)
