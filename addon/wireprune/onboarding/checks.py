"""What `wireprune doctor` says about each target: where it is, whether it has its key, and whether it answers."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from wireprune.catalog.shifting import can_change_host
from wireprune.settings.shift import ShiftSettings, Target
from wireprune.shifting.keys import Keys

type Probe = Callable[[Target, Keys], str]  # gives the cause of a failure, or nothing


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


def check_targets(settings: ShiftSettings, probe: Probe | None = None) -> Iterator[Finding]:
    """Targets are probed side by side, and reported in order."""
    needs_keys = bool(probe) or not settings.dry_run
    keys = Keys(settings.all_targets if needs_keys else {}, os.environ)

    def check(name: str, forms: list[Target]) -> Finding:
        target = forms[0]
        if not target.url:
            untried = ", so it can't be tried from here" if probe else ""
            text = f"{name}: {target.model}, on the agent's own host and with the agent's own key{untried}"
            return Finding("note" if probe else "ok", text)
        place = f"{name} at {urlsplit(target.url).netloc}"
        if needs_keys and (problem := keys.problem(target)):
            return Finding("FAIL" if probe or name in settings.used_names else "note", f"{place}: no key: {problem}")
        if target.has_key and not can_change_host(target.dialect):
            problem = f"no conversation can be sent with another key in {target.dialect}. Give it another dialect"
            return Finding("FAIL", f"{place}: {problem}")
        if not probe:
            return Finding("ok", f"{place}: {target.model}, {_key_source(target)}. Add --probe to try it")
        return _probed(place, forms, keys, probe)

    with ThreadPoolExecutor() as pool:
        by_name = settings.forms()
        yield from pool.map(check, by_name, by_name.values())


def _probed(place: str, forms: list[Target], keys: Keys, probe: Probe) -> Finding:
    """Each dialect is tried, since which one is used depends on the agent."""
    working: list[str] = []
    for form in forms:
        if not (problem := probe(form, keys)):
            working.append(form.dialect)
        elif not working:
            return Finding("FAIL", f"{place}: {problem}")
        else:
            advice = f'It works in {working[0]}: to use that for every agent, give the target "dialect": "{working[0]}"'
            return Finding("FAIL", f"{place}, in the dialect {form.dialect}: {problem}. {advice}")
    return Finding("ok", f"{place}: {forms[0].model} answered with a tool call (in {', '.join(working)})")


def _key_source(target: Target) -> str:
    if target.key_command:
        return "with the key from its key_command"
    return f"with the key in {target.key_env}" if target.key_env else "with no key"
