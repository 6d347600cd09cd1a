"""Works out from a target's error which change to the request (a `Fit`) would get it accepted.

Only a fit that really changes the refused request is offered.
"""

import re
from collections.abc import Iterator
from typing import Any

from wireprune.catalog.fitting import PARAMETERS, READING, paths_of
from wireprune.model.fits import Fit, Fits
from wireprune.shifting import images, parameters
from wireprune.shifting.destinations import Destination
from wireprune.support.jsonio import Json, at, string
from wireprune.wire import body as bodies
from wireprune.wire.body import Body, Path
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.errors import COMPOUND_NAME, UpstreamError

_REFUSALS = ("invalid", "other", "server", "context", "missing")  # local servers refuse with a 500
_LEAST_LIMIT = 512  # a lower number in an error is a status or an index
_USUAL_LIMITS = (32000, 8192, 4096)  # for a dialect that needs a limit, when the error names none
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_OPEN_OBJECTS = ("metadata", "client_metadata", "labels", "requestMetadata")  # their keys are the agent's own data
_NAME = re.compile(r"\w{1,64}")
_MAX_DEPTH = 4


def refitted(to: Destination, sent: bytes, error: UpstreamError) -> Fits | None:
    """The fits for another attempt, or None if the error names nothing that can be fitted."""
    if error.kind not in _REFUSALS or error.is_timeout:
        return None
    paths, fits = DIALECTS[to.author.dialect].history_paths, to.fits
    body = bodies.read(sent, paths, bodies.locate(sent, paths))
    if new := tuple(fit for fit in _history_fits(body, error, to) if fit not in fits.all):
        return fits._replace(learnt=(*fits.learnt, *new), is_trial=True)
    blames_an_entry = error.item is not None or error.ids
    if (
        blames_an_entry
        or error.kind == "missing"
        or (error.kind == "context" and READING.of_window.search(error.message))
    ):
        return None
    for fit, is_guess in _parameter_fits(body.fields, error, to.author.dialect):
        is_undoing = fit.action == "rename" and any(each.action == "rename" for each in fits.all)
        if (
            not is_undoing
            and fit not in fits.all
            and parameters.fitted(body.fields, [fit], lambda _: None) != body.fields
        ):
            if is_guess or error.kind == "server" or READING.conditional.search(error.message):
                return fits._replace(one_off=(*fits.one_off, fit))
            return fits._replace(learnt=(*fits.learnt, fit), is_trial=True)
    return None


def _history_fits(body: Body, error: UpstreamError, to: Destination) -> Iterator[Fit]:
    message, roles = error.message, {string(entry.node, "role") for entry in body.entries}
    lacks_vision = READING.no_vision.search(message) and not READING.one_image.search(message)
    if lacks_vision and any(images.noted(entry.node) != entry.node for entry in body.entries):
        yield Fit("images")
    elif "developer" in roles and READING.roles.search(message):
        yield Fit("role", "developer", ("system",))
    elif "system" in roles and READING.system_role.search(message):
        yield Fit("fold") if to.author.dialect == "anthropic" else Fit("role", "system", ("user",))
    elif refused := READING.betas.search(message):
        yield from (Fit("beta", name) for name in re.findall(r"\w+(?:[-.]\w+)+", refused[1]))


def _parameter_fits(fields: Json, error: UpstreamError, dialect: str) -> Iterator[tuple[Fit, bool]]:
    """The gentlest first, each with whether its value is a guess."""
    message, named = error.message, _named_paths(fields, error)
    meanings = {path: name for name in PARAMETERS for path in paths_of(name) if at(fields, path) is not None}
    for path, name in meanings.items():
        if match := PARAMETERS[name].wording.search(message):
            named[path] = min(match.start(), named.get(path, len(message)))
    for path in [path for path in named if path in meanings]:
        # Where a field inside the parameter is named too, such as `thinking.display`, dropping that loses less.
        named |= {inner: min(named[inner], named[path]) for inner in named if inner[: len(path)] == path}
    for path in sorted(named, key=lambda path: (named[path], -len(path))):  # an error names what it refuses first
        if path[-1] in ("type", "budget_tokens") and path[:-1] in meanings:
            path = path[:-1]  # thinking is not valid without them
        meaning, value = meanings.get(path, ".".join(path)), at(fields, path)
        if meaning == "output limit":
            yield from _limit_fits(path, value, message, dialect)
        elif error.kind != "context":
            yield from ((fit, False) for fit in _value_fits(meaning, value, message))


def _value_fits(name: str, value: Any, message: str) -> Iterator[Fit]:
    if name == "effort" and isinstance(value, str):
        yield from _effort_fits(value.lower(), message)
    elif name == "thinking budget" and isinstance(value, int):
        if bounds := re.search(r"(?:between|from|\[) ?(\d+)(?: and | to |, ?)(\d+)", message):
            yield Fit("range", name, (int(bounds[1]), int(bounds[2])))
        if value <= 0:
            yield Fit("replace", name, (value,))
    elif name == "thinking" and isinstance(value, dict) and "adaptive" in message.lower():
        if value.get("type") == "disabled":
            yield Fit("replace", "thinking.type", ("disabled",))
        yield Fit("adaptive" if value.get("type") == "enabled" else "budget", name)
    yield Fit("drop", name)


def _effort_fits(level: str, message: str) -> Iterator[Fit]:
    if offer := READING.offer.search(message):
        words = set(re.findall(r"[a-z]+", message[offer.end() :].lower())) - {level}
        offered = tuple(each for each in READING.levels if each in words)
        if offered not in ((), ("none",)):  # the model's default is nearer than no thinking at all
            yield Fit("levels", "effort", offered)
    if re.search(rf"\b{re.escape(level)}\b", message, re.IGNORECASE) or READING.of_value.search(message):
        toward_usual = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "high", "max": "high"}
        yield Fit("replace", "effort", (level, toward_usual[level]) if level in toward_usual else (level,))


def _limit_fits(path: Path, given: Any, message: str, dialect: str) -> Iterator[tuple[Fit, bool]]:
    if not isinstance(given, int):
        return
    named = [int(number.replace(",", "")) for number in READING.limit.findall(message)]
    if lower := [number - ("exclusive" in message) for number in named if _LEAST_LIMIT <= number < given]:
        yield Fit("range", "output limit", (0, max(lower))), bool(READING.of_window.search(message))
    elif dialect == "anthropic":
        yield from ((Fit("range", "output limit", (0, limit)), True) for limit in _USUAL_LIMITS)
    else:
        if dialect == "chat" and path[-1] in _OTHER_NAME and str(given) not in message:
            yield Fit("rename", path[-1], (_OTHER_NAME[path[-1]],)), False
        yield Fit("drop", "output limit"), given < _USUAL_LIMITS[-1]  # so low a limit is refused for another reason


def _named_paths(fields: Json, error: UpstreamError) -> dict[Path, int]:
    """The fields that the error names, and where. Of an object and one of its fields, only the field."""
    found = {}
    for path in _paths(fields, ()):
        if (place := _mention(path, error)) is not None:
            found[path] = place
    inner = [path for path in found if not any(other[: len(path)] == path != other for other in found)]
    return {path: found[path] for path in inner if not parameters.is_needed(path)}


def _paths(node: Json, above: Path) -> Iterator[Path]:
    """Every field's path. Needed fields are included, so that an error about one is not blamed on its parent."""
    for key, value in node.items():
        if _NAME.fullmatch(key):
            yield (path := (*above, key))
            is_closed = key in _OPEN_OBJECTS or parameters.is_needed(path) or len(path) == _MAX_DEPTH
            if isinstance(value, dict) and not is_closed:
                yield from _paths(value, path)


def _mention(path: Path, error: UpstreamError) -> int | None:
    """Where the message names this field. A plain word, such as `speed`, counts only if it is used as a name."""
    key = path[-1]
    if COMPOUND_NAME.search(key):  # Google's errors spell a name in any case, and with spaces
        pattern = r"\b" + "[ _]?".join(re.split(r"_|(?<=[a-z])(?=[A-Z])", key)) + r"\b"
    elif key == error.parameter and key != "type":
        pattern = rf"\b{key}\b"
    elif len(path) > 1 and re.search(dotted := rf"\b{path[-2]}\.(\w+\.)?{key}\b", error.message):
        pattern = dotted
    elif error.rule or key in ("type", "user", "text"):
        return None
    else:
        before = rf"support (the )?{key}\b(?! block)|(argument|parameter|field)[^.:]{{0,40}}: {key}\b"
        pattern = rf"""['"`\[]{key}['"`\]]|{before}|\b{key} (is not|parameter|field|must|should)"""
    return match.start() if (match := re.search(pattern, error.message, re.IGNORECASE)) else None
