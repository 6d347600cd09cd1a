"""One request, one way: read, attribute, plan, write. It reads the session map and changes nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from wireprune import body as bodies
from wireprune import prune
from wireprune.body import Body
from wireprune.dialects import DIALECTS
from wireprune.dialects.base import Dialect, Request
from wireprune.errors import Unreadable
from wireprune.history import Author, Entry, History, Kind, Part, Role, assemble, parts_of
from wireprune.provenance import prints
from wireprune.provenance.recognition import Recogniser, Turn
from wireprune.provenance.session_map import Record, SessionMap
from wireprune.providers import Route
from wireprune.prune import Policy, Step
from wireprune.settings import Settings
from wireprune.settled import Resumption, Segment, Settled
from wireprune.view import Tally, View, render

_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "session_id", "x-session-id", "x-opencode-session-id")
_COMPACTION_HEADERS = ("x-claude-code-compaction", "x-cc-compaction-request")
TELLING_HEADERS = (*_SESSION_HEADERS, *_COMPACTION_HEADERS)  # all that are read
_ASKS_FOR_SUMMARY = re.compile(
    r"\b(summary (of|from|for)|summari[sz]e|continuing) (the|this|our) (\w+ )?(conversation|chat history)\b"
    r"|\bconversation to summari[sz]e\b|<state_snapshot>",
    re.IGNORECASE,
)
_PRINTABLE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,512}")


@dataclass(slots=True)
class Incoming:
    route: Route
    headers: Mapping[str, str]  # by lower-case name
    raw: bytes

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.route.endpoint.dialect]


class Rewrite:
    """With `settled`, only the history's last few turns may be read: `turns` and `steps` then start there."""

    def __init__(
        self, incoming: Incoming, settings: Settings, session_map: SessionMap, settled: Settled | None
    ) -> None:
        self.incoming, self.map = incoming, session_map
        self.epoch = session_map.epoch()
        self._start = bodies.locate(incoming.raw, incoming.dialect.history_paths)
        self.resumed: Resumption | None = None
        for resumed in settled.find(incoming.raw, self._start, self.epoch) if settled and self._start else ():
            self.resumed = resumed
            if self._attribute(settings):
                break
        else:
            self.resumed = None
            self._attribute(settings)
        prune.plan(self.steps, self.policy)
        self.write()

    def _attribute(self, settings: Settings) -> bool:
        """Returns False if the request doesn't go on from the settled part after all."""
        incoming, resumed, route = self.incoming, self.resumed, self.incoming.route
        self.body: Body = bodies.read(
            incoming.raw, incoming.dialect.history_paths, self._start, resumed and resumed.offset
        )
        self.request: Request = incoming.dialect.request(self.body.fields)
        model = route.model or self.request.model
        if not _PRINTABLE.fullmatch(model):
            raise Unreadable("it names no model")
        if route.endpoint.only_with and route.endpoint.only_with not in self.body.fields:
            raise Unreadable("it is in a model's own format, not one that wireprune knows")
        self.target = Author(route.endpoint.dialect, route.provider.name, model)
        names = (*(incoming.headers.get(header, "") for header in _SESSION_HEADERS), self.request.session)
        self.session = next(filter(_PRINTABLE.fullmatch, names), "")
        if resumed and resumed.chain.owner != (self.target, self.session):
            return False

        self.entries = self._read_entries()
        self.history: History = assemble(self.entries)
        self.compacts = settings.mode != "off" and self._compacts(settings)
        first = self.map.by_id(resumed.next.first_turn) if resumed and resumed.next.first_turn else None
        previous = self.request.previous_reply
        self.after = next(iter(self.map.by_key(prints.reply_key(previous), 1)), None) if previous else None
        recogniser = Recogniser(self.map, self.target, self.session)
        self.turns: list[Turn] = recogniser.turns(self.history, after=self.after, first=first)
        if resumed and not self._continues(first):
            return False

        self.policy = Policy(self._seen_by() or self.target, route.rules_for(model), settings)
        stored = self.map.decisions(turn.record.id for turn in self.turns if turn.record)
        self.steps: list[Step] = prune.gather(self.turns, stored, self.policy, self.target)
        if self.request.warms_up and self.steps and any(not outcome.result for outcome in self.steps[-1].outcomes):
            self.steps[-1].out_of_reach = True  # its results will come in a delta, and need their calls
        return True

    def _read_entries(self) -> list[Entry]:
        entries = []
        for piece in self.body.entries:
            entries.append(entry := self.incoming.dialect.read(piece.node))
            entry.raw, entry.offset = piece.raw, piece.offset
        return entries

    def _compacts(self, settings: Settings) -> bool:
        heard, by_header = self.history.rounds[-1].heard, any(h in self.incoming.headers for h in _COMPACTION_HEADERS)
        if self.incoming.route.endpoint.compacts or self.request.compacts or by_header:
            return True
        if any(part.name == "compaction_trigger" for part in parts_of(heard)):
            return True
        # Other agents just ask in words. A wrong guess only adds text to the end of one request.
        asked = [p.text for p in parts_of(e for e in heard if e.role is Role.USER) if p.kind is Kind.TEXT]
        return settings.mode == "drop" and any(map(_ASKS_FOR_SUMMARY.search, asked[-1:]))

    def _continues(self, first: Record | None) -> bool:
        records = [turn.record for turn in self.turns]
        unbroken = all(a and b and a.id in (b.parent, b.id) for a, b in pairwise(records))
        needs_all = self.history.has_orphans or self.compacts or self.request.repeats_body
        return bool(first and records and records[0] and records[0].id == first.id and unbroken and not needs_all)

    def _seen_by(self) -> Author | None:
        """The model whose view this request must repeat."""
        if not self.request.repeats_body:
            return None
        known = [turn.record for turn in self.turns if turn.record and turn.round.heard]
        if known:
            answers = self.map.children(known[-1].id)
            return answers[0].author if answers else None
        return None

    def write(self) -> None:
        """Renders the steps' decisions."""
        before = self.resumed.next.tally if self.resumed else Tally()
        keep_whole = self.policy.settings.keep_whole if self.compacts else None
        dialect, rules = self.incoming.dialect, self.policy.rules
        self.view: View = render(dialect, self.history, self.steps, before, rules.reasoning_field, keep_whole)
        settled, sent = self.settled, self.view.entries
        self.changed = [e.raw for e in sent] != [e.raw for e in self.entries] or any(s.changed for s in settled)
        self.sent = self.incoming.raw
        if self.changed:
            self.sent = self.body.replace_history([*(s.sent for s in settled), b",".join(e.raw for e in sent)])

    @property
    def settled(self) -> list[Segment]:
        return self.resumed.settled if self.resumed else []

    @property
    def last_record(self) -> Record | None:
        return next((turn.record for turn in reversed(self.turns) if turn.record), self.after)

    @property
    def switched(self) -> bool:
        author = self.steps[-1].author if self.steps else None
        return bool(author and not self.policy.is_native(author))

    @property
    def binds_thinking(self) -> bool:
        """Whether the target refuses its own thinking once anything before it has changed."""
        return self.target.dialect == "anthropic" or "claude" in self.target.model.lower()

    def heard_last(self) -> prints.Context:
        prompt = [Entry(Role.USER, [Part(Kind.TEXT, text=self.request.prompt)])] if self.request.prompt else []
        return prints.context_of(prompt or self.history.rounds[-1].heard)
