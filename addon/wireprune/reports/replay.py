"""Plays a capture through the addon on a throw-away map, and notes what happens to each model request.

Every request repeats its history, so a turn or a change is noted only the first time that a model is sent it.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from mitmproxy import http

from wireprune.catalog.routes import RouteTable
from wireprune.gateway.commands import by_name
from wireprune.gateway.upstream import MAX_HELD
from wireprune.model.history import Author
from wireprune.model.requests import Counts
from wireprune.proxy.offline import OfflineProxy
from wireprune.proxy.runtime import Observer
from wireprune.pruning.exchange import Exchange
from wireprune.pruning.prepared import Prepared
from wireprune.reports import changes, phrases, turns
from wireprune.reports.capture import Capture
from wireprune.settings import Settings
from wireprune.shifting.outages import cause_of
from wireprune.shifting.phrases import CAUSES
from wireprune.support import jsonio
from wireprune.support.notices import logger
from wireprune.wire import checksums, transcript
from wireprune.wire.errors import UpstreamError, read_error


@dataclass(slots=True)
class Played:
    number: int
    target: Author
    bytes_given: int
    bytes_sent: int
    bytes_repeated: int  # the start that this model was sent before, which a cache could serve
    rewritten: bool
    counts: Counts
    remarks: list[str]
    turn_count: int
    verdicts: list[turns.Verdict]
    blocks: list[changes.Block] = field(default_factory=list)
    moved: bool = False

    @property
    def done(self) -> str:
        return (phrases.changes(self.counts) or "rewritten") if self.rewritten else "untouched"

    @property
    def sizes(self) -> str:
        return phrases.size(self.bytes_given) + (f" → {phrases.size(self.bytes_sent)}" if self.rewritten else "")


class _Warnings(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage().removeprefix("wireprune: "))


def _error_of(flow: http.HTTPFlow, exchange: Exchange) -> UpstreamError | None:
    prepared, response, event = exchange.prepared, flow.response, exchange.reply.error
    if response and response.status_code >= 300:
        status, said, headers = (
            response.status_code,
            response.get_content(strict=False),
            by_name(response.headers.fields),
        )
        return read_error(status, (said or b"")[:MAX_HELD], prepared.given, prepared.parsed.body.fields, headers)
    status = jsonio.number(event, "status", "status_code") if isinstance(event, dict) else 0
    return read_error(status, event, prepared.given, prepared.parsed.body.fields, {}) if event else None


def _how_refused(flow: http.HTTPFlow, error: UpstreamError | None) -> str:
    status = flow.response.status_code if flow.response else 0
    cause = cause_of(error) if error else "failure"
    return (f" with {status}" if status >= 300 else "") + (f" ({CAUSES[cause]})" if cause != "failure" else "")


class Replay:
    def __init__(self, capture: Capture, settings: Settings, *, with_changes: bool) -> None:
        self.capture, self._settings, self._with_changes = capture, settings, with_changes
        self.requests: list[Played] = []
        self.notes: list[str] = []
        self.other_flows = 0
        self._noted: set[object] = set()
        self._prefixes: set[tuple[Author, int]] = set()
        self._awaited: list[tuple[Played, Exchange]] = []
        self._unknown_hosts: Counter[str] = Counter()

    def run(self, on_progress: Callable[[], None] = lambda: None) -> None:
        def take_news() -> None:
            assert proxy.runtime.gateway
            while self.requests and (news := proxy.runtime.gateway.notices.reported):
                self.requests[-1].remarks.append(news.popleft().removeprefix("wireprune: "))

        def observe(_: http.HTTPFlow, prepared: Prepared, exchange: Exchange | None) -> None:
            self._note(prepared, exchange)
            take_news()
            on_progress()

        logger.addHandler(warnings := _Warnings(self.notes))
        try:
            with OfflineProxy(self._settings) as proxy:
                for flow in self.capture.flows():
                    self._play(proxy, flow, observe)
                    take_news()
                    on_progress()
        finally:
            logger.removeHandler(warnings)
        for host, number in self._unknown_hosts.most_common(5):
            requests = phrases.count(number, "likely model request")
            self.notes.append(f"skipped {requests} to an unknown host; if it is a gateway, add --host {host}")

    def _play(self, proxy: OfflineProxy, flow: http.HTTPFlow, observe: Observer) -> None:
        request, before = flow.request, len(self.requests)
        if flow.comment.startswith("wireprune:") and self._is_new("rewritten already"):
            self.notes.append("wireprune had already rewritten this capture; `wireprune run --record` saves originals")
        if self._settings.aws_resign:
            request.headers.pop("authorization", None)  # so that the replay needs no AWS credentials to sign it
        proxy.play(flow, observe)
        status = flow.response.status_code if flow.response else 0
        for played, exchange in self._awaited:
            reply, played.moved = exchange.reply, bool(exchange.move)
            if exchange.move:
                played.remarks.append(str(exchange.move))
            if status >= 300 or reply.error:
                played.remarks.append("refused in the capture" + _how_refused(flow, _error_of(flow, exchange)))
            elif not reply.finished:
                played.remarks.append("no whole reply in the capture")
        self._awaited.clear()
        if len(self.requests) == before:
            self.other_flows += 1
            looks_like_one = RouteTable(()).route(request.host, request.port, request.path, any_host=True)
            if looks_like_one and (request.method == "POST" or flow.websocket) and not proxy.runtime.route(flow):
                self._unknown_hosts[request.pretty_host] += 1

    def _note(self, prepared: Prepared, exchange: Exchange | None) -> None:
        fields = prepared.parsed.fields
        remarks = [
            "token count" if prepared.counts_tokens else "switch" if prepared.switched_from else "",
            "warm-up" if fields.warms_up else "",
            "earlier history is on the server" if fields.is_delta else "",
        ]
        played = Played(
            number=len(self.requests) + 1,
            target=prepared.target,
            bytes_given=len(prepared.given),
            bytes_sent=len(prepared.sent),
            bytes_repeated=0 if prepared.counts_tokens else self._bytes_repeated(prepared),
            rewritten=bool(prepared.body),
            counts=prepared.view.counts,
            remarks=list(filter(None, remarks)),
            turn_count=len(prepared.plan.turns),
            verdicts=list(self._new_verdicts(prepared)),
            blocks=self._new_blocks(prepared) if self._with_changes and prepared.body else [],
        )
        self.requests.append(played)
        if exchange:
            self._awaited.append((played, exchange))

    def _new_verdicts(self, prepared: Prepared) -> Iterator[turns.Verdict]:
        for number, turn in enumerate(prepared.plan.turns, 1):
            place = (prepared.parsed.session, number, str(turn.pieces[0].fingerprint))
            identity = turn.stored.id if turn.stored else place
            if self._is_new((prepared.target, prepared.counts_tokens, identity, turn.decision)):
                yield turns.verdict(number, turn, prepared.parsed.incoming.dialect)

    def _is_new(self, fact: object) -> bool:
        is_new = fact not in self._noted
        self._noted.add(fact)
        return is_new

    def _bytes_repeated(self, prepared: Prepared) -> int:
        entries = prepared.view.entries
        outside = len(prepared.sent) - sum(len(entry.raw) for entry in entries)
        pieces = [(checksums.of_preamble(prepared.parsed.fields.preamble), outside)]
        pieces += ((checksums.of_entry(entry), len(entry.raw)) for entry in entries)
        running = repeated = 0
        for checksum, size in pieces:
            running = zlib.crc32(checksum, running)
            repeated += size * ((prepared.target, running) in self._prefixes)
            self._prefixes.add((prepared.target, running))
        return repeated

    def _new_blocks(self, prepared: Prepared) -> list[changes.Block]:
        before = [transcript.of_entry(entry) for entry in prepared.parsed.entries]
        after = [
            transcript.of_entry(prepared.parsed.incoming.dialect.read(e.node or {})) for e in prepared.view.entries
        ]
        runs = [run for run in changes.differing_runs(before, after) if self._is_new((prepared.target, hash(run)))]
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
