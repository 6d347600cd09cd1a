"""An agent's tools as a target sees them: plain functions, under names that its dialect takes."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Literal

from wireprune.support import jsonio
from wireprune.support.jsonio import Json
from wireprune.translation import parameters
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
        self._known = {(tool.namespace, tool.name): tool for tool in tools}  # also those deferred or taken away
        self._declared: dict[_Key, Tool] = {}
        self.load(tool for tool in tools if not tool.is_deferred)

    def copy(self) -> "Toolbox":
        twin = copy(self)
        twin._names, twin._keys, twin._declared = dict(self._names), dict(self._keys), dict(self._declared)
        return twin

    def load(self, loads: Iterable[Tool | str]) -> None:
        found = (tool for each in loads for tool in (self._named(each) if isinstance(each, str) else [each]))
        tools = [tool for tool in found if tool.name]
        self._declared.update(((tool.namespace, tool.name), tool) for tool in tools)
        for tool in sorted(tools, key=lambda tool: bool(tool.namespace)):  # a plain name has the first claim
            self.name_of(tool)

    def _named(self, name: str) -> list[Tool]:
        """The tools of that name or namespace that are not declared."""
        return [tool for key, tool in self._known.items() if name and name in key and key not in self._declared]

    def unload(self, names: Sequence[str] | Literal["all"]) -> None:
        """A name may be a tool's or a namespace's."""
        gone = [key for key in self._declared if names == "all" or any(name and name in key for name in names)]
        self._known = self._known | {key: self._declared.pop(key) for key in gone}

    def functions(self, allowed: Sequence[str] = ()) -> list[Tool]:
        """Those that are declared. If any are `allowed` by name, only those."""
        return [
            Tool(
                self._names[key],
                tool.description,
                _FREEFORM if tool.kind == "freeform" else parameters.as_object(tool.schema),
                is_strict=tool.is_strict,
            )
            for key, tool in self._declared.items()
            if not allowed or tool.name in allowed
        ]

    def name_of(self, named: Tool | Call) -> str:
        key = named.namespace, named.name
        if key not in self._names:
            name = "__".join(filter(None, key))
            if name in self._keys or not self._valid_name.fullmatch(name):
                name = f"{_cleaned(name)}_{hashlib.sha256(jsonio.dumps(key)).hexdigest()[:8]}"
            self._names[key], self._keys[name] = name, key
        return self._names[key]

    def for_target(self, call: Call) -> Call:
        """A call in the history. It loads its tool, since what first loaded that may have been narrated."""
        if (tool := self._known.get(key := (call.namespace, call.name))) and key not in self._declared:
            self.load([tool])
        return Call(call.id, self.name_of(call), _as_object(call.arguments))

    def for_agent(self, call: Call, minted: str) -> WholeCall:
        """A call to a tool that the agent lacks goes on too: the agent tells the model so."""
        key = self._keys.get(call.name) or next((key for key in self._declared if key[1] == call.name), None)
        key = key or ("", _cleaned(call.name))  # the agent saves the name, and its own provider may check it
        kind, arguments = self._declared[key].kind if key in self._declared else "function", call.arguments
        if kind == "freeform" and isinstance(arguments, dict):
            # A model may misname the one argument. Of several with other names, any one would be only part of a call.
            text = next(iter(arguments.values())) if len(arguments) == 1 else arguments.get(_INPUT)
            arguments = text if isinstance(text, str) else jsonio.dumps(arguments).decode()
        return WholeCall(Call(minted, key[1], arguments, key[0]), kind)


def _cleaned(name: str) -> str:
    """A name that every dialect takes."""
    return re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:_LONGEST_STEM]


def _as_object(arguments: Json | str) -> Json:
    return {_INPUT: arguments} if isinstance(arguments, str) else arguments
