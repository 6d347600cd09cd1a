"""Where bodies carry credentials."""

from collections.abc import Iterable
from functools import lru_cache

from wireprune.catalog.tables import Row, rows


class Names(Row):
    names: tuple[str, ...]
    under: tuple[str, ...] = ("",)


@lru_cache(1024)
def plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _by_holder(table: Iterable[Names]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for row in table:
        for holder in row.under:
            found.setdefault(plain(holder), set()).update(map(plain, row.names))
    return found


ENVELOPES = _by_holder(rows("secrets.toml", "envelope", Names))[""]
SECRETS = _by_holder(rows("secrets.toml", "secret", Names))  # secret fields by parent key; "" stands for an envelope
SCHEMAS = _by_holder(rows("secrets.toml", "schema", Names))
