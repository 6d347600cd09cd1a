"""Settings from the config file and from flags."""

import json
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wireprune.settings import problems
from wireprune.settings.schema import Settings
from wireprune.settings.shift import Fallback, Rule, ShiftSettings, Target
from wireprune.settings.typed import read_json
from wireprune.support import places
from wireprune.support.errors import UserError

PREFIX = "wireprune_"
FALLBACK = "fallback"  # a flag and an option, but no setting of its own: it replaces the fallback inside `shift`
_SHIFT_PARTS: dict[object, type[BaseModel]] = {"targets": Target, "rules": Rule, "fallback": Fallback}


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
            elif name == FALLBACK:
                overrides[name] = [*overrides.get(name, []), value.strip()]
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
        return _config_file(self.config)

    def settings(self, *, allow_mitm_options: bool = False) -> Settings:
        for assignment in self.others:
            if not allow_mitm_options or assignment.startswith(PREFIX):
                name = assignment.partition("=")[0]
                raise UserError(f"{name!r}: {problems.no_such_setting(name.removeprefix(PREFIX), Settings, FALLBACK)}")
        return load(self.config, self.overrides)

    def state_only(self) -> Settings:
        """The default settings with the state folder of the flags, for when the config file can't be read."""
        try:
            return Settings(state=self.overrides.get("state", ""))
        except ValidationError as error:
            raise UserError(f"the option 'state': {problems.reason(error.errors()[0])}") from None


def load(config: str, overrides: Mapping[str, Any]) -> Settings:
    """Reads the config file and applies the overrides. Only the default config file may be missing."""
    path = _config_file(config)
    stored = read_object(path, "config file") if config or path.exists() else {}
    flags = {name: value for name, value in overrides.items() if name != FALLBACK}
    try:
        settings = Settings.model_validate(stored | flags)
    except ValidationError as error:
        raise UserError("; ".join(_explained(problem, path, flags) for problem in error.errors())) from None
    return _with_prices(_with_fallback(settings, overrides.get(FALLBACK, [])), prices_beside(path))


def prices_beside(config_file: Path) -> Path:
    return config_file.parent / "prices.json"


def _config_file(given: str) -> Path:
    return places.typed_path(given) if given else places.config_file()


def _explained(problem: ErrorDetails, path: Path, flags: Container[str]) -> str:
    if not problem["loc"]:
        return problems.reason(problem)
    key = str(problem["loc"][0])
    where = f"the option {key!r}" if key in flags else f"{key!r} in {path}"
    return f"{where}: {_shift_reason(problem) if key == 'shift' else _reason(key, problem)}"


def _reason(key: str, problem: ErrorDetails) -> str:
    if problem["type"] == "extra_forbidden":
        if key in ShiftSettings.model_fields:
            return f'it belongs inside "shift", as in {{"shift": {{"{key}": ...}}}}'
        return problems.no_such_setting(key, Settings)
    reason = problems.reason(problem)
    return reason if problem["type"] == "value_error" else f"{reason}, not {_as_written(problem['input'])}"


def _as_written(value: object) -> str:
    return repr(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shift_reason(problem: ErrorDetails) -> str:
    """It quotes no value, since that might be a key."""
    steps = problem["loc"][1:]
    if problem["type"] != "extra_forbidden":
        return problems.place(steps) + problems.reason(problem)
    owner = _SHIFT_PARTS[steps[0]] if len(steps) > 1 else ShiftSettings
    return problems.place(steps) + problems.no_such_setting(str(steps[-1]), owner)


def _with_fallback(settings: Settings, names: list[str]) -> Settings:
    if not names:
        return settings
    for name in names:
        if problem := settings.shift.name_problem(name):
            raise UserError(f"--fallback names {name!r}, {problem}")
    return _with_shift(settings, fallback=[Fallback(use=names)])


def _with_prices(settings: Settings, beside: Path) -> Settings:
    if settings.shift.prices or not settings.shift.is_on or not beside.exists():
        return settings
    return _with_shift(settings, prices=str(beside))


def _with_shift(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update={"shift": settings.shift.model_copy(update=changes)})


def read_object(path: Path, what: str) -> dict[str, Any]:
    try:
        if not (raw := path.read_bytes()).strip():
            raise UserError(f"the {what} {path} is empty; it must contain one JSON object, if only {{}}")
        stored = read_json(raw, json.detect_encoding(raw))
    except OSError as error:
        raise UserError(f"can't read the {what} {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"the {what} {path} is not in UTF-8. Save it again with that encoding") from None
    except ValueError as error:
        raise UserError(f"the {what} {path} is not valid JSON: {error}") from None
    if not isinstance(stored, dict):
        raise UserError(f"the {what} {path} must contain one JSON object, in braces")
    return stored
