"""What others' copies of the Messages API refuse and Anthropic's takes."""

from tests.double.dialects.anthropic import blocks_of
from tests.double.exchange import Refusal

UNKNOWN_BLOCKS = {"redacted_thinking", "mcp_tool_use", "mcp_tool_result", "container_upload", "compaction", "fallback"}


def refusals(exchange):
    for index, message in enumerate(exchange.body["messages"]):
        if message["role"] == "system":
            yield _unknown(f"messages[{index}].role", "system", "`user` or `assistant`")
        for block in blocks_of(message.get("content")):
            if block["type"] in UNKNOWN_BLOCKS:
                yield _unknown(f"messages[{index}].content", block["type"], "one of `text`, `tool_use`, `tool_result`")


def _unknown(where, found, expected):
    return Refusal(
        "lookalike",
        f"Failed to deserialize the JSON body into the target type: {where}: unknown variant `{found}`, expected "
        f"{expected}",
    )
