"""The forms in which providers state a wait."""

from pydantic import Field

from wireprune.catalog.tables import AnyCase, Row, rows


class WaitRule(Row):
    names: AnyCase | None = None
    wordings: tuple[AnyCase, ...] = ()
    gauges: dict[str, AnyCase] = Field(default_factory=dict)
    samples: tuple[str, ...]


WAITS = rows("waits.toml", "wait", WaitRule)
