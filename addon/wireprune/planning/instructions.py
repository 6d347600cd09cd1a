"""Which results are instructions, and not output."""

import re
from collections.abc import Iterator
from typing import Any

from wireprune.model.history import Part
from wireprune.settings import Settings

_MAX_ARGUMENT = 2000  # a longer one is something written, which only mentions the file
_DOES_NOT_READ = re.compile("write|edit|patch|replace|create|delete|remove|glob|find|grep|search|list", re.IGNORECASE)
_PRINTS_FILES = re.compile(r"\b(?:cat|sed(?! -i)|head|tail|nl|less|more|bat|type|Get-Content)\s([^|;&<>\n]*)")
_WORD = re.compile(r"[^\s\"'`(),{}]+")


def is_instruction(call: Part, settings: Settings) -> bool:
    return settings.is_instruction(call.name) or any(map(settings.is_instruction_file, _files_read(call)))


def _files_read(call: Part) -> Iterator[str]:
    """An argument is a path, or a command that prints some."""
    if not _DOES_NOT_READ.search(call.name):
        for text in _texts(call.arguments):
            if len(text) <= _MAX_ARGUMENT:
                for printed in _PRINTS_FILES.findall(text):
                    yield from _WORD.findall(printed)
                if "\n" not in text and (" " not in text or re.match(r"[/~]|\w:", text)):
                    yield text


def _texts(arguments: Any) -> Iterator[str]:
    for value in arguments.values() if isinstance(arguments, dict) else [arguments]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            command = " ".join(value)
            yield from [command] if _PRINTS_FILES.search(command) else value
