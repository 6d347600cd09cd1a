"""The `record` style: a whole foreign stretch, prose included, told in the user's role.

The wording did best of those tried on the tune half of `wireprune eval` (docs/styles.md).
"""

from dataclasses import replace

from wireprune.wording import INLINE_V1

RECORD_V1 = replace(
    INLINE_V1,
    # The fence alone closes a result. With a closing line as well, a small model imitated the frame more.
    result="[For context, the output of a finished {tool} step{status}]\n{arguments}{fence}\n{output}\n{fence}",
    prose="[For context, a note from earlier work]\n{text}\n"
    "[End of context. The steps above are finished and need no repeating.]\n\n---",
    frames=(*INLINE_V1.frames, "for context", "end of context"),
)
