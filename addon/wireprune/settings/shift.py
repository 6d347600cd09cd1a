"""The `shift` setting: targets, the rules that choose one, and those to fall back on."""

from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from wireprune.model.shifts import OUTAGES, Outage
from wireprune.settings.targets import Name, Target, short_form_for, split_name
from wireprune.settings.typed import ANY_CASE, TRIMMED, AsTyped, Command, nearest, read_json

__all__ = ["Fallback", "Rule", "ShiftSettings", "Target"]


class Rule(AsTyped):
    name: Name
    when: str
    use: Annotated[str, TRIMMED]
    revert: bool = False


class Fallback(AsTyped):
    models: list[str] = Field(default=["*"], alias="from", min_length=1)
    on: list[Annotated[Outage, ANY_CASE]] = Field(default=list(OUTAGES), min_length=1)
    use: list[Annotated[str, TRIMMED]] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_name(cls, row: object) -> object:
        return {"use": row} if isinstance(row, str) else row

    def covers(self, model: str, cause: str) -> bool:
        globs = ",".join(self.models).lower().split(",")
        return cause in self.on and any(fnmatchcase(model.lower(), glob.strip()) for glob in globs)


class ShiftSettings(AsTyped):
    targets: dict[Name, Target] = Field(default={})
    rules: list[Rule] = Field(default=[])
    fallback: list[Fallback] = Field(default=[])
    agents: list[Annotated[Literal["main", "sub"], ANY_CASE]] = Field(default=["main"])
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # seconds until the first content
    dry_run: bool = False
    notify: Command = ()
    cache_minutes: float | None = Field(default=None, gt=0)
    prices: str = ""

    @model_validator(mode="before")
    @classmethod
    def _may_be_text(cls, value: object) -> object:
        """Accepts the settings as JSON text, which is how a flag or a mitmproxy option gives them."""
        return read_json(value or "{}") if isinstance(value, str) else value

    @field_validator("rules", "fallback", mode="before")
    @classmethod
    def _one_row_is_a_list(cls, rows: object) -> object:
        return [rows] if isinstance(rows, dict) else rows

    @field_validator("targets", mode="before")
    @classmethod
    def _name_may_be_the_model(cls, targets: object) -> object:
        """So that a target named PROVIDER/MODEL needs only what it adds, such as a key_command."""
        if not isinstance(targets, dict):
            return targets
        return {
            name: split_name(name) | it if "/" in name and isinstance(it, dict) and "model" not in it else it
            for name, it in targets.items()
        }

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for user, name in self._uses():
            if problem := self.name_problem(name):
                raise ValueError(f"{user} uses {name!r}, {problem}")
        names = [rule.name for rule in self.rules]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two rules are named {repeated!r}")
        return self

    def _uses(self) -> list[tuple[str, str]]:
        uses = [("the fallback", name) for row in self.fallback for name in row.use]
        return uses + [(f"rule {rule.name!r}", rule.use) for rule in self.rules]

    def name_problem(self, name: str) -> str:
        """A clause that says why this names no target, or nothing if it does."""
        if name in self.targets:
            return ""
        if "/" not in name:
            if not self.targets:
                return f"which is not in the config's targets. Write it as {short_form_for(name)}"
            known, similar = ", ".join(self.targets), nearest(name, self.targets)
            return f"which is not in targets ({known}).{similar} Use one of those, or {short_form_for(name)}"
        try:
            split_name(name)
        except ValueError as error:
            return f"but {error}"
        return ""

    def target_named(self, name: str, dialect: str = "") -> Target | None:
        """Every name of a target is resolved here: in a rule, a fallback, a stored shift or a command.

        The target comes written out in full, in `dialect` if its provider speaks that.
        """
        target = self.targets.get(name) or _short_target(name)
        return target.speaking(dialect) if target else None

    def forms(self) -> dict[str, list[Target]]:
        """Every target that the settings name, in each of its dialects. Those of the fallback come first, in order."""
        names = dict.fromkeys((*self.used_names, *self.targets))
        targets = {name: self.targets.get(name) or _short_target(name) for name in names}
        return {name: list(map(target.speaking, target.dialects)) for name, target in targets.items() if target}

    @property
    def used_names(self) -> list[str]:
        """Of the targets that a fallback or a rule can shift to."""
        return [name for _, name in self._uses()]

    @property
    def all_targets(self) -> dict[str, Target]:
        return {name: forms[0] for name, forms in self.forms().items()}

    @property
    def is_on(self) -> bool:
        return bool(self.targets) or self.is_automatic

    @property
    def is_automatic(self) -> bool:
        return bool(self.rules or self.fallback)


@lru_cache(64)
def _short_target(name: str) -> Target | None:
    with suppress(ValueError):
        return Target.model_validate(name)
    return None
