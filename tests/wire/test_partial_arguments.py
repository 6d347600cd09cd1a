"""The arguments of a call that Vertex streams in pieces."""

import json

import pytest

from tests.cases.handoff import GEMINI
from tests.double import Say
from tests.double.dialects.vertex_arguments import pieces
from wireprune.support.errors import Unreadable
from wireprune.wire.partial_arguments import joined

ARGUMENTS = {"path": "caf\u00e9.md", "lines": [1, 2.5], "edits": [{'a "b".c': True, "\U0001f600": None}, {"new": ""}]}


def test_streamed_arguments_are_put_together():
    parts = pieces({"functionCall": {"name": "edit", "args": ARGUMENTS}})

    assert joined(piece for part in parts for piece in part["functionCall"].get("partialArgs", ())) == ARGUMENTS


def test_a_path_in_single_quotes():
    assert joined([{"jsonPath": r"$['it\'s'][0]", "boolValue": False}]) == {"it's": [False]}


@pytest.mark.parametrize("path", ["", "$", "path", "$[0]", "$.a[999999999]", "$.a[", "$.first.inner"])
def test_a_path_that_leads_nowhere_is_unreadable(path):
    with pytest.raises(Unreadable, match="streamed argument"):
        joined([{"jsonPath": "$.first", "numberValue": 1}, {"jsonPath": path, "numberValue": 2}])


def test_streamed_calls_are_recorded_as_whole_ones_are(wire, provider):
    provider.script = lambda _: Say("Editing.", calls=[("edit", ARGUMENTS), ("edit", {"path": "b"})], ids="none")
    url = GEMINI.format("gemini-3-pro").replace(":generateContent", ":streamGenerateContent?alt=sse")
    for streams in (False, True):
        config = {"functionCallingConfig": {"streamFunctionCallArguments": streams}}
        assert wire.post(url, {"contents": [{"role": "user", "parts": [{"text": "Go."}]}], "toolConfig": config}) == 200
    whole, streamed = (json.loads(said) for (said,) in wire.rows("SELECT print FROM turns"))

    assert b"partialArgs" in wire.flows[-1].response.raw_content
    assert streamed == whole
    assert len(set(whole[0])) == 2
