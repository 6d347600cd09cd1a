"""Plays a capture through the addon on a scratch map, and notes what happens to each model request.

Every request repeats its history, so a turn or a change is noted only the first time that a model is sent it.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from mitmproxy import http

from wireprune import prefix, transcript
from wireprune.dialects.base import Reply
from wireprune.history import Author
from wireprune.notices import logger
from wireprune.providers import Router
from wireprune.pruner import Prepared
from wireprune.reports import changes, turns, words
from wireprune.reports.capture import Capture
from wireprune.rewrite import Rewrite
from wireprune.scratch import Scratch
from wireprune.settings import Settings
from wireprune.view import Tally


@dataclass(slots=True)
class Played:
    number: int
    target: Author
    bytes_given: int
    bytes_sent: int
    bytes_repeated: int  # the start that this model was sent before, which a cache could serve
    rewritten: bool
    moved: bool
    tally: Tally
    remarks: list[str]
    turn_count: int
    verdicts: list[turns.Verdict]
    blocks: list[changes.Block] = field(default_factory=list)

    @property
    def done(self) -> str:
        return (words.changes(self.tally) or "rewritten") if self.rewritten else "untouched"

    @property
    def sizes(self) -> str:
        return words.size(self.bytes_given) + (f" → {words.size(self.bytes_sent)}" if self.rewritten else "")


class _Warnings(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage().removeprefix("wireprune: "))


class Replay:
    def __init__(self, capture: Capture, settings: Settings, *, with_changes: bool) -> None:
        self.capture, self._settings, self._with_changes = capture, settings, with_changes
        self.requests: list[Played] = []
        self.notes: list[str] = []
        self.other_flows = 0
        self._noted: set[object] = set()
        self._prefixes: set[tuple[Author, int]] = set()
        self._awaited: list[tuple[Played, Reply]] = []
        self._unknown_hosts: Counter[str] = Counter()

    def run(self, on_progress: Callable[[], None] = lambda: None) -> None:
        def observe(_: http.HTTPFlow, prepared: Prepared) -> None:
            self._note(prepared)
            on_progress()

        logger.addHandler(warnings := _Warnings(self.notes))
        try:
            with Scratch(self._settings) as scratch:
                for flow in self.capture.flows():
                    self._play(scratch, flow, observe)
                    on_progress()
        finally:
            logger.removeHandler(warnings)
        for host, number in self._unknown_hosts.most_common(5):
            requests = words.count(number, "likely model request")
            self.notes.append(f"skipped {requests} to an unknown host; if it is a gateway, add --host {host}")

    def _play(self, scratch: Scratch, flow: http.HTTPFlow, observe: Callable[[http.HTTPFlow, Prepared], None]) -> None:
        request, before = flow.request, len(self.requests)
        if flow.comment.startswith("wireprune:") and self._is_new("rewritten already"):
            self.notes.append("wireprune had already rewritten this capture; `wireprune run --record` saves originals")
        if self._settings.aws_resign:
            request.headers.pop("authorization", None)  # it would be signed again, and a replay needs no credentials
        scratch.play(flow, observe)
        status = flow.response.status_code if flow.response else 0
        for played, reply in self._awaited:
            if status >= 300 or reply.error:
                played.remarks.append("refused in the capture" + (f" with {status}" if status >= 300 else ""))
            elif not reply.finished:
                played.remarks.append("no whole reply in the capture")
        self._awaited.clear()
        if len(self.requests) == before:
            self.other_flows += 1
            looks_like_one = Router(()).route(request.host, request.port, request.path, any_host=True)
            if looks_like_one and (request.method == "POST" or flow.websocket) and not scratch.shared.route(flow):
                self._unknown_hosts[request.pretty_host] += 1

    def _note(self, prepared: Prepared) -> None:
        rewrite, exchange = prepared.rewrite, prepared.exchange
        verdicts = []
        for number, step in enumerate(rewrite.steps, 1):
            record = step.turns[0].record
            identity = record.id if record else (rewrite.session, number, str(step.turns[0].print))
            if self._is_new((rewrite.target, bool(exchange), identity, step.decision)):
                verdicts.append(turns.verdict(number, step))
        remarks = [
            "token count" if not exchange else "switch" if rewrite.switched else "",
            "warm-up" if rewrite.request.warms_up else "",
            "earlier history is on the server" if rewrite.request.is_delta else "",
            prefix.describe(exchange.move) if exchange and exchange.move else "",
        ]
        played = Played(
            number=len(self.requests) + 1,
            target=rewrite.target,
            bytes_given=len(rewrite.incoming.raw),
            bytes_sent=len(rewrite.sent),
            bytes_repeated=self._bytes_repeated(rewrite) if exchange else 0,
            rewritten=rewrite.changed,
            moved=bool(exchange and exchange.move),
            tally=rewrite.view.tally,
            remarks=list(filter(None, remarks)),
            turn_count=len(rewrite.steps),
            verdicts=verdicts,
            blocks=self._new_blocks(rewrite) if self._with_changes and rewrite.changed else [],
        )
        self.requests.append(played)
        if exchange:
            self._awaited.append((played, exchange.reply))

    def _is_new(self, fact: object) -> bool:
        is_new = fact not in self._noted
        self._noted.add(fact)
        return is_new

    def _bytes_repeated(self, rewrite: Rewrite) -> int:
        entries = rewrite.view.entries
        outside = len(rewrite.sent) - sum(len(entry.raw) for entry in entries)
        pieces = [(prefix.of_preamble(rewrite.request.preamble), outside)]
        pieces += ((prefix.of_entry(entry), len(entry.raw)) for entry in entries)
        running = repeated = 0
        for checksum, size in pieces:
            running = zlib.crc32(checksum, running)
            repeated += size * ((rewrite.target, running) in self._prefixes)
            self._prefixes.add((rewrite.target, running))
        return repeated

    def _new_blocks(self, rewrite: Rewrite) -> list[changes.Block]:
        before = [transcript.of_entry(entry) for entry in rewrite.entries]
        after = transcript.of_body(rewrite.incoming.dialect, rewrite.sent)
        runs = [run for run in changes.differing_runs(before, after) if self._is_new((rewrite.target, hash(run)))]
        return [block for run in runs for block in changes.blocks(*run)]

    @property
    def bytes_given(self) -> int:
        return sum(request.bytes_given for request in self.requests)

    @property
    def bytes_sent(self) -> int:
        return sum(request.bytes_sent for request in self.requests)

    @property
    def rewritten(self) -> int:
        return sum(request.rewritten for request in self.requests)
