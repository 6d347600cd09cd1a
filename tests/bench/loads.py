"""Each load adds rows to the table. Unless its row says otherwise, a figure is CPU as a multiple of bare mitmdump's."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.bench.arms import PEERS
from tests.bench.bench import BARE, CROWDED, OURS, PRUNERS, Samples, ratios
from tests.bench.history import WithIds, WithoutIds
from tests.bench.shifts import shifts
from tests.bench.stats import stats
from tests.bench.upstream import TICKING

KB, MB = 10**3, 10**6
DIALECTS = WithIds(), WithoutIds()


def _steady(bench, dialect, size, conversations, requests, **reply):
    samples = Samples()
    for _ in range(bench.scaled(conversations)):
        conversation = bench.switched(dialect, size)
        for _ in range(bench.scaled(requests)):
            bench.step(conversation, samples, **reply)
    return samples


def _pruners(figures):
    return {name: figure for name, figure in figures.items() if name in PRUNERS}


def _resident(bench):
    return {arm.name: arm.resident_mb for arm in bench.arms if arm.name != "direct"}


def _sizes(label, size, conversations, requests, targets):
    def load(bench):
        for dialect, target in zip(DIALECTS, targets, strict=True):
            bench.choose(*(("direct", *PEERS) if dialect is DIALECTS[0] else ()))
            samples = _steady(bench, dialect, size, conversations, requests)
            bench.against_bare(f"Steady, {label}, {dialect.name}", samples.cpu(), target)
            for words, field in (("Added latency", "total"), ("Added time to first byte", "first_byte")):
                if "direct" in samples:
                    ms = {name: 1000 * median(getattr(s, field) for s in taken) for name, taken in samples.items()}
                    bench.row(f"{words} there, ms", {name: ms[name] - ms["direct"] for name in ms})

    return load


def switch(bench):
    for dialect in DIALECTS:
        warm, cold = Samples(), Samples()
        for _ in range(bench.scaled(9)):
            bench.switched(dialect, MB, warm)
        bench.against_bare(f"The first request after a switch, 1 MB, {dialect.name}", warm.cpu(median), 8)
        waiting = [bench.conversation(dialect, MB) for _ in range(bench.scaled(7))]
        bench.restart()
        bench.switched(dialect, MB)
        for conversation in waiting:
            bench.step(conversation, cold)
        bench.against_bare("The same, after a restart", cold.cpu(median))


def stall(bench):
    def longest_gap(response):
        gap, last = 0, time.perf_counter()
        while response.read1():
            gap, last = max(gap, time.perf_counter() - last), time.perf_counter()
        return gap

    gaps, server, dialect = Samples(), bench.server, WithIds()
    for _ in range(bench.scaled(3)):
        path, body, server.reply = bench.conversation(dialect, bench.scaled(20) * MB).advance(dialect.models[1])
        for arm in bench.arms:
            server.stop_ticking.clear()
            (client := arm.another_client()).request("POST", TICKING, b"{}")
            with ThreadPoolExecutor(1) as pool:
                watching = pool.submit(longest_gap, client.getresponse())
                try:
                    arm.ask(path, body)
                finally:
                    server.stop_ticking.set()
            gaps[arm.name].append(watching.result())
            client.close()
    longest = {name: median(taken) for name, taken in gaps.items()}
    bench.against_bare("The longest gap in another client's stream, during a switch on 20 MB", longest, 3)


def beside(bench):
    long, tiny, alone, mixed = bench.switched(WithIds(), 3700 * KB), bench.switched(WithIds(), 0), Samples(), Samples()
    for _ in range(bench.scaled(20)):
        bench.step(tiny)
        bench.step(long, mixed)
        bench.step(long, alone)
    load = "A 3.7 MB history beside a tiny one, against its cost alone"
    bench.row(load, ratios(mixed.cpu(median), alone.cpu(median)), 1.2)


def many(bench):
    def cost(conversations, requests):
        samples = Samples()
        for number in range(len(conversations) + bench.scaled(requests)):
            is_warm = number >= len(conversations)
            bench.step(conversations[number % len(conversations)], samples if is_warm else None)
        cpu = samples.cpu()
        return _pruners(ratios(cpu, dict.fromkeys(cpu, cpu[BARE])))

    bench.restart()
    for size, label, few, more in ((400 * KB, "0.4 MB", 7, 10), (MB, "1 MB", 2, 30)):
        live = [bench.switched(WithIds(), size) for _ in range(bench.scaled(more))]
        crowd = cost(live, 60)
        bench.row(f"{more} live conversations of {label}, against {few}", ratios(crowd, cost(live[:few], 60)), 1.1)
    bench.row("Resident MB after those", _resident(bench), 160)


def memory(bench):
    bench.choose(*PEERS)
    bench.restart()
    _steady(bench, WithIds(), MB, 1, 60)
    bench.row("Resident MB with one conversation of 1 MB", _resident(bench), 115)
    bench.row("Seconds until the port is open", {arm.name: arm.start_up for arm in bench.arms})


def _chat(bench, chunks, times):
    samples = Samples()
    for _ in range(bench.scaled(times)):
        body = json.dumps({"model": "gpt-5.5", "messages": [{"role": "user", "content": secrets.token_hex(8)}]})
        bench.ask(("/v1/chat/completions", body.encode(), chunks), samples)
    return samples.cpu(median)


def arguments(bench):
    rows = [f',{{"id":{number},"v":"abcdef"}}' for number in range(bench.scaled(8400))]
    calls = [{"id": "call_Ab3dE6gH9jK2mN5p", "function": {"name": "write"}}]
    calls += ({"function": {"arguments": piece}} for piece in ('{"rows":[{}', *rows, "]}"))
    choices = [*({"delta": {"tool_calls": [{"index": 0, **call}]}} for call in calls), {"finish_reason": "tool_calls"}]
    chunks = [b"data: %b\n\n" % json.dumps({"choices": [choice]}).encode() for choice in choices]
    bench.against_bare("200 KB of Chat arguments, in deltas that end in a brace", _chat(bench, chunks, 3), 2)


def plain(bench):
    def cost(tokens):
        token = {"token": "abc", "logprob": -0.123456, "bytes": [97, 98, 99]}
        logprobs = {"content": [{**token, "top_logprobs": [token] * 20}] * tokens}
        body = json.dumps({"choices": [{"message": {"content": "abc" * tokens}, "logprobs": logprobs}]}).encode()
        started = time.thread_time()
        json.loads(body)
        parse = time.thread_time() - started
        return _chat(bench, [body[start : start + 2**14] for start in range(0, len(body), 2**14)], 3), parse

    (whole, parse), (quarter, _) = cost(bench.scaled(3000)), cost(bench.scaled(750))
    bench.against_bare("A plain reply of 4 MB", whole)
    bench.row("What that adds, against one parse", {n: (whole[n] - whole[BARE]) / parse for n in _pruners(whole)}, 3)
    bench.row("That reply against four of 1 MB", {name: whole[name] / quarter[name] / 4 for name in whole}, 1.2)


def calls(bench):
    whole, quarter = Samples(), Samples()
    for _ in range(bench.scaled(3)):
        for number, samples in ((800, whole), (200, quarter)):
            bench.step(bench.conversation(WithIds()), samples, calls=bench.scaled(number))
    whole, quarter = whole.cpu(median), quarter.cpu(median)
    bench.against_bare("A reply with 800 calls", whole)
    bench.row("That reply against four with 200", {name: whole[name] / quarter[name] / 4 for name in whole}, 1.2)


def events(bench):
    for dialect in DIALECTS:
        bench.choose(*(PEERS if dialect is DIALECTS[0] else ()))
        samples = _steady(bench, dialect, 20 * KB, 6, 2, events=10_000)
        bench.against_bare(f"A reply of 10,000 events, {dialect.name}", samples.cpu(), 1.15)


def paced(bench):
    """No target; it is how a model's reply really comes."""
    bench.choose(*PEERS)
    bench.server.pause = 0.002
    samples = _steady(bench, WithIds(), 100 * KB, 1, 15, events=86)
    bench.server.pause = 0
    bench.against_bare("100 KB, and a reply of 100 events 2 ms apart", samples.cpu())


def crowded(bench):
    bench.choose(CROWDED)
    for dialect in DIALECTS:
        cpu = _steady(bench, dialect, 100 * KB, 4, 30).cpu()
        load = f"Steady, 100 KB, {dialect.name}: a million turns in the map, against few"
        bench.row(load, {OURS: cpu[CROWDED] / cpu[OURS]}, 1.1)


LOADS = {
    "100kb": _sizes("100 KB", 100 * KB, 6, 30, (1.6, 1.6)),
    "1mb": _sizes("1 MB", MB, 4, 40, (1.3, 1.5)),
    "10mb": _sizes("10 MB", 10 * MB, 1, 20, (3, 3)),
} | {
    load.__name__: load
    for load in (switch, stall, beside, many, arguments, plain, calls, events, paced, crowded, shifts, stats, memory)
}
