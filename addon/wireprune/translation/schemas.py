"""JSON Schemas of tools and of answers."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from wireprune.support import jsonio
from wireprune.support.jsonio import Json, child, string, without

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "not", "additionalProperties")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_FROM_OPENAPI = {re.sub("([A-Z])", r"_\1", key).lower(): key for key in (*_NESTED, *_COUNTS)}
_FROM_OPENAPI |= {"ref": "$ref", "defs": "$defs"}
# Those that the anthropic SDK's `transform_schema` keeps, and draft 7's name for `$defs`.
_CLAUDE_KEYWORDS = (
    *("type", "title", "description", "enum", "const", "properties", "required", "items"),
    *("anyOf", "allOf", "$ref", "$defs", "definitions"),
)
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_NOT_STRICT = frozenset(("oneOf", "allOf", "not", "if", "patternProperties", "propertyNames", "dependentRequired"))


def from_openapi(schema: Any) -> Any:
    """Gemini's schemas may have types in capitals, keys in snake_case, `nullable`, `ref`, and counts as strings."""
    if isinstance(schema, list):
        return list(map(from_openapi, schema))
    if not isinstance(schema, dict):
        return schema
    plain = without(schema, "nullable", "propertyOrdering", "property_ordering")
    plain = {_FROM_OPENAPI.get(key, key): value for key, value in plain.items()}
    for key, value in plain.items():
        if key in _NESTED:
            plain[key] = from_openapi(value)
        elif key in _BY_NAME and isinstance(value, dict):
            plain[key] = {name: from_openapi(inner) for name, inner in value.items()}
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            plain[key] = int(value)
        elif key == "$ref" and "ref" in schema:
            plain[key] = str(value).replace("#/defs/", "#/$defs/", 1)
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


def can_be_strict(schema: Json) -> bool:
    """OpenAI's strict mode takes only objects that require all their properties and allow no others."""
    return schema.get("type") == "object" and all(
        _NOT_STRICT.isdisjoint(each) and (not _is_object(each) or _is_closed(each)) for each in within(schema)
    )


def for_claude(schema: Json) -> Json:
    """Claude takes an answer's schema only with closed objects and few keywords. The others go in descriptions."""

    def fitted(each: Json) -> Json:
        each = {"anyOf" if key == "oneOf" and "anyOf" not in each else key: value for key, value in each.items()}
        refused = {key: value for key, value in each.items() if not _does_claude_take(key, value)}
        each = with_rules(without(each, *refused), refused) if refused else each
        return each | {"additionalProperties": False} if _is_object(each) else each

    return mapped(schema, fitted)


def with_items(schema: Json) -> Json:
    """OpenAI refuses an array that doesn't say what it holds."""
    return mapped(schema, lambda each: each | {"items": {}} if _is_array(each) and "items" not in each else each)


def with_rules(schema: Json, rules: Json) -> Json:
    """Puts keywords that the target refuses in the description, where the model still reads them."""
    note = f"It must also match {jsonio.dumps(rules).decode()}"
    return schema | {"description": f"{string(schema, 'description')}\n\n{note}".lstrip()}


def mapped(schema: Json, change: Callable[[Json], Json]) -> Json:
    """A copy with the change made to the schema and to each one inside it."""

    def inner(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(inner, value))
        return mapped(value, change) if isinstance(value, dict) else value

    changed = dict(schema)
    for key, value in schema.items():
        if key in _NESTED:
            changed[key] = inner(value)
        elif key in _BY_NAME and isinstance(value, dict):
            changed[key] = {name: inner(each) for name, each in value.items()}
    return change(changed)


def _does_claude_take(keyword: str, value: Any) -> bool:
    if keyword == "minItems":
        return value in (0, 1)
    if keyword == "additionalProperties":
        return isinstance(value, bool)
    return value in _CLAUDE_FORMATS if keyword == "format" else keyword in _CLAUDE_KEYWORDS


def _is_array(schema: Json) -> bool:
    kind = schema.get("type")
    return "array" in (kind if isinstance(kind, list) else [kind])


def _is_object(schema: Json) -> bool:
    return schema.get("type") == "object" or "properties" in schema


def _is_closed(schema: Json) -> bool:
    required = schema.get("required") or ()
    return schema.get("additionalProperties") is False and all(name in required for name in child(schema, "properties"))


def within(schema: Any) -> Iterator[Json]:
    """The schema and each one inside it."""
    if isinstance(schema, list):
        for each in schema:
            yield from within(each)
    elif isinstance(schema, dict):
        yield schema
        yield from within([schema.get(key) for key in _NESTED])
        yield from within([inner for key in _BY_NAME for inner in child(schema, key).values()])
