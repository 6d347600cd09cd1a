"""What a codec provides. For an agent it reads requests and writes replies, and for a target it does the reverse."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wireprune.support.jsonio import Json
from wireprune.translation.codecs.reader import ReplyReader
from wireprune.translation.codecs.writer import ReplyWriter
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Heard, Message, Prompt, Said


class Codec(NamedTuple):
    read_prompt: Callable[[Json], Prompt]
    read_message: Callable[[Json], Message]
    reply_writer: type[ReplyWriter]
    write_prompt: Callable[[Prompt, Profile], Json]  # the fields outside the history
    write_said: Callable[[Sequence[Said], Profile], list[Json]]
    write_heard: Callable[[Sequence[Heard], Profile], list[Json]]  # results come first, in the order of their calls
    reply_reader: type[ReplyReader]
    mark_for_cache: Callable[[Json], Json] | None = None  # for a dialect that caches only up to a marked entry
    needs_call_ids: bool = True
