"""Values as people type them. pydantic's lax mode reads "7000", 7000.0 and "yes"; this adds what it lacks."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


class AsTyped(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError(f"it can't be {str(value).lower()}")  # lax mode would read it as a number
        if not isinstance(value, str):
            return value
        if kind is bool or get_origin(kind) is Literal:
            return value.strip().lower()
        if get_origin(kind) is list:
            return [value] if value.strip() else []
        return value


def _tidy_rule(rule: Any) -> Any:
    if not isinstance(rule, str) or "=" not in rule:
        return rule
    subject, _, choice = rule.rpartition("=")
    return f"{subject.strip()}={choice.strip().lower()}"


TIDY_RULE = BeforeValidator(_tidy_rule)  # trims SUBJECT=CHOICE, and puts CHOICE in lower case
