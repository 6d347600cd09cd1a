"""What a local server's chat template refuses (C19)."""

from itertools import groupby, pairwise

from tests.double.exchange import Refusal

ALTERNATE = "After the optional system message, conversation roles must alternate user/assistant/user/assistant/..."


def refusals(exchange):
    if exchange.strict_template and exchange.route.dialect in {"chat", "ollama"}:
        yield from _vllm([message["role"] for message in exchange.body["messages"]])
    if "llama.cpp" in exchange.traits:
        yield from _llamacpp(exchange)


def _vllm(roles):
    if "system" in roles[1:]:
        yield Refusal("C19", "System message must be at the beginning.")
    roles = [role for role in roles if role != "system"]
    if roles[:1] != ["user"] or any(first == second != "tool" for first, second in pairwise(roles)):
        yield Refusal("C19", ALTERNATE)


def _llamacpp(exchange):
    """Mistral's template, which skips calls and results as it counts. Every dialect is converted for it."""
    flat = exchange.route.dialect == "responses"  # There a turn is a run of items.

    def message_of(block):
        return block.role, None if flat and block.role == "assistant" else block.message

    counted = []
    for (role, _), blocks in groupby(exchange.blocks, message_of):
        kinds = {block.kind for block in blocks}
        if (role == "user" and kinds != {"result"}) or (role == "assistant" and "call" not in kinds):
            counted.append(role)
    if any(role != ("user", "assistant")[index % 2] for index, role in enumerate(counted)):
        yield Refusal("C19", f"Jinja Exception: {ALTERNATE}", 500)
