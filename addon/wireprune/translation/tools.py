"""An agent's tools as a target sees them: plain functions, under names that its dialect takes."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from copy import copy

from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation import schemas
from wireprune.translation.events import WholeCall
from wireprune.translation.prompt import Call, Tool

type _Key = tuple[str, str]  # a namespace and a name

_INPUT = "input"
_FREEFORM: Json = {
    "type": "object",
    "properties": {_INPUT: {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": [_INPUT],
    "additionalProperties": False,
}
_LONGEST_STEM = 55  # with a hash it has 64 characters, the most that every dialect takes


class Toolbox:
    """A name is given when its tool is first met, and never changes, so a longer history keeps the earlier names."""

    def __init__(self, tools: Sequence[Tool], valid_name: re.Pattern[str]) -> None:
        self._valid_name = valid_name
        self._names: dict[_Key, str] = {}
        self._keys: dict[str, _Key] = {}
        self._deferred = {tool.name: tool for tool in tools if tool.is_deferred}
        self._declared: dict[_Key, Tool] = {}
        self.load(tool for tool in tools if not tool.is_deferred)

    def copy(self) -> "Toolbox":
        twin = copy(self)
        twin._names, twin._keys, twin._declared = dict(self._names), dict(self._keys), dict(self._declared)
        return twin

    def load(self, loads: Iterable[Tool | str]) -> None:
        found = (self._deferred.get(each) if isinstance(each, str) else each for each in loads)
        tools = [tool for tool in found if tool and tool.name]
        self._declared.update(((tool.namespace, tool.name), tool) for tool in tools)
        for tool in sorted(tools, key=lambda tool: bool(tool.namespace)):  # a plain name has the first claim
            self.name_of(tool)

    def functions(self) -> list[Tool]:
        return [
            Tool(
                self._names[key],
                tool.description,
                _FREEFORM if tool.kind == "freeform" else schemas.of_parameters(tool.schema),
                is_strict=tool.is_strict,
            )
            for key, tool in self._declared.items()
        ]

    def name_of(self, named: Tool | Call) -> str:
        key = named.namespace, named.name
        if key not in self._names:
            name = "__".join(filter(None, key))
            if name in self._keys or not self._valid_name.fullmatch(name):
                stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:_LONGEST_STEM]
                name = f"{stem}_{hashlib.sha256(jsonio.dumps(key)).hexdigest()[:8]}"
            self._names[key], self._keys[name] = name, key
        return self._names[key]

    def for_target(self, call: Call) -> Call:
        """A call in the history. It loads its tool, since what first loaded that may have been narrated."""
        self.load([call.name] if (call.namespace, call.name) not in self._declared else [])
        return Call(call.id, self.name_of(call), as_object(call.arguments))

    def for_agent(self, call: Call, minted: str) -> WholeCall:
        """A call to a tool that the agent lacks goes on too: the agent tells the model so."""
        key = self._keys.get(call.name) or next((key for key in self._declared if key[1] == call.name), ("", call.name))
        kind, arguments = self._declared[key].kind if key in self._declared else "function", call.arguments
        if kind == "freeform" and isinstance(arguments, dict):
            texts = [value for value in (arguments.get(_INPUT), *arguments.values()) if isinstance(value, str)]
            arguments = texts[0] if texts else jsonio.dumps(arguments).decode()
        return WholeCall(Call(minted, key[1], arguments, key[0]), kind)


def as_object(arguments: Json | str) -> Json:
    return {_INPUT: arguments} if isinstance(arguments, str) else arguments
