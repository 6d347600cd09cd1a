"""Applies fits to the fields outside a request's history. Nothing is edited in place."""

from collections.abc import Callable, Iterable
from typing import Any

from wireprune.catalog.fitting import READING, paths_of
from wireprune.model.fits import Fit
from wireprune.support.jsonio import Json, at, child, number, without
from wireprune.wire.body import Path

type Say = Callable[[str], None]  # is told of each change, as the end of "its requests go ..."

_LEAST_BUDGET = 1024


def fitted(fields: Json, fits: Iterable[Fit], say: Say) -> Json:
    given = fields
    for fit in fits:
        if fit.action in ("adaptive", "budget"):
            fields = _with_thinking(fields, fit, say)
        elif fit.action in ("drop", "levels", "replace", "range", "rename"):
            for path in paths_of(fit.subject):
                if path[0] in fields and (value := at(fields, path)) is not None:
                    fields = _with_fit(fields, path, value, fit, say)
    return fields if fields is given else with_budget(fields, keeps_adaptive=True)


def with_budget(fields: Json, *, keeps_adaptive: bool) -> Json:
    """Claude's budget for thinking must be below the limit on output."""
    path: Path = ("thinking",)
    most = number(fields, "max_tokens") - 1
    if "additionalModelRequestFields" in fields:  # Converse
        path, most = ("additionalModelRequestFields", *path), number(child(fields, "inferenceConfig"), "maxTokens") - 1
    if not isinstance(thinking := at(fields, path), dict):
        return fields
    needs_budget = thinking.get("type") == "adaptive" and not keeps_adaptive
    if most < 0 or not (needs_budget or number(thinking, "budget_tokens") > most):
        return fields
    return put(fields, path, None if most < _LEAST_BUDGET else {**thinking, "type": "enabled", "budget_tokens": most})


def put(node: Json, path: Path, value: Any) -> Json:
    """None removes the field, and any object that it leaves empty."""
    key = path[0]
    if path[1:]:
        value = put(child(node, key), path[1:], value) or None
    return without(node, key) if value is None else {**node, key: value}


def is_needed(path: Path) -> bool:
    return any(READING.needed.fullmatch(".".join(path[:count])) for count in range(1, len(path) + 1))


def _with_fit(fields: Json, path: Path, value: Any, fit: Fit, say: Say) -> Json:
    name = ".".join(path)
    if fit.action == "rename":
        say(f"with `{fit.values[0]}` for `{name}`")
        return put(put(fields, path, None), (*path[:-1], str(fit.values[0])), value)
    if (new := _new_value(path, value, fit)) == value:
        return fields
    if isinstance(new, dict):
        say(f"without {', '.join(f'`{name}.{key}`' for key in value if new.get(key) != value[key])}")
    else:
        say(f"without `{name}`" if new is None else f"with `{name}` set to {new}")
    return put(fields, path, new)


def _new_value(path: Path, value: Any, fit: Fit) -> Any:
    if fit.action == "drop":
        return _needed_part(path, value)
    if fit.action == "range":
        least, most = map(int, fit.values)
        return min(max(value, least), most) if isinstance(value, int) and value >= 0 else value  # -1 means no limit
    given = value.lower() if isinstance(value, str) else value
    new: str | int | None
    if fit.action == "replace":
        new = next(iter(fit.values[1:]), None) if given == fit.values[0] else given
    else:
        new = _nearest(given, [str(level) for level in fit.values]) if given in READING.levels else given
    if new == given:
        return value
    return new.upper() if isinstance(new, str) and str(value).isupper() else new


def _nearest(level: str, offered: list[str]) -> str:
    """Of two that are as near, the one nearer to `medium`, so that thinking is not switched off."""
    rank = READING.levels.index
    return min(offered, key=lambda each: (abs(rank(each) - rank(level)), abs(rank(each) - rank("medium")), -rank(each)))


def _needed_part(path: Path, value: Any) -> Any:
    if is_needed(path):
        return value
    if not isinstance(value, dict):
        return None
    parts = {key: _needed_part((*path, key), item) for key, item in value.items()}
    return {key: part for key, part in parts.items() if part is not None} or None


def _with_thinking(fields: Json, fit: Fit, say: Say) -> Json:
    if fit.action == "budget":
        if (changed := with_budget(fields, keeps_adaptive=False)) is not fields:
            say("with a budget for thinking")
        return changed
    for path in paths_of(fit.subject):
        if isinstance(thinking := at(fields, path), dict) and thinking.get("type") == "enabled":
            say("with adaptive thinking in place of a budget")
            fields = put(fields, path, {**without(thinking, "budget_tokens"), "type": "adaptive"})
    return fields
