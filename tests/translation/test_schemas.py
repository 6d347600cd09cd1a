"""Schemas that the agent's own host takes, and that the target would refuse."""

import json

import pytest

from tests.translation.test_every_pair import PLACE, schema_of, tools_in

TEXT = {"type": "string"}


def sent_for(shifted, schema):
    pair = shifted("gemini", "anthropic")
    pair.post(tools=tools_in("gemini", {"walk": schema}))
    return schema_of(pair.sent)


def test_a_reference_into_the_roots_alternatives_still_leads_to_its_schema(shifted):
    second = {"properties": {"other": {"$ref": "#/anyOf/0/properties/path"}}}
    schema = sent_for(shifted, {"anyOf": [PLACE, second]})
    assert schema["properties"]["other"] == {"$ref": "#/$defs/anyOf_0/properties/path"}
    assert schema["$defs"]["anyOf_0"] == PLACE


def test_alternatives_that_only_require_leave_the_properties_as_they_are(shifted):
    properties = {"a": TEXT, "b": TEXT}
    schema = sent_for(shifted, {"properties": properties, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})
    rule = 'It must also match {"oneOf":[{"required":["a"]},{"required":["b"]}]}'
    assert schema == {"type": "object", "properties": properties, "description": rule}


@pytest.mark.parametrize("reference", ["#", "#/$defs/missing", "https://a.test/b.json", "#/properties/path/type/x"])
def test_a_root_reference_that_leads_nowhere_new_is_named_in_words(shifted, reference):
    schema = sent_for(shifted, PLACE | {"$ref": reference})
    assert PLACE.items() <= schema.items()
    assert "$ref" not in schema
    assert f'"$ref":"{reference}"' in schema["description"]


def test_geminis_own_references_become_json_schemas(shifted):
    schema = sent_for(shifted, {"properties": {"ref": {"ref": "#/defs/name"}}, "defs": {"name": {"type": "STRING"}}})
    assert (schema["properties"], schema["$defs"]) == ({"ref": {"$ref": "#/$defs/name"}}, {"name": TEXT})


def test_claude_gets_the_limits_of_an_answer_in_descriptions(shifted):
    properties = {
        "minimum": {"type": "integer", "description": "A score.", "minimum": 1},
        "tags": {"type": "array", "minItems": 1, "items": {"oneOf": [TEXT | {"format": "path"}]}},
    }
    pair, schema = shifted("chat", "anthropic"), {"type": "object", "properties": properties}
    pair.post(response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}})
    path = TEXT | {"description": 'It must also match {"format":"path"}'}
    assert pair.sent["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {
            "minimum": {"type": "integer", "description": 'A score.\n\nIt must also match {"minimum":1}'},
            "tags": {"type": "array", "minItems": 1, "items": {"anyOf": [path]}},
        },
        "additionalProperties": False,
    }


@pytest.mark.parametrize("other", ["chat", "responses"])
def test_openai_is_asked_in_words_for_an_answer_that_is_no_object(shifted, other):
    pair, schema = shifted("gemini", other), {"type": "ARRAY", "items": {"type": "STRING"}}
    pair.post(generationConfig={"responseMimeType": "application/json", "responseSchema": schema})
    assert not {"response_format", "text"} & pair.sent.keys()
    assert json.dumps('{"type":"array","items":{"type":"string"}}')[1:-1] in json.dumps(pair.sent)
