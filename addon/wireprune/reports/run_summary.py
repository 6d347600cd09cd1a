"""What `wireprune run` says at exit. It is imported by a process that stays small, so it needs nothing heavy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_MAX_NAMED = 5


@dataclass(frozen=True)
class Traffic:
    """What one proxy process saw. It crosses a pipe as JSON."""

    totals: dict[str, int] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    distrusted: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    shifts: list[str] = field(default_factory=list)


def of_traffic(program: str, seen: Sequence[Traffic]) -> list[str]:
    """`seen` has an entry for each proxy process, so more than one after a restart."""
    totals: Counter[str] = Counter()
    for traffic in seen:
        totals.update(traffic.totals)
    if totals["requests"]:
        summary = _counts(totals)
    else:
        summary = f"warning: no model traffic from {program} came through: {_likely_cause(totals, seen)}"
    told = Counter(line for traffic in seen for line in traffic.shifts)  # an agent that retries repeats them
    shifts = [line if times == 1 else f"{line} ({times} times)" for line, times in told.items()]
    return [*_merged(traffic.notices for traffic in seen), *shifts, f"wireprune: {summary}"]


def of_deaths(causes: Sequence[str], *, gave_up: bool) -> list[str]:
    if not causes:
        return []
    times = "once" if len(causes) == 1 else f"{len(causes)} times"
    outcome = "in the end it was not restarted" if gave_up else "it was restarted on the same port"
    return [f"wireprune: warning: the proxy died {times} ({'; '.join(dict.fromkeys(causes))}), and {outcome}"]


def of_descendants(descendants: Sequence[tuple[int, str]], proxy_pid: int, port: int) -> str:
    named = ", ".join(f"{name} (pid {pid})" for pid, name in descendants[:_MAX_NAMED])
    others = f" and {len(descendants) - _MAX_NAMED} more" if len(descendants) > _MAX_NAMED else ""
    return (
        f"wireprune: left running: {named}{others}. "
        f"The proxy (pid {proxy_pid}) stays on port {port} until {'it ends' if len(descendants) == 1 else 'they end'}"
    )


def _counts(totals: Counter[str]) -> str:
    repaired = f", {totals['repairs']} repaired" if totals["repairs"] else ""
    failed = f" ({totals['all_failed']} failed on every model)" if totals["all_failed"] else ""
    return (
        f"model requests: {totals['requests']}{failed}, switches: {totals['switches']}, "
        f"rewritten: {totals['rewritten']}{repaired}; {max(0, totals['bytes_removed']) / 1000:,.0f} kB less sent"
    )


def _likely_cause(totals: Counter[str], seen: Sequence[Traffic]) -> str:
    if totals["unread"]:
        return "its requests could not be read"
    if hosts := ", ".join(_merged(traffic.distrusted for traffic in seen)):
        return f"it did not trust wireprune's CA for {hosts}; try a base URL (`wireprune serve --help`)"
    if hosts := ", ".join(_merged(traffic.hosts for traffic in seen)):
        return f"it contacted only {hosts}; if one is your gateway, name it with --host"
    return (
        "it never used the proxy. It may have asked no model, ignore HTTPS_PROXY, "
        "or use a host that is in NO_PROXY or local (name that with --host)"
    )


def _merged(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))
