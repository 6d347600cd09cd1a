"""What the tools answer when the new model calls them. It all comes from the scenario; nothing is run."""

from wireprune.evaluation.client import Call
from wireprune.evaluation.scoring import does
from wireprune.evaluation.suite import Handoff
from wireprune.evaluation.tools import command_line

_FILE_READERS = ("cat", "head", "tail", "less", "sed")


def result_of(call: Call, handoff: Handoff) -> str:
    line = command_line(call.name, call.arguments)
    if not line:
        return "Error: there is no such tool, or these are not its arguments."
    cue, steps = handoff.cue, handoff.scenario.steps
    if cue.call and cue.after_step and does(call, cue.call):
        return steps[cue.after_step].output
    for step in steps:
        if step.command_line == line:
            return step.output
    return _look_around(line, _files(handoff))


def _files(handoff: Handoff) -> dict[str, str]:
    read = {step.argument: step.output for step in handoff.scenario.steps if step.tool == "read"}
    written = {step.argument: step.content for step in handoff.steps if step.content is not None}
    return read | written | dict(handoff.scenario.files)


def _look_around(line: str, files: dict[str, str]) -> str:
    """Answers the commands that models explore with: reading a file, searching and listing."""
    command, *words = line.split()
    named = {path: text for path, text in files.items() if any(_names(word, path) for word in words)}
    if command in _FILE_READERS:
        return "\n".join(named.values()) or "Error: no such file."
    if command == "grep":
        terms = (word for word in words if not word.startswith("-") and word != ".")
        wanted = " ".join(term for term in terms if not any(_names(term, path) for path in named))
        return _search(wanted, named or files)
    if command in ("ls", "find"):
        return "\n".join(files) or "(no output)"
    return "(no output)"


def _names(word: str, path: str) -> bool:
    return f"/{word}".endswith(f"/{path.lstrip('/')}")


def _search(wanted: str, files: dict[str, str]) -> str:
    """Searches for plain text, since a model's own regular expression could take for ever to match."""
    matches = [
        f"{path}:{number}:{line}"
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), start=1)
        if wanted.lower() in line.lower()
    ]
    return "\n".join(matches[:20]) or "No matches."
