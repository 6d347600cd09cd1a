"""Claude's thinking signatures, which cover the conversation so far (A20-A23).

A signature holds three digests: of the thinking, of all other content before it, and of the thinking block before it.
Keeping the last two apart is what lets the oldest blocks be left out, but not one in the middle (A22).
"""

import hashlib

from tests.double.mint import unseal
from tests.double.wire import canonical

SIZE = 8


def must_think(exchange):
    """Whether the request sets a thinking budget. Adaptive thinking leaves the choice to the model."""
    options = exchange.body.get("additionalModelRequestFields") or exchange.body
    return (options.get("thinking") or {}).get("type") == "enabled"


def thought(exchange, say):
    """What the reply's thinking block holds, or None if it has none."""
    return "Thinking." if say.thinking is None and say.calls and must_think(exchange) else say.thinking


def sign(exchange, thinking):
    *_, (_, prefix, previous) = _positions(exchange.blocks)
    return exchange.mint.seal(exchange.signer, _digest(thinking) + prefix + (previous or bytes(SIZE)))


def faults(exchange):
    """Each bad reasoning block, with "invalid", "prefix" or "gap". Its value is (thinking, signature, place)."""
    for block, prefix, previous in _positions(exchange.blocks):
        if block is None:
            return
        thinking, signature, _ = block.value
        sealed = unseal(exchange.signer, signature)
        if sealed is None or sealed[:SIZE] != _digest(thinking):
            yield block, "invalid"
        elif sealed[SIZE : 2 * SIZE] != prefix:
            yield block, "prefix"
        elif previous and sealed[2 * SIZE :] != previous:
            yield block, "gap"


def _positions(blocks):
    """Each reasoning block with what precedes it, and last None with what precedes the reply."""
    running, previous = hashlib.sha256(), None
    for block in blocks:
        if block.kind == "reasoning":
            yield block, running.digest()[:SIZE], previous
            previous = _digest(block.value[1])
        else:
            running.update(block.role.encode() + canonical(block.wire))
    yield None, running.digest()[:SIZE], previous


def _digest(value):
    return hashlib.sha256(canonical(value)).digest()[:SIZE]
