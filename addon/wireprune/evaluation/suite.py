"""The bundled handoffs, read from suite.toml."""

import tomllib
from dataclasses import dataclass
from importlib import resources
from itertools import count, islice
from typing import Literal

from pydantic import BaseModel, ConfigDict

from wireprune.evaluation.tools import Tool, ToolNames, old_command_line

type Half = Literal["tune", "report"]

_CONTRASTS = (
    ("after a final answer", "inside a tool loop"),
    ("needs a call", "needs an answer"),
    ("same tool names", "different tool names"),
    ("short history", "long history"),
)
AFTER_AN_EDIT, LONG_RESULTS = "depends on an edit", "long results"
GROUPS = (*(group for contrast in _CONTRASTS for group in contrast), AFTER_AN_EDIT, LONG_RESULTS)

_LONG_STEPS = 4
_LONG_CHARACTERS = 6000


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Filler(_Entry):
    """Numbered lines that make a result long enough to be trimmed. Each {filler} in the result takes `count`."""

    line: str
    count: int


class Step(_Entry):
    """One turn of the old model, with its call's result."""

    prose: str = ""
    tool: Tool
    argument: str
    content: str | None = None  # the text that a `write` call writes
    result: str
    filler: Filler | None = None

    @property
    def arguments(self) -> tuple[str, ...]:
        return (self.argument,) if self.content is None else (self.argument, self.content)

    @property
    def command_line(self) -> str:
        return old_command_line(self.tool, *self.arguments)

    @property
    def output(self) -> str:
        if self.filler is None:
            return self.result
        lines = (self.filler.line.format(n=n) for n in count())
        output, *pieces = self.result.split("{filler}")
        for piece in pieces:
            output += "\n".join(islice(lines, self.filler.count)) + piece
        return output


class Cue(_Entry):
    """Where the new model takes over, and what it should reply."""

    after_step: int | None = None
    ask: str | None = None
    call: str | None = None
    facts: tuple[str, ...] = ()
    then_facts: tuple[str, ...] = ()  # facts that the closing answer must state after the call


class Scenario(_Entry):
    name: str
    half: Half
    tool_names: ToolNames
    task: str
    steps: tuple[Step, ...]
    answer: str
    handoffs: tuple[Cue, ...]
    about_an_edit: bool = False
    files: tuple[tuple[str, str], ...] = ()  # path and text of files that no step reads or writes whole


@dataclass(frozen=True)
class Handoff:
    name: str
    scenario: Scenario
    cue: Cue

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.scenario.steps[: self.cue.after_step]

    @property
    def groups(self) -> tuple[str, ...]:
        """The parts of the suite that this handoff is counted in."""
        long_results = any(len(step.output) > _LONG_CHARACTERS for step in self.steps)
        long = long_results or len(self.steps) >= _LONG_STEPS
        traits = (self.cue.ask, self.cue.call, self.scenario.tool_names == "same", not long)
        sides = (yes if trait else no for trait, (yes, no) in zip(traits, _CONTRASTS, strict=True))
        kinds = {AFTER_AN_EDIT: self.scenario.about_an_edit, LONG_RESULTS: long_results}
        return (*sides, *(kind for kind, applies in kinds.items() if applies))


def load_handoffs(half: Half | None = None) -> list[Handoff]:
    """Loads one half of the suite, or both.

    Handoffs that share a history stay together, for the server's prefix cache.
    """
    suite = tomllib.loads(resources.files(__package__).joinpath("suite.toml").read_text(encoding="utf-8"))
    return [
        Handoff(f"{scenario.name}/{number}", scenario, cue)
        for scenario in map(Scenario.model_validate, suite["scenario"])
        if half in (None, scenario.half)
        for number, cue in enumerate(scenario.handoffs, start=1)
    ]
