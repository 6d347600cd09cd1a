"""Tool output as long as a real agent's, for an invented billing service."""

from collections.abc import Iterable
from itertools import product

_PLANS = ("monthly", "quarterly", "yearly", "trial", "metered", "seat")
_EVENTS = ("renewal", "upgrade", "downgrade", "pause", "refund", "reminder", "proration")
_DAYS = ("jan_15", "jan_31", "feb_28", "mar_30", "dec_31")
_FUNCTION = '''def next_{plan}_{event}(account: Account, today: date) -> date:
    """The day on which a {plan} plan's next {event} falls due."""
    due = account.anchor("{event}")
    while due <= today:
        due = add_months(due, account.period("{plan}"))
    return account.calendar.next_business_day(due)
'''
_TEST = """@pytest.mark.parametrize("start", ANCHORS)
def test_{plan}_{event}(start, account):
    account.subscribe("{plan}", on=start)
    due = schedule.next_{plan}_{event}(account, today=start)
    assert due == expected_after(start, "{plan}")
"""
_ADD_MONTHS = """def add_months(day: date, months: int) -> date:
    return day + timedelta(days=31 * months)"""


def _numbered(blocks: Iterable[str]) -> str:
    return "\n".join(f"{number:4}  {line}" for number, line in enumerate("\n\n".join(blocks).splitlines(), 1))


def _for_each(template: str) -> list[str]:
    return [template.format(plan=plan, event=event) for plan, event in product(_PLANS, _EVENTS)]


def search_hits() -> str:
    places = product(_PLANS, _EVENTS, ("start", "due", "end"))
    return "\n".join(
        f"billing/{plan}/{event}.py:{12 + index * 37 % 180}:  {name} = add_months({name}, period)"
        for index, (plan, event, name) in enumerate(places)
    )


def source_file() -> str:
    return _numbered(["from datetime import date, timedelta\n", *_for_each(_FUNCTION), _ADD_MONTHS])


def suite_file() -> str:
    return _numbered(["import pytest\nfrom billing import schedule\n", *_for_each(_TEST)])


def suite_run(*, fixed: bool) -> str:
    cases = [f"test_{plan}_{event}[{day}]" for plan, event, day in product(_PLANS, _EVENTS, _DAYS)]
    failing = [] if fixed else ["test_monthly_renewal[jan_31]"]
    lines = [f"collected {len(cases)} items"]
    lines += (f"tests/test_schedule.py::{case} {'FAILED' if case in failing else 'PASSED'}" for case in cases)
    lines += (f"FAILED {case}: date(2026, 3, 3) != date(2026, 2, 28)" for case in failing)
    return "\n".join([*lines, f"{len(failing)} failed, {len(cases) - len(failing)} passed in 2.41s"])
