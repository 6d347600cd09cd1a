"""Settings from the config file and from `--set`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from wireprune.settings.schema import Settings
from wireprune.support import places
from wireprune.support.errors import UserError

PREFIX = "wireprune_"
PRICES_FILE = "prices.json"


class Assignments(NamedTuple):
    """The settings that a command's flags give."""

    config: str
    overrides: dict[str, Any]
    others: list[str]  # assignments that name no setting, and may be mitmproxy options

    @classmethod
    def parse(cls, config: str, assignments: Iterable[str]) -> "Assignments":
        overrides: dict[str, Any] = {}
        others = []
        for assignment in assignments:
            name, equals, value = assignment.removeprefix(PREFIX).partition("=")
            if name == "config":
                config = value
            elif not (field := Settings.model_fields.get(name)):
                others.append(assignment)
            elif isinstance(field.default, list):
                overrides[name] = [*overrides.get(name, []), *filter(None, [value])]
            else:
                is_switch = not equals and field.annotation is bool
                overrides[name] = is_switch or value
        return cls(config, overrides, others)

    @property
    def config_file(self) -> Path:
        return Path(self.config).expanduser() if self.config else places.config_file()

    def settings(self, *, allow_mitm_options: bool = False) -> Settings:
        for assignment in self.others:
            if not allow_mitm_options or assignment.startswith(PREFIX):
                name = assignment.partition("=")[0]
                raise UserError(f"{name!r}: no such setting (there are {', '.join(Settings.model_fields)})")
        return load(self.config, self.overrides)


def load(config: str, overrides: Mapping[str, Any]) -> Settings:
    """Reads the config file and applies the overrides. Only the default config file may be missing."""
    path = Path(config).expanduser() if config else places.config_file()
    stored = read_object(path, "config file") if config or path.exists() else {}
    try:
        return _with_prices(Settings.model_validate({**stored, **overrides}), path.with_name(PRICES_FILE))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = str(problem["loc"][0]) if problem["loc"] else ""
            where = PREFIX + key if key in overrides else f"{key!r} in {path}" if key else "settings"
            reason = problem["msg"].removeprefix("Value error, ")
            if key == "shift":  # no value is quoted, since it might be a key
                reason = "".join(f"{step}: " for step in problem["loc"][1:]) + reason
            elif problem["type"] == "extra_forbidden":
                reason = f"no such setting (there are {', '.join(Settings.model_fields)})"
            elif problem["type"] != "value_error":
                reason += f", not {problem['input']!r}"
            problems.append(f"{where}: {reason}")
        raise UserError("; ".join(problems)) from None


def _with_prices(settings: Settings, beside: Path) -> Settings:
    if settings.shift.prices or not settings.shift.is_on or not beside.exists():
        return settings
    return settings.model_copy(update={"shift": settings.shift.model_copy(update={"prices": str(beside)})})


def read_object(path: Path, what: str) -> dict[str, Any]:
    try:
        if not (raw := path.read_bytes()).strip():
            raise UserError(f"the {what} {path} is empty; it must hold one JSON object, if only {{}}")
        stored = json.loads(raw, object_pairs_hook=_unique_keys)
    except OSError as error:
        raise UserError(f"can't read the {what} {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"the {what} {path} is not valid JSON: {error}") from None
    if not isinstance(stored, dict):
        raise UserError(f"the {what} {path} must hold one JSON object, in braces")
    return stored


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise ValueError(f"{repeated!r} is set twice")
    return dict(pairs)
