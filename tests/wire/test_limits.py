"""Past a limit, or in a shape that it can't read, a request goes on untouched with a warning."""

import tracemalloc
import zlib

import pytest

from tests.cases.handoff import ANTHROPIC
from tests.double.exchange import Answer
from tests.rig.cast import OPUS
from tests.simulated import Agent
from wireprune.support.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from wireprune.wire import body as wire_body


def goes_on_untouched(wire, body, headers=None):
    wire.configure(adopt=True)  # so that a body that is read is changed
    wire.exchange(ANTHROPIC, headers or {}, body, lambda *_: Answer(200, {}, [b"{}"]))
    return wire.flows[-1].request.raw_content is body


def holding(value):
    turn = b'{"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "run", "input": {}}]}'
    return b'{"model": "m", "messages": [{"role": "user", "content": "x", "extra": %b}, %b]}' % (value, turn)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[]", "not a JSON object"),
        (holding(b'"\xff"'), "not valid JSON in UTF-8"),
        (b'{"model": "m", "messages": [1]}', "not a list of objects"),
        (b'{"model": "m", "messages": [{"content": [7]}]}', "`content` is not a list of objects"),
        (b'{"model": "m", "messages": [], "messages": [{}]}', "two histories"),
        (b'{"messages": []}', "names no model"),
        (holding(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), "nested deeper"),
        (holding(b"[" * 10**6), "nested deeper"),
        (b'{"tools": ' + b"[" * 10**6, "nested deeper"),
        (holding(b"[" + b"0," * MAX_VALUES + b"0]"), "more than 4,000,000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable(body, cause, wire, caplog):
    assert goes_on_untouched(wire, body)
    assert cause in caplog.text


def test_nesting_within_the_limit_is_read(wire, caplog):
    assert not goes_on_untouched(wire, holding(b"[" * (MAX_DEPTH - 1) + b"]" * (MAX_DEPTH - 1)))
    assert not caplog.text


@pytest.mark.parametrize("text", [b"1,", b"[{", b'\\",', b"\\\\,"])
def test_what_a_string_holds_is_no_value(text, wire, caplog):
    assert not goes_on_untouched(wire, holding(b'["\\\\", "' + text * (MAX_VALUES + 1) + b'"]'))
    assert not caplog.text


def test_the_limit_on_values_is_the_same_after_a_checkpoint(wire, monkeypatch, caplog):
    agent = Agent(wire.send)
    for _ in range(6):
        agent.run(OPUS, "Go on.")
    monkeypatch.setattr(wire_body, "MAX_VALUES", wire.flows[-1].request.content.count(b"{"))
    agent.run(OPUS, "Go on.")

    assert "values" in caplog.text


@pytest.mark.parametrize(("coding", "cause"), [("gzip", "not valid gzip"), ("rot13", "'rot13', is unknown")])
def test_a_bad_encoding(coding, cause, wire, caplog):
    assert goes_on_untouched(wire, holding(b"1"), {"content-encoding": coding})
    assert cause in caplog.text


def test_a_compression_bomb_takes_bounded_memory(wire, caplog):
    packer = zlib.compressobj(wbits=31)
    bomb = (packer.compress(bytes(MAX_BYTES // 2)) + packer.flush()) * 64

    tracemalloc.start()
    try:
        assert goes_on_untouched(wire, bomb, {"content-encoding": "gzip"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert "larger than 128 MB" in caplog.text
    assert peak < 2.5 * MAX_BYTES
