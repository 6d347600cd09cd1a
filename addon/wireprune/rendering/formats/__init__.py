"""One module for each version of the narration. One history can mix them."""

from collections.abc import Callable
from functools import lru_cache

from wireprune.model.decisions import Format
from wireprune.rendering.formats.base import Narrator
from wireprune.rendering.formats.v1 import NarratorV1
from wireprune.support.errors import UnknownFormat

_VERSIONS: dict[int, Callable[[Format], Narrator]] = {1: NarratorV1}

PLAIN = Format(1, "inline", 0, 0, 0, "", "if_empty", False)  # for the joins around a turn that has no format


@lru_cache(64)
def narrator_for(format_: Format) -> Narrator:
    if format_.version not in _VERSIONS:
        raise UnknownFormat(f"narration {format_.version} is from a newer wireprune")
    return _VERSIONS[format_.version](format_)


def holds_frame(text: str) -> bool:
    """Whether a model wrote something that could pass for narration."""
    return NarratorV1(PLAIN._replace(style="record")).defuse(text) != text
