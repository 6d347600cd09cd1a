"""JSON Schemas of tools and of answers."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from wireprune.support.jsonio import Json, child, without

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "not", "additionalProperties")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_FROM_SNAKE_CASE = {re.sub("([A-Z])", r"_\1", key).lower(): key for key in (*_NESTED, *_COUNTS)}
_NOT_STRICT = frozenset(("oneOf", "allOf", "not", "if", "patternProperties", "propertyNames", "dependentRequired"))


def from_openapi(schema: Any) -> Any:
    """Gemini's schemas may have types in capitals, keys in snake_case, `nullable`, and counts as strings."""
    if isinstance(schema, list):
        return list(map(from_openapi, schema))
    if not isinstance(schema, dict):
        return schema
    plain = without(schema, "nullable", "propertyOrdering", "property_ordering")
    plain = {_FROM_SNAKE_CASE.get(key, key): value for key, value in plain.items()}
    for key, value in plain.items():
        if key in _NESTED:
            plain[key] = from_openapi(value)
        elif key in _BY_NAME and isinstance(value, dict):
            plain[key] = {name: from_openapi(inner) for name, inner in value.items()}
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            plain[key] = int(value)
    given = plain.get("type") or []
    types = [str(each).lower() for each in (given if isinstance(given, list) else [given])]
    if schema.get("nullable") and "null" not in types:
        types += ["null"] if types else []
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if isinstance(plain.get(key), list):
                plain[key] = [*plain[key], null]
    if types:
        plain["type"] = types[0] if len(types) == 1 else types
    return plain


def of_parameters(schema: Json | None) -> Json:
    """Hosts refuse a tool's schema unless it says that it is an object, and OpenAI one that lists no properties."""
    schema = schema or {}
    return {**schema, "type": "object", "properties": child(schema, "properties")}


def can_be_strict(schema: Json) -> bool:
    """OpenAI's strict mode takes only objects that require all their properties and allow no others."""
    return schema.get("type") == "object" and all(
        _NOT_STRICT.isdisjoint(each) and (not _is_object(each) or _is_closed(each)) for each in _within(schema)
    )


def closed(schema: Any) -> Any:
    """Anthropic takes an answer's schema only if each object in it allows no other properties."""
    return _mapped(schema, lambda each: each | {"additionalProperties": False} if _is_object(each) else each)


def with_items(schema: Any) -> Any:
    """OpenAI refuses an array that doesn't say what it holds."""
    return _mapped(schema, lambda each: each | {"items": {}} if _is_array(each) and "items" not in each else each)


def _mapped(schema: Any, change: Callable[[Json], Json]) -> Any:
    if isinstance(schema, list):
        return [_mapped(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    changed = dict(schema)
    for key, value in schema.items():
        if key in _NESTED:
            changed[key] = _mapped(value, change)
        elif key in _BY_NAME and isinstance(value, dict):
            changed[key] = {name: _mapped(inner, change) for name, inner in value.items()}
    return change(changed)


def _is_array(schema: Json) -> bool:
    kind = schema.get("type")
    return "array" in (kind if isinstance(kind, list) else [kind])


def _is_object(schema: Json) -> bool:
    return schema.get("type") == "object" or "properties" in schema


def _is_closed(schema: Json) -> bool:
    required = schema.get("required") or ()
    return schema.get("additionalProperties") is False and all(name in required for name in child(schema, "properties"))


def _within(schema: Any) -> Iterator[Json]:
    if isinstance(schema, list):
        for each in schema:
            yield from _within(each)
    elif isinstance(schema, dict):
        yield schema
        yield from _within([schema.get(key) for key in _NESTED])
        yield from _within([inner for key in _BY_NAME for inner in child(schema, key).values()])
