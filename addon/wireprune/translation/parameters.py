"""The schema of a tool's parameters, as the plain object that hosts demand.

Anthropic and OpenAI refuse the whole request if one tool's schema has `anyOf` or the like at its root.
"""

import re
from typing import Any

from wireprune.support.jsonio import Json, child, objects, string, without
from wireprune.translation import schemas
from wireprune.translation.codecs.fields import present, strings

_ALTERNATIVES = ("anyOf", "oneOf")
_NOT_AT_ROOT = ("$ref", "allOf", *_ALTERNATIVES, "not", "enum")
_INTO_ROOT_LIST = re.compile(r"^#/(allOf|anyOf|oneOf)/(\d+)")


def as_object(schema: Json | None) -> Json:
    """OpenAI also refuses an object that has no `properties`."""
    schema = schema or {}
    if not schema.keys().isdisjoint(_NOT_AT_ROOT):
        schema = _with_rules_in_words(_with_references_moved(_merged(schema, schema, ()), schema), schema)
    return {**schema, "type": "object", "properties": child(schema, "properties")}


def _merged(schema: Json, root: Json, followed: tuple[str, ...]) -> Json:
    """One object that allows all that the schema does. `followed` holds the references that led here."""
    reference = string(schema, "$ref")
    parts = [without(schema, *_NOT_AT_ROOT), *(_merged(each, root, followed) for each in objects(schema, "allOf"))]
    if reference and reference not in followed:
        parts.append(_merged(_referred_to(reference, root), root, (*followed, reference)))
    for key in _ALTERNATIVES:
        if alternatives := [_merged(each, root, followed) for each in objects(schema, key)]:
            parts.append(_any_of(alternatives))
    required = dict.fromkeys(name for part in parts for name in strings(part.get("required")))
    description = next(filter(None, (string(part, "description") for part in parts)), "")
    return parts[0] | present(properties=_properties(parts, "allOf"), required=list(required), description=description)


def _any_of(alternatives: list[Json]) -> Json:
    first, *others = (strings(each.get("required")) for each in alternatives)
    required = [name for name in first if all(name in other for other in others)]
    return {"properties": _properties(alternatives, "anyOf"), "required": required}


def _properties(parts: list[Json], joined_by: str) -> Json:
    forms: dict[str, list[Any]] = {}
    for part in parts:
        for name, form in child(part, "properties").items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {name: each[0] if len(each) == 1 else {joined_by: each} for name, each in forms.items()}


def _referred_to(reference: str, root: Json) -> Json:
    """Empty unless the reference points to an object inside the schema."""
    start, *steps = reference.split("/")
    node: Any = root if start == "#" else None
    for step in steps:
        by_key = {str(place): each for place, each in enumerate(node)} if isinstance(node, list) else node
        node = by_key.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(by_key, dict) else None
    return node if isinstance(node, dict) else {}


def _with_references_moved(merged: Json, root: Json) -> Json:
    """Zod writes references such as `#/anyOf/0/properties/a`. What they point to moves to `$defs`."""
    if not any(_INTO_ROOT_LIST.match(string(each, "$ref")) for each in schemas.within(root)):
        return merged

    def moved(each: Json) -> Json:
        return each | present(**{"$ref": _INTO_ROOT_LIST.sub(r"#/$defs/\1_\2", string(each, "$ref"))})

    lists = {f"{key}_{at}": each for key in ("allOf", *_ALTERNATIVES) for at, each in enumerate(objects(root, key))}
    return schemas.mapped(merged | {"$defs": child(merged, "$defs") | lists}, moved)


def _with_rules_in_words(merged: Json, root: Json) -> Json:
    """What one object can't say goes in its description."""
    rules = {key: root[key] for key in _NOT_AT_ROOT if key in root}
    referred_to = _referred_to(string(root, "$ref"), root)
    is_plain_alias = rules.keys() == {"$ref"} and referred_to and referred_to.keys().isdisjoint(_NOT_AT_ROOT)
    return merged if is_plain_alias else schemas.with_rules(merged, rules)
