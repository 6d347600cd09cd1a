"""One codec for each dialect. Each is imported when it is first needed."""

from functools import cache
from importlib import import_module

from wireprune.translation.codecs.base import Codec


@cache
def codec_for(dialect: str) -> Codec:
    codec: Codec = import_module(f"{__name__}.{dialect}").CODEC
    return codec
