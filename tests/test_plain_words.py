"""No word that only the source explains reaches a user.

Every sentence in the source is taken for a message, unless it is a docstring, SQL, or text for a model.
"""

import ast
import re

import pytest

from tests.rig import ROOT
from wireprune.cli import _COMMANDS, main

SOURCE = ROOT / "addon/wireprune"
INTERNAL = re.compile(
    r"\b(pin(s|ned)?|checkpoints?|views?|commit(s|ted)?|ledgers?|(un)?sealed|guess(es|ed)?|flaws?|holds?|holding|held"
    r"|(un)?fit(s|ted)?|exchanges?|foreign|native turns?|prefix(es)?|standing)\b",
    re.IGNORECASE,
)
SQL = re.compile(r"\b(SELECT|INSERT|REPLACE|UPDATE|DELETE|CREATE|ALTER|PRAGMA|BEGIN|COMMIT|FROM|WHERE)\b|^\w+(, \w+)+$")
FOR_MODELS = (
    "pruning/rendering/formats/",
    "pruning/rendering/notes.py",
    "reports/demo/story.py",
    "evaluation/transcript.py",
)
MODULES = [path for path in SOURCE.rglob("*.py") if not path.relative_to(SOURCE).as_posix().startswith(FOR_MODELS)]


def is_for_programmers(node):
    """A docstring, an assertion, text that is compared with, or an exception that only a bug can raise."""
    raised = ast.unparse(node.exc) if isinstance(node, ast.Raise) and node.exc else ""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return (
        is_docstring
        or isinstance(node, ast.Assert | ast.Compare)
        or raised.startswith(("TypeError(", "AssertionError("))
    )


def sentences(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "_" for part in node.values)
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                yield " a class name" if re.search(r"type\(.*\)\.__name__", ast.unparse(part)) else ""
                yield from sentences(part.value)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not is_for_programmers(node):
        for child in ast.iter_child_nodes(node):
            yield from sentences(child)


def offences(source):
    prose = (text for text in sentences(ast.parse(source)) if " " in text and not SQL.search(text))
    return [text for text in prose if INTERNAL.search(text) or text == " a class name"]


def test_no_message_in_the_source_has_an_internal_term():
    found = {path.relative_to(SOURCE).as_posix(): offences(path.read_text("utf-8")) for path in MODULES}

    assert len(found) > 100
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize(
    "source",
    [
        'warn("the prefix moved")',
        'raise UserError(f"{name} holds no turn")',
        'warn(f"it has {"a flaw" if bad else "none"}")',
        'warn(f"after an internal {type(error).__name__}")',
    ],
)
def test_the_check_can_fail(source):
    assert offences(source)


@pytest.mark.parametrize("page", sorted((SOURCE / "reports/page").glob("*.html")), ids=lambda path: path.name)
def test_no_page_has_an_internal_term(page):
    text = re.sub(
        r"\{[{%].*?[%}]\}|<[^>]*>",
        lambda code: " ".join(re.findall(r'"(\w+ [\w ,]+)"', code[0])),
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )

    assert INTERNAL.findall(text) == []


@pytest.mark.parametrize("command", _COMMANDS)
def test_no_help_has_an_internal_term(command, capsys):
    with pytest.raises(SystemExit):
        main(["help", command])

    said = capsys.readouterr().out
    assert f"usage: wireprune {command}" in said
    assert INTERNAL.findall(said) == []
