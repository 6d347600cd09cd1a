"""The promises, judged from what the agent sent and got and what the providers read. It imports no product code.

This file checks a request as a whole, and `histories.py` the turns in it.
"""

import re
from collections import Counter
from itertools import accumulate

from tests.double.ledger import TOKEN
from tests.simulation import translated
from tests.simulation.fallbacks import CUT, Fallbacks
from tests.simulation.findings import NEVER_WORSE, NO_ERROR, PRIVATE, WIRE_ONLY, Broken, Check, Finding, count
from tests.simulation.histories import Histories
from tests.simulation.memory import Memory
from tests.simulation.request import author_of
from tests.simulation.views import View

ANSWERED, REPLY, ERRORS = Check(NEVER_WORSE), Check(WIRE_ONLY), Check(NO_ERROR)
LOG, KEYS = Check(PRIVATE, "the log"), Check(PRIVATE, "hosts and keys")

LEFT = "a shift left a stream at its error, before the end marker"
OUTAGE = "the asked model had an outage"
POLICY = "a target refused on policy, which ends all attempts"
ONLY_THOUGHT = "a target gave reasoning, which is content, and then said nothing"
DONE = "Claude, as a target, had nothing to say after the results of its own calls"

AGENT_KEY = "dummy-key"
_STREAM_END = re.compile(rb"(event: done\n)?data: \[DONE\]\n\n$")


class Oracle:
    def __init__(self, provider, machine, story, spare_key):
        self.counts = Counter()
        self._provider, self._machine, self._shift, self._spare_key = provider, machine, story.shift, spare_key
        self._memory = memory = Memory()
        self._histories = Histories(memory, self._is_valid)
        self._fallbacks = Fallbacks(story.shift, has_rule=bool(story.condition))
        self.disk_fails, self.stopped = memory.disk_fails, memory.stopped
        self._secrets = [TOKEN, *(re.compile(word.encode()) for word in (AGENT_KEY, spare_key, "Weighing"))]
        self._may_recall = False

    def depart(self, request):
        """Notes a request that an agent is about to send."""
        request.time = self._machine.now
        self._may_recall |= request.settings["recall"]
        self._memory.depart(request, disk_works=not self._machine.is_faulty)

    def land(self, request):
        """Judges a request that has ended, and then remembers it. Raises Broken."""
        self._memory.note_others_under_way(request)
        count(self._findings(request), self.counts)
        self._memory.land(request)

    def inspect_state(self):
        for path in self._machine.folder.iterdir():
            if path.is_dir() and not self._may_recall:
                raise Broken(PRIVATE, f"{path.name} was made with recall off")
            if path.is_file() and (found := self._secret_in(path.read_bytes())):
                raise Broken(PRIVATE, f"{path.name} holds {found[0]}")

    def _secret_in(self, data):
        """One pattern at a time, since `re` scans for a fixed opening far faster than for alternatives."""
        return next(filter(None, (secret.search(data) for secret in self._secrets)), None)

    def _findings(self, request):
        memory = self._memory
        yield from self._log()
        yield Finding(KEYS, next(self._strays(request), None))
        yield from self._reply(request)
        latest = memory.answers.get(id(request.turns[-1])) if request.turns else None
        yield from self._fallbacks.findings(request, memory.under_way, latest, self._machine.now)
        yield from self._was_answered(request)
        # Later tries at one model are repairs, which may do anything that gets an answer.
        for author in dict.fromkeys(each.author for each in request.tries):
            yield from self._view(View(request, request.tries_at(author)[0]))

    def _view(self, view):
        return self._histories.findings(view)

    def _log(self):
        while self._machine.records:
            record = self._machine.records.pop()
            if record.exc_info:
                raise Broken(NO_ERROR, record.getMessage()) from record.exc_info[1]
            if self._secret_in(record.getMessage().encode()):
                yield Finding(LOG, f"the log says: {record.getMessage()}")
        yield Finding(LOG)
        yield Finding(ERRORS)

    def _strays(self, request):
        """Each contact with a model or host that the user never named, and each key at the wrong host."""
        asked, shift = author_of(request.asked), self._shift
        for each in request.tries:
            if each.author != asked and not (shift and each.entry.model == shift.to.model):
                yield f"{each.author} was contacted"
            if shift and each.entry.host not in (asked[1], author_of(shift.to)[1]):
                yield f"{each.entry.host} was contacted"
            strange_key = self._spare_key if each.entry.host == asked[1] else AGENT_KEY
            if strange_key in f"{each.entry.url} {each.entry.headers}":
                yield f"{each.entry.host} got another host's key"

    def _reply(self, request):
        last, is_cut = request.tries[-1], request.was_cut
        if not request.status:
            is_dead = is_cut or any(each.entry.outage == "network" for each in request.tries)
            yield Finding(REPLY, "the agent got no reply", CUT if is_dead else None)
        elif request.status != 200 or (last.has_failed and not self._is_empty_answer(request)):
            yield _error(request)
        elif request.is_translated(last):
            faults = translated.faults_in_reply(last, request.received, b"".join(request.chunks), is_cut=is_cut)
            yield Finding(REPLY, next(faults, None))
        else:
            given = _with_opening_joined(last.answer.chunks, len(b"".join(request.chunks[:1])))
            is_same = request.chunks == (given[: len(request.chunks)] if is_cut else given)
            yield Finding(REPLY, None if is_same else "the reply's chunks were changed or held back")

    def _was_answered(self, request):
        if self._is_valid(request):
            fault = None if request.turn else f"status {request.status}, but the agent's own request is valid"
            yield Finding(ANSWERED, fault, CUT if request.was_cut else self._why_unanswered(request))

    def _why_unanswered(self, request):
        last = request.tries[-1]
        if any(each.entry.outage for each in request.tries_at(author_of(request.asked))):
            return OUTAGE
        if last.entry.outage == "policy":
            return POLICY
        if last.entry.outage == "empty" and translated.has_reasoning(last):
            return ONLY_THOUGHT
        return DONE if self._is_done(request) else None

    def _is_done(self, request):
        last, turns = request.tries[-1], request.turns
        is_silent_claude = last.entry.outage == "empty" and "claude" in last.entry.model
        return is_silent_claude and turns and turns[-1].calls and self._memory.author(turns[-1]) == last.author

    def _is_empty_answer(self, request):
        """An empty reply that is no failure, and so must reach the agent as its provider gave it."""
        last = request.tries[-1]
        is_relayed = not request.is_translated(last) and b"".join(request.chunks) == last.answer.body
        # Reasoning is content, so such a reply goes on as it comes, before it proves to be empty.
        return (
            is_relayed and last.entry.outage == "empty" and (translated.has_reasoning(last) or self._is_done(request))
        )

    def _is_valid(self, request):
        """Whether its provider would take the request as the agent sent it."""
        as_sent = (each.entry for each in request.tries if each.entry.raw == request.body)
        if entry := next((entry for entry in as_sent if entry.model == request.asked.model), None):
            return not entry.refusal
        return not self._provider.would_refuse(request.url, request.headers, request.body)


def _error(request):
    """Checks that the error which the agent got is the asked model's own."""
    asked, got = author_of(request.asked), (request.status, b"".join(request.chunks))
    own = request.tries_at(asked) or request.tries
    # A target's overflow goes before the asked model's error, since compacting mends it. Policy ends all attempts.
    told = [each for each in request.tries if each in own or each.entry.outage in ("context", "policy")]
    if got in [(each.answer.status, each.answer.body) for each in told] or any(
        request.is_translated(each) and translated.tells_the_error(each, got[1]) for each in told
    ):
        return Finding(REPLY)
    if request.was_cut and any(each.answer.status == got[0] and each.answer.body.startswith(got[1]) for each in told):
        return Finding(REPLY)
    left = [each for each in told if each is not request.tries[-1] or each.entry.host != asked[1]]
    is_left = got in [(200, _STREAM_END.sub(b"", each.answer.body)) for each in left]
    return Finding(REPLY, "the agent's error is not its model's, to this request", LEFT if is_left else None)


def _with_opening_joined(chunks, size):
    """The chunks that were held until the first content go on as one, of `size` bytes."""
    held = sum(end <= size for end in accumulate(map(len, chunks)))
    return [b"".join(chunks[:held]), *chunks[held:]] if held else chunks
