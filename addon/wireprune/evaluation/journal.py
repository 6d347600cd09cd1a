"""The replies received so far, one JSON line each, so that an interrupted run can resume.

Replies are kept unscored. A request is kept only as a digest, and the API key not at all.
"""

import hashlib
import json
from pathlib import Path

from pydantic import BaseModel

from wireprune.evaluation.client import Reply
from wireprune.evaluation.trials import Trial
from wireprune.support.errors import UserError

_ADVICE = "name another file with --results, or delete this one"


class _Line(BaseModel):
    model: str
    handoff: str
    arm: str
    request_digest: str
    reply: Reply


class Journal:
    def __init__(self, path: Path, model: str) -> None:
        self.path = path
        self._model = model
        try:
            self._lines = {(line.handoff, line.arm): line for line in self._read()}
        except OSError as error:
            raise UserError(f"cannot keep results in {path}: {error.strerror}") from None

    def reply_to(self, trial: Trial) -> Reply | None:
        line = self._lines.get((trial.handoff.name, trial.arm))
        if line is None:
            return None
        if line.request_digest != _digest(trial):
            raise UserError(
                f"{self.path} holds a reply to a different request for {trial.label}: "
                f"the options, the suite or the rewrite have changed; {_ADVICE}"
            )
        return line.reply

    def add(self, trial: Trial, reply: Reply) -> None:
        line = _Line(
            model=self._model, handoff=trial.handoff.name, arm=trial.arm, request_digest=_digest(trial), reply=reply
        )
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(line.model_dump()) + "\n")
        self._lines[line.handoff, line.arm] = line

    def _read(self) -> list[_Line]:
        # Opened for writing too, so that an unwritable path fails before any request is paid for.
        with self.path.open("a+b") as file:
            file.seek(0)
            *complete, unfinished = file.read().split(b"\n")
            lines = [self._parse(text) for text in complete]
            opening = f'{{"model": {json.dumps(self._model)}, "handoff": '.encode()
            if unfinished and opening.startswith(unfinished[: len(opening)]):
                # The last run died in the middle of a line.
                file.truncate(file.tell() - len(unfinished))
            elif unfinished:
                raise self._not_results()
        return lines

    def _parse(self, text: bytes) -> _Line:
        try:
            line = _Line.model_validate(json.loads(text))
        except ValueError:
            raise self._not_results() from None
        if line.model != self._model:
            raise UserError(f"{self.path} holds results for the model {line.model!r}; {_ADVICE}")
        return line

    def _not_results(self) -> UserError:
        return UserError(f"{self.path} is not a results file of wireprune eval; name another with --results")


def _digest(trial: Trial) -> str:
    return hashlib.sha256(json.dumps(trial.body, sort_keys=True).encode()).hexdigest()
