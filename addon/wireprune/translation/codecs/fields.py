"""Reads and writes the kinds of field that every dialect has."""

import json
from typing import Any

from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation.prompt import Call, Result


def object_in(arguments: Any) -> Json | None:
    """None unless the arguments are an object, its JSON, or absent. The standard library keeps large integers exact."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
    return {} if arguments is None else arguments if isinstance(arguments, dict) else None


def arguments_in(given: Any) -> Json | str:
    """The arguments of a call in a history. If they are not a JSON object, they go on as text."""
    arguments = object_in(given)
    return arguments if arguments is not None else given if isinstance(given, str) else jsonio.dumps(given).decode()


def arguments_json(call: Call) -> str:
    return call.raw_arguments if call.raw_arguments.strip() else jsonio.dumps(call.arguments).decode()


def flagged_text(result: Result) -> str:
    """For a dialect whose results have no field that says that they failed."""
    return f"Error: {result.text}" if result.failed else result.text


def any_number(node: Json, *keys: str) -> Any:
    """The first number under any of the keys, zero included, or None."""
    return next((node[key] for key in keys if type(node.get(key)) in (int, float)), None)


def strings(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]


def present(**fields: Any) -> Json:
    """The fields that have a value. Zero and False are values."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
