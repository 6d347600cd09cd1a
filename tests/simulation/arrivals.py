"""What a new model must be sent of each foreign call, by the modes in docs/reference/pruning.md.

The script numbers each line of a result or an edit at both ends, so a line is found whatever frames or escapes it.
"""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from tests.simulation.findings import ARRIVES, Check, Finding

RESULTS, EDITS = Check(ARRIVES, "results"), Check(ARRIVES, "edits")
DROPPED = "the turn was first sent in mode drop"
_INSTRUCTION_TOOL = "TodoWrite"
_PATH = re.compile(r"src/\w+\.py")  # found by its look, since broken arguments are only text
_LINE_MARK = re.compile(r"[0-9a-f]{6}[-+]\d|\d[-+][0-9a-f]{6}|Interrupted")


class Trim(NamedTuple):
    threshold: float
    head: int = 0
    tail: int = 0


WHOLE = Trim(float("inf"))


class Arrivals:
    def __init__(self):
        # By target and arguments: each form that the call was due in. Any of them may be pinned. None is dropped.
        self._forms = defaultdict(set)

    def note(self, request, target, ends_stretch):
        """Returns the form that each call is due in now, by its id()."""
        due, later = {}, 0  # `later` counts the stretch's results from this turn on
        is_last, settings = True, request.settings_at[target]
        for turn in reversed(request.turns):
            if ends_stretch(turn):
                later, is_last = 0, True
                continue
            later += len(turn.calls)
            for call in turn.calls:
                form = _form(call, settings, is_last or later <= settings["keep_whole"])
                due[id(call)] = form
                self._forms[target, str(call.args)].add(form)
            is_last = False
        return due

    def findings(self, view, turn, due, excuse):
        for call in turn.calls:
            if not due[id(call)]:
                continue
            path, forms = _PATH.search(str(call.args))[0], self._forms[view.attempt.author, str(call.args)]
            why = excuse or (DROPPED if None in forms else None)
            texts = {RESULTS: call.result.text} | ({EDITS: call.args["new"]} if "new" in call.args else {})
            for check, text in texts.items():
                lacks = [_missing(view, path, text, form) for form in forms if form]
                yield Finding(check, f"the target lacks {lacks[0]} of {call.name} {path}" if all(lacks) else None, why)


def _form(call, settings, is_recent):
    if call.name == _INSTRUCTION_TOOL:
        return WHOLE
    if settings["mode"] == "drop":
        return None
    if settings["mode"] != "elide" or is_recent:
        return WHOLE
    return Trim(settings["threshold"], settings["head"], settings["tail"])


def _missing(view, path, text, form):
    """An agent that was killed has sent no result."""
    return next((mark for mark in _marks(path, text, form) if mark not in view.raw and mark in view.request.body), None)


@lru_cache(1024)
def _marks(path, text, form):
    """A trim may give up half of the head and of the tail, to fall between lines."""
    if len(text) > form.threshold:
        text = f"{text[: form.head // 2]} {text[len(text) - form.tail // 2 :]}"
    return [mark.encode() for mark in (path, *_LINE_MARK.findall(text))]
