"""Requests that are valid as the agent sent them, and that a careless rewrite would get refused."""

import json
import re
from itertools import product

import pytest

from tests.cases.handoff import (
    ANTHROPIC,
    PROMPT,
    RESPONSES,
    claude,
    claude_turn,
    gpt,
    responses_turn,
    text,
    tool_result,
    tool_use,
    user,
)

HOUR, MINUTES = {"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral", "ttl": "5m"}


@pytest.mark.parametrize(("prewarm", "stays"), [(True, True), (False, False)])
def test_a_prewarm_request_keeps_its_open_call(prewarm, stays, wire):
    call = {"type": "function_call", "call_id": "call_Zq81Lm3Xa72Kd9Vb04Tn", "name": "read", "arguments": "{}"}
    responses_turn(wire, call)
    wire.post(RESPONSES, gpt(PROMPT, call, prompt_cache_options={"prewarm": prewarm}))

    assert (call in wire.sent["input"]) == stays


@pytest.mark.parametrize("style", ["inline", "record", "native"])
def test_no_marker_for_an_hour_follows_one_for_five_minutes(style, wire, provider):
    """The call with no name is narrated in every style, so its marker passes the result that stays."""
    wire.configure(style=style)
    said = [text("Reading."), tool_use("toolu_01Zq81Lm3Xa72Kd9Vb04Tn", ""), tool_use("toolu_01Hs55Pw8Ry16Jc3Nf27Ua")]
    claude_turn(wire, *said)
    heard = [tool_result(said[1]["id"]), tool_result(said[2]["id"]), text("And go on.")]
    for first, second, is_reversed in product(range(6), range(6), (False, True)):
        if first >= second:
            continue
        blocks = [*said, *(heard[::-1] if is_reversed else heard)]
        blocks[first], blocks[second] = (
            blocks[first] | {"cache_control": HOUR},
            blocks[second] | {"cache_control": MINUTES},
        )
        provider.ledger.clear()
        wire.post(ANTHROPIC, claude(PROMPT, {"role": "assistant", "content": blocks[:3]}, user(*blocks[3:])))

        lifetimes = re.findall(r'"ttl": "(\w+)"', json.dumps(provider.ledger[0].body))
        assert lifetimes, (first, second)
        assert lifetimes == sorted(lifetimes), (first, second)
