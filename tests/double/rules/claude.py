"""Rules that follow Claude to any API: thinking, prefill and cache markers."""

import re
from itertools import takewhile

from tests.double import claude_seals
from tests.double.exchange import Refusal

BINDING_BETA = "thinking-binding-controls-2026-08-01"
BOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block". That setting requires the '
    f"`{BINDING_BETA}` value in the `anthropic-beta` header."
)
GAP = "The `thinking` block that preceded this one when it was created is missing from this request."
TAKES_PREFILL = re.compile(r"claude-3|-4-[015](?!\d)|-4-2025")


def thinking_refusals(exchange):
    binding = (exchange.body.get("thinking") or {}).get("block_binding") or {}
    betas = f"{exchange.headers.get('anthropic-beta')} {exchange.body.get('anthropic_beta')}"
    if binding and BINDING_BETA not in betas:
        yield Refusal("A26", "thinking.block_binding: Extra inputs are not permitted")
    for block, fault in claude_seals.faults(exchange):
        _, signature, place = block.value
        where = f"messages.{block.message}.content.{place}"
        if signature is None:
            yield Refusal("A25", f"{where}.thinking.signature: Field required")
        elif fault == "invalid" and "data" in block.wire:
            yield Refusal("A25", f"{where}: Invalid `data` in `redacted_thinking` block")
        elif fault == "invalid":
            yield Refusal("A25", f"{where}: Invalid `signature` in `thinking` block")
        elif binding.get("prefix_mismatch_behavior") != "drop_block":
            yield (
                Refusal("A20", f"{where}: {BOUND}") if fault == "prefix" else Refusal("A22", f"{where}: {BOUND} {GAP}")
            )


def open_loop_refusals(exchange):
    """With a thinking budget, a tool loop that is still open must have begun with thinking (A27)."""
    if not claude_seals.must_think(exchange) or exchange.counting:
        return
    blocks = [block for block in exchange.blocks if block.message >= 0 and block.role != "system"]
    with_results = {block.message for block in blocks if block.kind == "result"}
    loop = list(takewhile(lambda block: block.role != "user" or block.message in with_results, reversed(blocks)))
    spoken = [block for block in loop if block.role == "assistant"]
    if any(block.kind == "result" for block in loop) and spoken and all(block.kind != "reasoning" for block in spoken):
        found = "tool_use" if spoken[-1].kind == "call" else "text"
        yield Refusal(
            "A27",
            f"messages.{spoken[-1].message}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
            f"`{found}`. When `thinking` is enabled, a final `assistant` message must start with a thinking block "
            "(preceeding the lastmost set of `tool_use` and `tool_result` blocks).",
        )


def prefill_refusals(exchange):
    if exchange.body["messages"][-1]["role"] == "assistant" and not (
        exchange.counting or TAKES_PREFILL.search(exchange.model)
    ):
        yield Refusal(
            "A14",
            "This model does not support assistant message prefill. The conversation must end with a user message.",
        )


def marker_refusals(markers):
    if len(markers) > 4:
        yield Refusal("A36", f"A maximum of 4 blocks with cache_control may be provided. Found {len(markers)}.")
    lifetimes = [marker.get("ttl", "5m") for marker in markers]
    if "5m" in lifetimes and "1h" in lifetimes[lifetimes.index("5m") :]:
        yield Refusal(
            "A36",
            "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block. "
            "Note that blocks are processed in the following order: `tools`, `system`, `messages`.",
        )
