"""The promises, judged from what the agent sent and got and what the providers read. It imports no product code.

Each check yields what it finds, with the documented limit that excuses it, if there is one. Excuses are counted.
"""

import json
import re
from collections import Counter
from itertools import accumulate, groupby

import orjson

from tests.double.ledger import TOKEN
from tests.rig.cast import history_of, side_of
from tests.simulation import translated
from tests.simulation.memory import Memory
from tests.simulation.request import author_of, turns_of

NEVER_WORSE = "1 never worse"
WIRE_ONLY = "2 wire only"
NOTHING_CHANGED = "3 nothing foreign, nothing changed"
AUTHORSHIP = "4 authorship is recorded"
NO_CALL_AS_TEXT = "5 no call as text"
VIEW_GROWS = "6 a view only grows"
VALID = "7 valid in, valid out"
PRIVATE = "8 private"
NOTHING_LOST = "9 nothing is lost on a guess"
OWN_TURNS = "a translated target gets its own turns back"
NO_ERROR = "no internal error"

UNRECORDED = "a turn that was never recorded"
LEFT = "a shift left a stream at its error, before the end marker"
RUN_ON = "a translated turn had no sealed row, so its narration runs on from the last user text"
OPEN_LOOP = "a tool loop that began under it needs its thinking"

AGENT_KEY = "dummy-key"
AGENTS_BRIDGE = "I have processed the tool results."
FILLERS = ("(continuing)", "(not available)", AGENTS_BRIDGE)
_HISTORY_KEYS = ("messages", "input", "contents")
_STREAM_END = re.compile(rb"(event: done\n)?data: \[DONE\]\n\n$")
_CUTS = {"crash", "interrupt"}


class Broken(Exception):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Oracle:
    def __init__(self, provider, machine, shift, spare_key):
        self.excused = Counter()
        self._provider, self._machine, self._shift, self._spare_key = provider, machine, shift, spare_key
        self._memory = memory = Memory()
        self.disk_fails, self.stopped = memory.disk_fails, memory.stopped
        self._secrets = re.compile(b"|".join([TOKEN.pattern, AGENT_KEY.encode(), spare_key.encode(), b"Weighing"]))
        self._may_recall = False

    def depart(self, request):
        request.time = self._machine.now
        self._may_recall |= request.settings["recall"]
        self._memory.depart(request, disk_works=not self._machine.is_faulty)

    def land(self, request):
        """Raises Broken."""
        self._memory.note_others_under_way(request)
        for promise, detail, excuse in self._findings(request):
            if not excuse:
                raise Broken(promise, detail)
            self.excused["excused", f"{promise}: {excuse}"] += 1
        self._memory.land(request)

    def inspect_state(self):
        for path in self._machine.folder.iterdir():
            if path.is_dir() and not self._may_recall:
                raise Broken(PRIVATE, f"{path.name} was made with recall off")
            if path.is_file() and (found := self._secrets.search(path.read_bytes())):
                raise Broken(PRIVATE, f"{path.name} holds {found[0]}")

    def _findings(self, request):
        yield from self._log()
        yield from self._keys(request)
        yield from self._reply(request)
        # Later tries at one model are repairs, which may do anything that gets an answer.
        for _, tries in groupby(request.tries, lambda each: each.author):
            yield from self._view(request, next(tries))

    def _log(self):
        while self._machine.records:
            record = self._machine.records.pop()
            if record.exc_info:
                raise Broken(NO_ERROR, record.getMessage()) from record.exc_info[1]
            if self._secrets.search(record.getMessage().encode()):
                yield PRIVATE, f"the log says: {record.getMessage()}", None

    def _keys(self, request):
        asked, shift = author_of(request.asked), self._shift
        for each in request.tries:
            if each.author != asked and not (shift and each.entry.model == shift.to.model):
                yield PRIVATE, f"{each.author} was contacted", None
            if shift and each.entry.host not in (asked[1], author_of(shift.to)[1]):
                yield PRIVATE, f"{each.entry.host} was contacted", None
            strange_key = self._spare_key if each.entry.host == asked[1] else AGENT_KEY
            if strange_key in f"{each.entry.url} {each.entry.headers}":
                yield PRIVATE, f"{each.entry.host} got another host's key", None

    def _reply(self, request):
        last, is_cut, asked = request.tries[-1], request.faults & _CUTS, author_of(request.asked)
        if request.is_translated(last) and request.status == 200 and not last.has_failed:
            faults = translated.faults_in_reply(last, request.received, b"".join(request.chunks), is_cut=is_cut)
            yield from ((WIRE_ONLY, fault, None) for fault in faults)
        elif request.status == 200 and not last.has_failed:
            given = _with_opening_joined(last.answer.chunks, len(b"".join(request.chunks[:1])))
            if request.chunks != (given[: len(request.chunks)] if is_cut else given):
                yield WIRE_ONLY, "the reply's chunks were changed or held back", None
        elif request.status:
            got = request.status, b"".join(request.chunks)
            own = [each for each in request.tries if each.author == asked] or request.tries
            # A target's overflow goes before the asked model's error, since compacting mends it.
            told = [each for each in request.tries if each in own or each.entry.outage == "context"]
            if got not in [(each.answer.status, each.answer.body) for each in own] and not any(
                request.is_translated(each) and translated.tells_the_error(each, got[1]) for each in told
            ):
                left = [each for each in own if each is not last or each.entry.host != asked[1]]
                is_left = got in [(200, _STREAM_END.sub(b"", each.answer.body)) for each in left]
                yield WIRE_ONLY, "the agent's error is not its model's, to this request", LEFT if is_left else None
        if request.turn or is_cut or any(each.entry.outage and each.author == asked for each in request.tries):
            return
        was_refused = any(each.entry.raw == request.body and each.entry.refusal for each in request.tries)
        if not (was_refused or self._provider.would_refuse(request.url, request.headers, request.body)):
            yield NEVER_WORSE, f"status {request.status}, but the agent's own request is valid", None

    def _view(self, request, first):
        memory, target, turns = self._memory, first.author, turns_of(request)
        is_shifted = first.entry.model != request.asked.model
        authors = [memory.author(turn) for turn in turns]
        own = [memory.answers[id(turn)] for turn, author in zip(turns, authors, strict=True) if author == target]
        whole = memory.why_any_view(request)
        each = [whole or self._why_any_form(turn, target) for turn in turns]
        some = next(filter(None, each), None)
        unrecorded = UNRECORDED if None in authors else None

        if (refusal := first.entry.refusal) and not first.is_unknown_refusal:
            moved = next(filter(None, (memory.why_moved(answered, request) for answered in own)), None)
            yield VALID, f"[{refusal.rule}] {refusal.message}", moved or unrecorded or some
        if first.entry.raw != request.body and not is_shifted:
            if len(own) == len(turns):
                narrated = next(filter(None, (memory.why_narrated(turn, target) for turn in turns)), None)
                yield NOTHING_CHANGED, "a history with nothing foreign was changed", some or narrated
            yield from self._native(request, first, authors, each)
        for turn, author, excuse in zip(turns, authors, each, strict=True):
            if author == target and request.is_translated(first):
                yield from self._given_back(request, first, turn, excuse)
            if author and author != target:
                yield from self._foreign(request, first, turn, excuse, some)
        test, tries = memory.why_tested(request, target), request.tries_at(target)
        if test and len(tries) == 2 and first.is_unknown_refusal and tries[1].blocks:  # the guess's view follows
            for answered in own[-1:]:
                yield from self._prefix(request, tries[1], answered, whole)
        if first.blocks:
            yield from self._voice(turns, first)
            for answered in own[-1:]:
                yield from self._prefix(request, first, answered, whole or test)
                if memory.made_a_guess(answered) and not answered.by.first_change_in(first):
                    yield NOTHING_LOST, "a guess was not tested", whole or self._why_untested(request, answered)

    def _why_any_form(self, turn, author):
        return self._memory.why_any_form(turn, author)

    def _why_untested(self, request, answered):
        is_in_loop = answered.request.turn.calls and b"budget_tokens" in request.body
        return OPEN_LOOP if is_in_loop else self._memory.why_moved(answered, request)

    def _given_back(self, request, first, turn, excuse):
        if self._memory.opens_its_row(turn, request):
            answered, narrated = self._memory.answers[id(turn)], self._memory.why_narrated(turn, first.author)
            self.excused["checked", "translated turns that must go back to their author"] += 1
            is_echoed = [call.id.encode() in request.body for call in answered.request.received.calls]
            for mark in translated.missing_from(first, answered.by, is_echoed):
                yield OWN_TURNS, f"the target did not get back its own {mark}", excuse or narrated

    def _native(self, request, first, authors, excuses):
        given = json.loads(request.body)
        if _outside_history(given) != _outside_history(first.entry.body):
            yield NOTHING_CHANGED, "a field outside the history was changed", None
        sent = Counter(map(orjson.dumps, history_of(first.entry.body)))
        for turn, entries, author, excuse in zip(turns_of(request), _turns_in(given), authors, excuses, strict=True):
            if author == first.author and not all(sent[entry] for entry in entries):
                narrated = self._memory.why_narrated(turn, author)
                yield NOTHING_CHANGED, f"a native turn was changed: {entries}", excuse or narrated
            elif not author and self._memory.is_new(turn) and not all(sent[entry] for entry in entries):
                yield AUTHORSHIP, f"an author was guessed for an unrecorded turn: {entries}", excuse

    def _foreign(self, request, first, turn, excuse, lesson):
        answered = self._memory.answers[id(turn)]
        if answered.request.is_translated(answered.by):
            for mark in translated.reasoning_of(answered.by):
                if mark.encode() in first.entry.raw:
                    yield NO_CALL_AS_TEXT, f"sealed reasoning went to another model: {mark}", None
        if thought := turn.thought:
            is_spoken = request.habits.foreign_thinking == "text" and turn.author != request.asked
            for mark in (thought.signature, None if is_spoken else thought.text):
                if mark and mark.encode() in first.entry.raw:
                    yield NO_CALL_AS_TEXT, f"foreign reasoning stayed: {mark}", excuse
        keeps = request.settings["style"] in ("native", "auto") or self._memory.may_stay_real(turn, first.author)
        if turn.calls and not keeps:
            path = turn.calls[0].args["path"]
            if any(path in str(call.args) for call in first.entry.calls):
                yield AUTHORSHIP, f"the foreign call of {path} was taken for the target's", lesson

    def _voice(self, turns, first):
        spoken = {*FILLERS, *(turn.text for turn in turns), *(turn.thought.text for turn in turns if turn.thought)}
        for block in first.blocks:
            if block.role == "assistant" and block.kind == "text" and (rest := block.value) not in spoken:
                for text in sorted(spoken, key=len, reverse=True):
                    rest = rest.replace(text, "")
                if rest.strip():
                    yield NO_CALL_AS_TEXT, f"text was added to an assistant's turn: {rest!r}", None

    def _prefix(self, request, now, answered, excuse):
        then = answered.by
        if not (detail := then.first_change_in(now)):
            if now.entry.outage or now.entry.usage.cache_read >= then.entry.usage.prompt:
                return
            detail = "the cache missed"
        turn, memory = answered.request.turn, self._memory
        left_no_turn = request.is_translated(now) and turn.calls and not memory.opens_its_row(turn, request)
        if left_no_turn and translated.only_extends_last_text(then, now):
            excuse = excuse or RUN_ON
        yield VIEW_GROWS, detail, excuse or memory.why_moved(answered, request)


def _with_opening_joined(chunks, size):
    """The chunks that were held until the first content go on as one, of `size` bytes."""
    held = sum(end <= size for end in accumulate(map(len, chunks)))
    return [b"".join(chunks[:held]), *chunks[held:]] if held else chunks


def _outside_history(body):
    inner = body.get("request", body)
    return orjson.dumps([(key, None if key in _HISTORY_KEYS else value) for key, value in inner.items()])


def _turns_in(body):
    """The entries of each turn, as bytes."""
    runs = groupby(history_of(body), side_of)
    turns = ([orjson.dumps(entry) for entry in entries] for side, entries in runs if side == "assistant")
    return [entries for entries in turns if AGENTS_BRIDGE.encode() not in entries[0]]
