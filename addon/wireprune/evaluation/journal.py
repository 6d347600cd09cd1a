"""The replies received so far, one JSON line each, so that an interrupted run can resume.

Replies are kept unscored. A request is kept only as a digest, and the API key not at all. Arms that send the same
request share its reply.
"""

import json
from pathlib import Path

from pydantic import BaseModel

from wireprune.evaluation.client import Reply
from wireprune.evaluation.trials import Request
from wireprune.support.errors import UserError

_ADVICE = "name another file with --results, or delete this one"


class _Line(BaseModel):
    model: str
    handoff: str
    arm: str
    step: int | None = None  # absent in the files of release 0.1.0, whose replies are found by digest alone
    request_digest: str
    reply: Reply


class Journal:
    def __init__(self, path: Path, model: str) -> None:
        self.path = path
        self._model = model
        try:
            lines = self._read()
        except OSError as error:
            raise UserError(f"cannot keep results in {path}: {error.strerror}") from None
        self._replies = {line.request_digest: line.reply for line in lines}
        self._places = {(line.handoff, line.arm, line.step) for line in lines}

    def reply_to(self, request: Request) -> Reply | None:
        reply = self._replies.get(request.digest)
        if reply is None and (request.trial.handoff.name, request.trial.arm, request.step) in self._places:
            raise UserError(
                f"{self.path} has a reply to a different request for {request.trial.label}: "
                f"the options, the suite or the rewrite have changed; {_ADVICE}"
            )
        return reply

    def add(self, request: Request, reply: Reply) -> None:
        line = _Line(
            model=self._model,
            handoff=request.trial.handoff.name,
            arm=request.trial.arm,
            step=request.step,
            request_digest=request.digest,
            reply=reply,
        )
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(line.model_dump()) + "\n")
        self._replies[request.digest] = reply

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
            raise UserError(f"{self.path} has results for the model {line.model!r}; {_ADVICE}")
        return line

    def _not_results(self) -> UserError:
        return UserError(f"{self.path} is not a results file of wireprune eval; name another with --results")
