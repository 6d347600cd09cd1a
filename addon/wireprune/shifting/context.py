"""What a request is for: the start of a prompt, a step in its loop, or something on the side."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from wireprune.catalog import agents
from wireprune.catalog.names import same_model
from wireprune.catalog.shifting import CROSS_HOST, MARKS, AgentMarks, RequestKind, agent_of
from wireprune.model.fingerprints import digest
from wireprune.model.history import Author, Kind, Role, parts_of
from wireprune.model.shifts import MAIN, SIDE, Shift, Thread
from wireprune.model.turns import Attribution, StoredTurn
from wireprune.support.jsonio import as_object, child, string
from wireprune.wire.dialects.base import parse_arguments
from wireprune.wire.parsing import Parsed, parse

_MAYBE_HOST_BOUND = re.compile(rb'"type":\s*"(?:%s)"' % CROSS_HOST.host_bound.pattern.encode())


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str  # with its query

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host.lower(), self.port


@dataclass(frozen=True)
class RequestContext:
    parsed: Parsed  # as the agent sent it
    address: Address
    over_websocket: bool
    time: float
    agent: AgentMarks
    kind: RequestKind
    thread: str
    prompt: int  # the same for each request of a prompt, or 0 where that can't be told
    has_prompt_id: bool  # the agent gives each prompt an id, so the same words sent again have a new one
    is_marked: bool  # the agent said what it is for
    in_loop: bool
    picks_model: bool
    cuts_in: bool  # the user may have stopped a loop to speak, in an agent that gives no other sign of a choice
    last_turn: StoredTurn | None
    has_turns: bool

    @property
    def asked(self) -> Author:
        return self.parsed.target

    @property
    def resends(self) -> bool:
        """The agent sends its whole history when it is told that the server has lost it."""
        return self.over_websocket or self.parsed.incoming.dialect.resends_lost_history

    @property
    def is_streamed(self) -> bool:
        method = self.address.path.partition("?")[0].rpartition("/")[2]  # Google and Bedrock say it in the path
        by_default = self.over_websocket or "stream" in method.lower() or self.asked.dialect == "ollama"
        return bool(self.parsed.body.fields.get("stream", by_default))

    @property
    def size(self) -> int:
        return len(self.parsed.incoming.raw)

    @cached_property
    def is_host_bound(self) -> bool:
        """Whether the history holds an item that must stay with its own host."""
        body = self.parsed.body
        if not _MAYBE_HOST_BOUND.search(body.raw, body.start, body.end):
            return False  # as is usual, and then the part before a checkpoint stays unread
        return holds_host_bound([entry.node for entry in parse(self.parsed.incoming, body.start).entries])

    @property
    def may_end_host_bound(self) -> bool:
        """As `is_host_bound`, but a quick look at only the entries past the checkpoint."""
        body = self.parsed.body
        return bool(body.entries and _MAYBE_HOST_BOUND.search(body.raw, body.entries[0].offset, body.end))

    def opens_prompt(self, thread: Thread) -> bool:
        if self.cuts_in and thread.asked not in (None, self.asked):
            return True
        # A second beginning that no agent has marked is a sub-agent's, which starts inside its parent's loop.
        is_stray = thread.prompts and not (self.is_marked or self.has_turns or self.picks_model)
        return self.prompt not in (0, thread.prompt) and not is_stray

    def is_agents_choice(self, shifts: Iterable[Shift]) -> bool:
        """Of a change of model: the agent keeps to its own fallback, or has resumed with the one that last replied."""
        if self.picks_model or not self.last_turn or not same_model(self.last_turn.author, self.asked):
            return False
        return self.agent.resumes_with_last or not any(s.holds and same_model(s.target, self.asked) for s in shifts)


def context_of(
    parsed: Parsed, attribution: Attribution, address: Address, now: float, *, websocket: bool
) -> RequestContext:
    heard = parts_of(entry for entry in parsed.history.rounds[-1].heard if entry.role is not Role.SYSTEM)
    in_loop = any(part.kind is Kind.RESULT for part in heard)
    agent = agent_of(parsed.incoming.headers.get("user-agent", ""))
    row, marks = next(((row, marks) for row in MARKS if (marks := _marks(row, parsed)).get(row.kind)), (agent, {}))
    kind, last = _kind(parsed, row, marks), attribution.last_stored

    thread = SIDE if kind == "side" else MAIN
    if kind != "side" and any(marks.get(mark) == value for mark, value in row.sub_agent.items()):
        thread = f"sub {digest(str(marks.get(row.thread))):x}"

    words = [part.text for part in heard if part.kind is Kind.TEXT]
    picks = any(each.picks_model.search(text) for each in MARKS if each.picks_model for text in words)
    prompt, has_prompt_id = 0, kind == "turn" and bool(marks.get(row.prompt))
    if has_prompt_id:
        prompt = digest(str(marks[row.prompt]))
    elif kind == "turn" and (picks or not in_loop) and (heard or parsed.fields.prompt):
        prompt = digest(last.id if last else None, str(parsed.target), parsed.prompting().cue)

    return RequestContext(
        parsed=parsed,
        address=address,
        over_websocket=websocket,
        time=now,
        agent=row,
        kind=kind,
        thread=thread,
        prompt=prompt,
        has_prompt_id=has_prompt_id,
        is_marked=bool(marks),
        in_loop=in_loop,
        picks_model=picks,
        cuts_in=kind == "turn" and in_loop and bool(words) and not marks and not row.picks_model,
        last_turn=last,
        has_turns=bool(attribution.turns or parsed.fields.is_delta),
    )


def holds_host_bound(node: object) -> bool:
    if isinstance(node, dict):
        inner = [value for key, value in node.items() if key not in CROSS_HOST.free_form]
        return bool(CROSS_HOST.host_bound.fullmatch(string(node, "type"))) or holds_host_bound(inner)
    return isinstance(node, list) and any(map(holds_host_bound, node))


def _marks(row: AgentMarks, parsed: Parsed) -> Mapping[str, Any]:
    if not row.metadata:
        return parsed.incoming.headers
    holder, field = row.metadata
    marks = parse_arguments(string(child(parsed.body.fields, holder), field) or parsed.incoming.headers.get(field))
    return as_object(marks) if isinstance(marks, dict) else {}


def _kind(parsed: Parsed, row: AgentMarks, marks: Mapping[str, Any]) -> RequestKind:
    if parsed.incoming.route.endpoint.counts_tokens or parsed.fields.warms_up:
        return "warm-up"  # neither asks for a reply
    if parsed.declares_compaction:
        return "compaction"
    if marks:
        return row.kinds.get(str(marks[row.kind]), "side")
    if any(parsed.fields.preamble[:1]) or parsed.fields.is_delta:
        return "turn"
    return "compaction" if agents.asks_for_summary(parsed.last_prompt) else "side"  # titles and probes have no tools
