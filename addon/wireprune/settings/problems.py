"""What is wrong with a value, in a user's words in place of pydantic's. No value is quoted, since it may be a key."""

from collections.abc import Iterable

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from wireprune.settings.typed import nearest

_BY_TYPE = {
    "missing": "it is missing; add it",
    **dict.fromkeys(("model_type", "dict_type"), "it must be an object, in braces"),
    **dict.fromkeys(("list_type", "tuple_type"), "it must be a list, in square brackets"),
    "string_type": "it must be text, in quotes",
    "too_short": "it is empty; put something in it, or remove it",
    "literal_error": "it must be {expected}",
    **dict.fromkeys(("bool_type", "bool_parsing"), "it must be true or false"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "it must be a whole number, in digits alone"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "it must be a plain number, such as 2 or 0.5"),
    "greater_than": "it must be more than {gt:,.0f}",
    "greater_than_equal": "it must be {ge:,.0f} or more",
    "less_than_equal": "it must be {le:,.0f} or less",
    "value_error": "{error}",  # from one of wireprune's own validators
}


def reason(problem: ErrorDetails) -> str:
    return _BY_TYPE.get(problem["type"], "it can't have that value").format_map(problem.get("ctx", {}))


def place(steps: Iterable[int | str]) -> str:
    """The way to a nested value, as in `fallback: entry 2: use: `. pydantic ends that of a wrong name with [key]."""
    return "".join(f"entry {step + 1}: " if isinstance(step, int) else f"{step}: " for step in steps if step != "[key]")


def no_such_setting(name: str, owner: type[BaseModel], *also_known: str) -> str:
    known = [*(field.alias or key for key, field in owner.model_fields.items()), *also_known]
    return f"no such setting.{nearest(name, known)} There are {', '.join(known)}"
