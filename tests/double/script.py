"""What the model says: a script is a callable from `Seen` to `Say`."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tests.double.exchange import Call


@dataclass
class Seen:
    dialect: str
    host: str
    model: str
    tools: list[str]
    user_texts: list[str]
    results: list[str]
    own_calls: int  # Since the last user message that has text and no result.
    body: dict
    token: Callable[[], str]  # Put one in a call's arguments, and the ledger will know its author.


@dataclass
class Say:
    text: str = ""
    thinking: str | None = None
    calls: Sequence[tuple[str, Any]] = ()  # On Responses, string arguments make a custom tool call.
    searches: Sequence[str] = ()  # Server-side web searches, on Anthropic, Responses and Interactions.
    extras: Sequence[dict] = ()  # More output, as Responses items, Gemini parts or Interactions content.
    ids: str = "unique"  # Or "none" (Gemini, Ollama), or "kimi" for `functions.read:0` on every turn.
    at_limit: bool = False  # The limit on output ended it, on Anthropic, Chat, Responses and Gemini.
    polls: int = 1  # How many GETs find a background reply still in progress.
    delay: float = 0.0  # Seconds between chunks.
    gate: threading.Event | None = None  # Holds back all but the first `gate_after` chunks until set.
    gate_after: int = 1
    cut_after: int | None = None  # Drop the connection after this many bytes of the body.

    def issue_calls(self, mint, prefix, length=24, *, optional_ids=False):
        def call_id(index, name):
            if self.ids == "kimi":
                return f"functions.{name}:{index}"
            return None if self.ids == "none" and optional_ids else mint.id(prefix, length)

        return [Call(call_id(index, name), name, args) for index, (name, args) in enumerate(self.calls)]


def work_then_answer(steps=2, parallel=1, **options):
    """A script that calls the first tool for `steps` turns after each prompt, then answers. `options` go to Say."""

    def script(seen):
        thinking = f"Weighing {seen.token()}."
        if not seen.tools or seen.own_calls >= steps * parallel:
            return Say(**{"text": f"Finished {seen.token()}.", "thinking": thinking, **options})
        calls = [(seen.tools[0], {"path": f"src/{seen.token()}.py", "limit": 5000}) for _ in range(parallel)]
        # Turns with prose and turns of calls alone take different paths through a rewrite.
        text = "" if seen.own_calls else f"Looking into {seen.token()}."
        return Say(**{"text": text, "thinking": thinking, "calls": calls, **options})

    return script


def see(exchange, is_foreign):
    blocks = exchange.blocks
    with_results = {block.message for block in blocks if block.kind == "result"}
    own_calls = 0
    for block in reversed(blocks):
        if (block.role, block.kind) == ("user", "text") and block.message not in with_results:
            break
        own_calls += block.kind == "call" and not is_foreign(block.value)
    return Seen(
        *exchange.author,
        tools=[block.value for block in blocks if block.kind == "tool" and block.value],
        user_texts=[block.value for block in blocks if (block.role, block.kind) == ("user", "text")],
        results=[block.value for block in blocks if block.kind == "result"],
        own_calls=own_calls,
        body=exchange.body,
        token=exchange.mint.token,
    )
