"""JSON Schemas of tools and of answers."""

from collections.abc import Iterator
from typing import Any

from wireprune.support.jsonio import Json, child, without

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "not", "additionalProperties")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_NOT_STRICT = frozenset(("oneOf", "allOf", "not", "if", "patternProperties", "propertyNames", "dependentRequired"))


def from_openapi(schema: Any) -> Any:
    """Gemini's schemas may have types in capitals, `nullable`, and counts as strings."""
    if isinstance(schema, list):
        return list(map(from_openapi, schema))
    if not isinstance(schema, dict):
        return schema
    plain = without(schema, "nullable", "propertyOrdering", "property_ordering")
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
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(schema[key]) for key in _NESTED if key in schema}
    inner |= {key: {name: closed(v) for name, v in child(schema, key).items()} for key in _BY_NAME if key in schema}
    return schema | inner | ({"additionalProperties": False} if _is_object(schema) else {})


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
