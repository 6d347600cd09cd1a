"""What Anthropic refuses in the features that copies of its API lack: citations, deferred tools and cache markers."""

from tests.double.dialects.anthropic import REASONING, blocks_of, inner_blocks
from tests.double.exchange import Refusal
from tests.double.mint import unseal
from tests.double.rules import claude


def refusals(exchange, placed, nested):
    yield from _source_refusals(exchange, placed, nested)
    yield from _mixed_citation_refusals(placed + nested)
    yield from _tool_refusals(exchange.body, nested)
    yield from _marker_refusals(exchange, placed)


def _mixed_citation_refusals(placed):
    for kind in ("document", "search_result"):
        enabled = {bool((block.get("citations") or {}).get("enabled")) for *_, block in placed if block["type"] == kind}
        if len(enabled) > 1:
            yield Refusal(
                "citations",
                f"messages.0.content: Citations must be either enabled or disabled on all `{kind}` blocks. A mixture "
                "of enabling and disabling is not supported at this time.",
            )


def _source_refusals(exchange, placed, nested):
    version = exchange.body.get("anthropic_version") or exchange.headers.get("anthropic-version", "")
    documents = sum(block["type"] == "document" for _, _, block in placed + nested)
    for where, role, block in placed:
        citations = (block.get("citations") or []) if block["type"] == "text" else []
        if version.endswith("2026-10-21"):
            if role == "user" and citations:
                yield Refusal("A16", f"{where}.text.citations: citations are not permitted in `user` messages")
            if role == "assistant" and block["type"] == "document":
                yield Refusal("A16", f"{where}: `document` blocks are not permitted in `assistant` messages")
        for place, citation in enumerate(citations):
            if citation.get("document_index", -1) >= documents:
                yield Refusal("A17", f"{where}.citations.{place}: Invalid document index {citation['document_index']}")
    for where, _, block in nested:
        if block["type"] == "web_search_result" and unseal(exchange.backend, block.get("encrypted_content")) is None:
            yield Refusal("A17", f"{where}: Invalid `encrypted_content` in `search_result` block")


def _tool_refusals(body, nested):
    tools = body.get("tools") or []
    deferred = [tool for tool in tools if tool.get("defer_loading")]
    if tools and len(deferred) == len(tools):
        yield Refusal("A18", "At least one tool must have defer_loading=false. All tools cannot be deferred.")
    for tool in deferred:
        if tool.get("cache_control"):
            yield Refusal(
                "A18",
                f"Tool '{tool['name']}' cannot have both defer_loading=true and cache_control set. Tools with "
                "defer_loading cannot use prompt caching.",
            )
    for _, _, block in nested:
        if block["type"] == "tool_reference" and all(tool.get("name") != block["tool_name"] for tool in tools):
            yield Refusal("A18", f"Tool reference '{block['tool_name']}' not found in available tools")


def _marker_refusals(exchange, placed):
    body = exchange.body
    if "cache_control" in body and exchange.route.form == "bedrock":
        yield Refusal("A36", "cache_control: Extra inputs are not permitted")
    content = [part for _, _, block in placed for part in (*inner_blocks(block), block)]
    holders = [*(body.get("tools") or []), *blocks_of(body.get("system")), *content, body]
    last = next((block for *_, block in reversed(placed) if block["type"] not in REASONING), {})
    if body.get("cache_control") and last.get("cache_control"):
        automatic, marked = (holder["cache_control"].get("ttl", "5m") for holder in (body, last))
        if automatic != marked:
            yield Refusal(
                "A36",
                f"Top-level cache_control has ttl='{automatic}' but the target block already has cache_control with "
                f"ttl='{marked}'. When both are specified on the same block, they must have matching TTLs.",
            )
        holders.pop()  # The two are one marker.
    yield from claude.marker_refusals([holder["cache_control"] for holder in holders if holder.get("cache_control")])
