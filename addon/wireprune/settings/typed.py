"""Values as people type them. pydantic's lax mode reads "7000", 7000.0 and "yes"; this adds what it lacks."""

import re
import shlex
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


class AsTyped(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        """Switches and choices may be in any case, and one text may stand for a list of one."""
        kind = cls.model_fields[str(info.field_name)].annotation
        is_switch = bool in (kind, *get_args(kind))
        if isinstance(value, bool) and not is_switch:
            raise ValueError(f"it can't be {str(value).lower()}")  # lax mode would read it as a number
        if not isinstance(value, str):
            return value
        if is_switch or get_origin(kind) is Literal:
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
TRIMMED = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

# A program and its arguments: a list, or one string that is split into words. No shell reads it.
type Command = Annotated[tuple[str, ...], BeforeValidator(lambda it: shlex.split(it) if isinstance(it, str) else it)]


def matching(pattern: str, form: str) -> AfterValidator:
    """Checks text against a pattern. The error describes the form in words, and never quotes the text."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"it must be {form}")
        return text

    return AfterValidator(check)


def read_json(text: str | bytes, encoding: str | None = None) -> Any:
    """JSON that may have comments and trailing commas. Raises ValueError, which names the line."""
    import json5  # only now, since most runs have no config file

    try:
        return json5.loads(text, encoding=encoding, object_pairs_hook=_checked_object)
    except RecursionError:
        raise ValueError("its brackets are nested too deep") from None
    except ValueError as error:
        if not (found := re.fullmatch(r"<string>:(\d+) (.*)", str(error), re.DOTALL)):
            raise
        raise ValueError(f"line {found[1]}: {found[2]}. {_syntax_advice(found[2])}") from None


def _syntax_advice(complaint: str) -> str:
    if '"#"' in complaint:
        return "Begin a comment with //"
    if re.search("[\u2018-\u201f]", complaint):
        return 'Write a plain " in place of each curly quote'
    return "Look for a missing comma, quote or bracket there, or just before"


def _checked_object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is set twice")
        # JSON5 drops a backslash that escapes nothing, so C:\Users\me would silently become another path.
        texts = value if isinstance(value, list) else [value]
        if any(isinstance(text, str) and re.match(r"[A-Z]:[^\\/ ]|[a-z]:[A-Z\x00-\x1f]", text) for text in texts):
            raise ValueError(f"the Windows path in {key!r} needs / or \\\\ in place of each \\")
        found[key] = value
    return found


def nearest(typed: str, known: Iterable[str]) -> str:
    """A question that offers the names most like a mistyped one, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(typed.lower(), list(known))
    return f" Did you mean {' or '.join(close)}?" if close else ""
