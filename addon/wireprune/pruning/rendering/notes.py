"""Notes that go with any version of the narration. Each opens with words that output is never allowed to copy."""

# FROZEN: pinned views hold it.
CUT_NOTE = (
    "[results of earlier tool calls were shortened or left out above, to fit the context window. "
    "Those steps are done. Call a tool again only if you need its output.]"
)
RESTORED_NOTE = "[results left out in part above follow in full, for the summary]"
