"""One module for each version of the narration. One history can mix them."""

from collections.abc import Callable
from functools import lru_cache

from wireprune.model.decisions import Format
from wireprune.pruning.rendering.formats.base import CallRewriter, Narrator
from wireprune.pruning.rendering.formats.v1 import NarratorV1
from wireprune.pruning.rendering.formats.v2 import NarratorV2, RepairerV2, frames
from wireprune.support.errors import UnknownFormat
from wireprune.wire.dialects.base import Dialect

_VERSIONS: dict[int, Callable[[Format, Dialect], Narrator]] = {1: lambda format_, _: NarratorV1(format_), 2: NarratorV2}
_REPAIRERS: dict[int, Callable[[Format, Dialect], CallRewriter]] = {2: RepairerV2}

PLAIN = Format(1, "inline", 0, 0, 0, "", "if_empty", False)  # for the joins around a turn that has no format


@lru_cache(64)
def narrator_for(format_: Format, dialect: Dialect) -> Narrator:
    if format_.version not in _VERSIONS:
        raise UnknownFormat(f"narration {format_.version} is from a newer wireprune")
    return _VERSIONS[format_.version](format_, dialect)


@lru_cache(64)
def call_rewriter_for(format_: Format, dialect: Dialect) -> CallRewriter:
    return _REPAIRERS[format_.version](format_, dialect)


def holds_frame(text: str) -> bool:
    """Whether a model wrote something that could pass for narration."""
    return frames.defuse(text) != text
