"""Which results are instructions, and not output."""

import re
from collections.abc import Iterator
from typing import Any

from wireprune.model.history import Part
from wireprune.settings import Settings

_MAX_ARGUMENT = 2000  # a longer argument is content being written, and not the path of a file being read
_DOES_NOT_READ = frozenset(
    ("write", "edit", "patch", "replace", "create", "delete", "remove", "glob", "find", "grep", "search", "list")
)
_READS = frozenset(("read", "view"))  # as a word of the name, or as the command of a tool that has several
_NAME_WORD = re.compile("[A-Z]?[a-z]+")
_PRINTS_FILES = re.compile(r"\b(?:cat|sed(?! -i)|head|tail|nl|less|more|bat|type|Get-Content)\s+(?:< *)?([^|;&<>\n]*)")
_WORD = re.compile(r"[^\s\"'`(),{}]+")
_LINE_RANGE = re.compile(r"[:#]L?[\d+-]+$")


def is_instruction(call: Part, settings: Settings) -> bool:
    return settings.is_instruction(call.name) or any(map(settings.is_instruction_file, _files_read(call)))


def _files_read(call: Part) -> Iterator[str]:
    """An argument is a path, or a command that prints some."""
    texts = [text for text in _texts(call.arguments) if len(text) <= _MAX_ARGUMENT]
    name = {word.lower() for word in _NAME_WORD.findall(call.name)}
    says_it_reads = not _READS.isdisjoint((*name, *texts))
    if says_it_reads or _DOES_NOT_READ.isdisjoint(name):
        for text in texts:
            for printed in _PRINTS_FILES.findall(text):
                yield from _WORD.findall(printed)
            if "\n" not in text and (says_it_reads or " " not in text):
                yield _LINE_RANGE.sub("", text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from (text for item in value.values() for text in _texts(item))
    elif isinstance(value, list):
        texts = [text for item in value for text in _texts(item)]
        yield from [command] if _PRINTS_FILES.search(command := " ".join(texts)) else texts
