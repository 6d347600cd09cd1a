"""The tools that the suite offers the model, and the names the old model knew them by. None is ever run."""

import json
import re
from typing import Any, Literal

type Json = dict[str, Any]
type Tool = Literal["bash", "read", "grep", "write"]
type ToolNames = Literal["same", "capitalised", "snake"]

# For each family of names: the tool's name, then its parameters' names, in the old model's calls.
OLD_NAMES: dict[ToolNames, dict[Tool, tuple[str, ...]]] = {
    "same": {
        "bash": ("bash", "command"),
        "read": ("read", "path"),
        "grep": ("grep", "pattern"),
        "write": ("write", "path", "content"),
    },
    "capitalised": {
        "bash": ("Bash", "command"),
        "read": ("Read", "file_path"),
        "grep": ("Grep", "pattern"),
        "write": ("Write", "file_path", "content"),
    },
    "snake": {
        "bash": ("exec_command", "cmd"),
        "read": ("view_file", "file"),
        "grep": ("search_code", "query"),
        "write": ("create_file", "file", "text"),
    },
}

# Name: description, parameters, and the shell command that does the same.
_OFFERED = {
    "bash": ("Run a shell command.", ("command",), ""),
    "read": ("Read a file.", ("path",), "cat"),
    "grep": ("Search the project for a pattern.", ("pattern",), "grep"),
    "write": ("Write a file.", ("path", "content"), "write"),
}

DEFINITIONS: list[Json] = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {
                "type": "object",
                "properties": {parameter: {"type": "string"} for parameter in parameters},
                "required": list(parameters),
            },
        },
    }
    for name, (description, parameters, _) in _OFFERED.items()
]

ALL_NAMES = frozenset(_OFFERED) | {name for family in OLD_NAMES.values() for name, *_ in family.values()}


def command_line(name: str, arguments: str) -> str | None:
    """A call as one shell-like line, so that `read` and `bash` with `cat` compare equal.

    None if an agent could not run the call: the tool is not on offer, or the arguments do not fit it.
    """
    try:
        _, parameters, command = _OFFERED[name]
        values = json.loads(arguments)
        line = " ".join([command, *(values[parameter] for parameter in parameters)])
    except (KeyError, TypeError, ValueError):
        return None
    return _normalised(line)


def old_command_line(tool: Tool, *arguments: str) -> str:
    return _normalised(" ".join([_OFFERED[tool][2], *arguments]))


def _normalised(line: str) -> str:
    return re.sub(r"^rg\b", "grep", " ".join(re.sub("[\"']", "", line).split()))
