"""After a refusal that the catalogue knows: finds a cure that reaches the wire, and stores it."""

from dataclasses import replace
from typing import Any

from wireprune.catalog.refusals import KnownRefusal, known_refusal
from wireprune.engine.learning import answered_view, learn
from wireprune.engine.prepared import Prepared
from wireprune.model.commits import Commit
from wireprune.model.requests import Counts
from wireprune.planning.remedies import Refused, cures
from wireprune.rendering.renderer import render
from wireprune.support import jsonio
from wireprune.wire.parsing import splice

STATUSES = (400, 404, 422)
_MAX_MESSAGE = 20_000


def diagnose(error: Any, mode: str) -> tuple[str, KnownRefusal | None]:
    message = jsonio.dumps(error).decode()[:_MAX_MESSAGE].replace("\\", "")
    known = known_refusal(message)
    return message, known if known and (known.even_when_off or mode != "off") else None


def cure(whole: Prepared, message: str, known: KnownRefusal) -> tuple[Commit, str] | None:
    """`whole` was read from its start. Returns the pins that cure it, and words for what they do."""
    parsed = whole.parsed
    for plan, told in cures(whole.plan, Refused(whole.policy, whole.view, message), known):
        if splice(parsed, render(parsed.history, plan, parsed.incoming.dialect, Counts()), (), False) != whole.body:
            changed = [new for old, new in zip(whole.plan.turns, plan.turns, strict=True) if old != new]
            answered = answered_view(whole, changed, adopts=True)
            pins = tuple(pin._replace(replaces=True, claims=False) for pin in answered.pins)
            return learn(whole, replace(answered, pins=pins), None, None), told
    return None
