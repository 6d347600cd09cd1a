"""The turns that the wire holds too little to know, as docs/reference/pruning.md lists them."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.simulated import Turn

ADRIFT = "compaction left too little to know a turn by"
TWINS = "identical answers at one place"
STUB = "a reply that the agent cut, and left without its opening"
REPEAT = "an unrecorded turn that repeats one of its session"
SIBLING = "an unrecorded turn in the place of a reply that called the same tools"
REWORDED = "the turn before it is unrecorded prose that the agent rewrites for each model"
_OPENING = 24


class _Reply(NamedTuple):
    turn: Turn | None  # None if no agent kept it
    session: str | None
    text: str
    tools: set


class Lookalikes:
    def __init__(self):
        self.doubts = {}  # why, by the id() of a turn. Later turns build on a mistake, so a doubt stays.
        self._replies = defaultdict(dict)  # by what came before and what it said, then by its request
        self._replies_at = defaultdict(dict)  # by what came before, then by its request
        self._said = defaultdict(dict)  # by session and what a reply in it said, then by its request
        self._texts = {}  # by the id() of a turn: its text, as the model wrote it
        self._starts = {}  # by the id() of a turn: the first entry of the history that it answered
        self._asked = {}  # by the id() of a turn: the model that the agent asked for it

    def note_reply(self, request):
        if request.turn:
            self._starts[id(request.turn)] = request.history[0]
            self._asked[id(request.turn)] = request.asked
        if say := request.tries[-1].say:
            said = _content(say.text, [args for _, args in say.calls])
            self._said[_session(request), said][request.departed] = request.turn
            self._texts[id(request.turn)] = say.text
            place, reply = _place(request.history), _Reply(request.turn, _session(request), say.text, _tools(say))
            self._replies_at[_cue(place)][request.departed] = self._replies[place, said][request.departed] = reply

    def note_history(self, request, recorded):
        turns = request.turns
        for place, turn in enumerate(turns):
            start = self._starts.get(id(turn), request.history[0])
            if start is not request.history[0] and not _is_marked(turn, request):
                run = [other for other in turns[max(0, place - 1) : place + 2] if self._starts.get(id(other)) is start]
                run = [other for other in run if id(other) in recorded and self._says_what_it_said(other, request)]
                is_unique = any(other.calls or "tok" in other.text for other in run)
                if len(run) < 2 or not is_unique or (not place and self._is_repeated(turn, request)):
                    self.doubts[id(turn)] = ADRIFT
        for before, turn in pairwise([None, *turns]):
            if id(turn) not in recorded and not _is_signed(turn, request):
                if self._siblings(turn, request):
                    self.doubts[id(turn)] = SIBLING
                if self._is_repeated(turn, request):
                    self.doubts[id(turn)] = REPEAT
            if _is_marked(turn, request):
                continue
            if before and id(before) not in recorded and self._is_reworded(before, turn, request):
                self.doubts[id(turn)] = REWORDED
            if why := self.doubts.get(id(before)):  # it is looked for among the replies to that one
                self.doubts.setdefault(id(turn), why)
            opens_as_it_did = request.habits.echo(turn, request.asked).text == turn.text
            is_cut = self._texts.get(id(turn), turn.text) != turn.text
            if is_cut and not (opens_as_it_did and len(turn.text.replace(" ", "")) >= _OPENING):
                self.doubts[id(turn)] = STUB
        for turn in turns:  # what is pinned for one that was taken for its sibling holds for that sibling too
            if id(turn) in self.doubts and not _is_signed(turn, request):
                for sibling in filter(None, self._siblings(turn, request)):
                    self.doubts.setdefault(id(sibling), SIBLING)
        self._note_twins(turns, request, recorded)

    def _note_twins(self, turns, request, recorded):
        is_misled = False  # by an unrecorded look-alike, which may be taken for a reply to the twin
        for turn in reversed(turns):  # a later turn that is known settles a tie
            if id(turn) in recorded and _is_marked(turn, request):
                break
            if twins := self._twins(turn, request, is_misled):
                # What is pinned for one that was taken for another holds for that other too.
                self.doubts.update({id(twin): TWINS for twin in (turn, *twins) if twin})
            elif id(turn) not in recorded and id(turn) in self.doubts:
                is_misled = True
            elif id(turn) in recorded:
                break

    def _says_what_it_said(self, turn, request):
        return turn.calls or request.habits.echo(turn, request.asked).text == self._texts[id(turn)]

    def _is_repeated(self, turn, request):
        session = _session(request)
        return session and any(other is not turn for other in self._said[session, _content_of(turn)].values())

    def _is_reworded(self, before, turn, request):
        then, echo = self._asked.get(id(turn), request.asked), request.habits.echo
        return not before.calls and echo(before, then).text != echo(before, request.asked).text

    def _twins(self, turn, request, is_misled):
        place, session, content = _place_of(turn, request), _session(request), _content_of(turn)
        replies = self._replies[place, content].values()
        others = [reply for reply in replies if reply.turn is not turn]
        is_told_by_session = session and any(reply.turn is turn and reply.session == session for reply in replies)
        if is_misled or len(place) > 2:  # some dialects join two prompts, and the twin's may then fit better
            is_told_by_session = False
            alike = (each for (at, said), each in self._replies.items() if (at[:1], said) == (place[:1], content))
            others = [reply for each in alike for reply in each.values() if reply.turn is not turn]
        return [reply.turn for reply in others if reply.session == session or not is_told_by_session]

    def _siblings(self, turn, request):
        if not turn.calls:
            return []
        tools, replies = {call.name for call in turn.calls}, self._replies_at[_cue(_place_of(turn, request))].values()
        return [reply.turn for reply in replies if tools <= reply.tools or (reply.text and reply.text == turn.text)]


def _tools(say):
    return {name for name, _ in say.calls}


def _session(request):
    return request.headers.get(request.habits.session_header)


def _content(text, arguments):
    return tuple(args["path"] for args in arguments if isinstance(args, dict)) or text


def _content_of(turn):
    return _content(turn.text, [call.args for call in turn.calls])


def _place(history):
    """The last turn and what follows it. Compaction may have changed what came before."""
    start = max((place for place, entry in enumerate(history) if isinstance(entry, Turn)), default=-1)
    return tuple(_content_of(entry) if isinstance(entry, Turn) else entry.text for entry in history[start:])


def _cue(place):
    """After results, a prompt makes no other place: agents add text of their own there."""
    return place[:1] if place and isinstance(place[0], tuple) else place


def _place_of(turn, request):
    return _place(request.history[: next(i for i, entry in enumerate(request.history) if entry is turn)])


def _is_signed(turn, request):
    signature = turn.thought and turn.thought.signature
    return bool(signature) and signature.encode() in request.body


def _is_marked(turn, request):
    """Whether it goes out with a signature, or with a long id that its provider gave it."""
    ids = (call.id[-16:] for call in turn.calls if call.id and not call.id.startswith("functions."))
    marks = [turn.thought and turn.thought.signature, turn.item_id, *ids]
    return any(mark and len(mark) >= 16 and mark.encode() in request.body for mark in marks)
