"""What the strictest providers take in a call and in an image."""

import re

from wireprune.catalog.tables import AnyCase, Row, rows


class _Calls(Row):
    name_characters: str
    longest_name: int
    id_characters: str
    longest_id: int
    named_id: re.Pattern[str]


class _Images(Row):
    formats: tuple[str, ...]
    more_formats: dict[str, tuple[str, ...]]
    limits_hold_for: AnyCase
    most_characters: int
    longest_side: int
    many: int
    longest_side_among_many: int
    words: AnyCase


(CALLS,) = rows("flaws.toml", "calls", _Calls)
(IMAGES,) = rows("flaws.toml", "images", _Images)
