"""What a refusal names: a parameter, an item of the history, or nothing."""

import json

import pytest

from wireprune.wire.errors import read_error

FIELDS = {"model": "m", "messages": [], "temperature": 7, "max_tokens": 9, "user": "u", "system": "s", "tools": [{}]}
FIELDS |= {"generationConfig": {"topK": 0}}
REQUEST = b'{"messages": [{"id": "rs_0123456789abcdef"}]}'


def read(message, **more):
    return read_error(400, json.dumps({"error": {"message": message, **more}}).encode(), REQUEST, FIELDS, {})


@pytest.mark.parametrize(
    ("message", "parameter"),
    [
        ("temperature: range is 0 to 1", "temperature"),
        ("Invalid 'temperature': decimal above maximum value.", "temperature"),
        ("The value of max_tokens is too large", "max_tokens"),
        ("Unable to submit request because it has a topK value of 0", "topK"),
        ("tools.3.name: String should match pattern", "tools"),
        ("Unexpected role 'user' at the end", ""),
        ("A `system` block can't stand here", ""),
        ("The model can't take this one", ""),
        ("seed: must be positive", ""),
    ],
)
def test_a_parameter_is_one_that_the_request_has(message, parameter):
    error = read(message)
    assert (error.parameter, error.is_unknown) == (parameter, not parameter)


def test_the_errors_own_field_names_a_parameter():
    assert read("Out of range.", param="temperature").parameter == "temperature"


@pytest.mark.parametrize("message", ["messages.12.content.0: no", "Invalid input[12].x", "max_tokens, at contents[12]"])
def test_a_path_names_an_item(message):
    error = read(message)
    assert (error.item, error.parameter, error.is_unknown) == (12, "", False)


def test_an_id_names_an_item_only_if_the_request_holds_it():
    assert read("rs_0123456789abcdef is stale").ids == {"rs_0123456789abcdef"}
    assert read("Something broke in req_0123456789abcdef").is_unknown
