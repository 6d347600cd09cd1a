"""The `record` style: a whole foreign stretch, prose included, told in the user's role."""

from dataclasses import replace

from wireprune.wording import INLINE_V1

RECORD_V1 = replace(
    INLINE_V1,
    result="[record: {tool} was run{status}]\n{arguments}{fence}\n{output}\n{fence}",
    prose="[record: the previous assistant wrote]\n{text}\n[end of record]",
    frames=(*INLINE_V1.frames, "record", "end of record"),
)
