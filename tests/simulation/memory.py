"""What the oracle remembers: who wrote each turn, what it answered, and what has since been allowed to move that.

Turns are told apart by their id(), so every one that was met is kept alive.
"""

from collections import defaultdict
from itertools import dropwhile
from typing import NamedTuple

from tests.simulation import translated
from tests.simulation.fallbacks import Conversations
from tests.simulation.flaws import ends_on_flaw_repair
from tests.simulation.guesses import Guesses
from tests.simulation.lookalikes import Lookalikes
from tests.simulation.request import Request, Try
from tests.simulation.views import View

REPAIR, OFF, LOST = "a repair", "mode off", "the process died with a backlog"
GUESS = "a guess that holds"
TEST, BOUND = "the test of a guess", "Claude's thinking that was written under a guess"
EDIT = "the agent's own edit"
UNSEALED = "a turn that reached its author in translation, with no sealed row to open"


class Answered(NamedTuple):
    request: Request
    by: Try

    @property
    def is_shifted(self):
        return self.by.entry.model != self.request.asked.model

    @property
    def refused(self):
        """The planned view, if only refusals in unknown words kept it from being answered."""
        *refused, _ = self.request.tries_at(self.by.author)
        return refused[0] if refused and all(each.is_unknown_refusal for each in refused) else None


class _Move(NamedTuple):
    """Something that was allowed to change a view that had been answered. It is not a story's move."""

    time: int
    why: str
    turns: set
    cause: Request


class Memory:
    def __init__(self):
        self.answers = {}  # by turn
        self._clock, self._met, self._lookalikes = 0, {}, Lookalikes()
        self._unsettled = {}  # why, by author and turn: the turn may reach that author in any form
        self._guessed = set()  # (author, turn): a guess changed the turn, which holds only as long as the guess
        self._restyled = set()  # (author, turn): a repair gave it style native, which later turns may get too
        self._may_stay_real = set()  # (author, turn): sent under a style or mode that keeps calls
        self._sent_unsealed = set()  # (author, turn): sent with no sealed row, so it stays narrated
        self._with_flaw_repair = defaultdict(Conversations)  # by author: those with a stored repair of flaws
        self._moves = defaultdict(list)  # by author
        self.under_way, self._guesses = [], Guesses()
        self._is_behind, self._waiting = False, []  # whether the disk has failed, and the requests not stored since

    def depart(self, request, *, disk_works):
        self._clock += 1
        request.departed = self._clock
        self._lookalikes.note_history(request, self.answers)
        self.under_way.append(request)
        for each in self.under_way:
            each.overlaps |= len(self.under_way) > 1
        if disk_works:
            self._is_behind, self._waiting = False, []

    def note_others_under_way(self, landing):
        """A view or a repair is stored as its reply begins, which may be before another request ends."""
        self.under_way.remove(landing)
        for request in self.under_way:
            for author in {each.author for each in request.tries}:
                self._note_repair(request, author)
                self._note_forms(request, author)
            if request.tries:
                self._lookalikes.note_reply(request)
            if any(not each.has_failed for each in request.tries):
                self._met.update((id(entry), entry) for entry in request.history)
        self._lookalikes.note_history(landing, self.answers)

    def land(self, request):
        if self._is_behind:
            self._waiting.append(request)
        for author in {each.author for each in request.tries}:
            self._note_repair(request, author)
            self._note_forms(request, author)
        self._met.update((id(entry), entry) for entry in (*request.history, request.turn))
        self._lookalikes.note_reply(request)
        self._guesses.note(request, self._latest(request, request.tries[-1].author), self.under_way)
        if request.turn:
            self.answers[id(request.turn)] = Answered(request, request.tries[-1])

    def disk_fails(self):
        self._is_behind = True

    def stopped(self, *, loses_backlog):
        for request in self._waiting if loses_backlog else ():
            self.answers.pop(id(request.turn), None)
            for author in {each.author for each in request.tries}:
                self._note_move(author, request, LOST)
                for key in self._guessed & {(author, id(turn)) for turn in request.turns}:
                    self._unsettled[key] = LOST  # the end of that guess may have been lost
        self._waiting = []

    def author(self, turn):
        answered = self.answers.get(id(turn))
        return answered.by.author if answered else None

    def is_new(self, turn):
        return id(turn) not in self._met

    def may_stay_real(self, turn, author):
        return (author, id(turn)) in self._may_stay_real

    def repairs_flaws(self, request, author):
        return self._with_flaw_repair[author].follow(request)

    def is_intact(self, view, turn):
        """Whether the turn is as the agent sent it. A stored repair of flaws also reaches later turns."""
        if view.is_verbatim(turn):
            return True
        return self.repairs_flaws(view.request, view.attempt.author) and view.is_verbatim_but_for_flaws(turn)

    def why_narrated(self, turn, author):
        return UNSEALED if (author, id(turn)) in self._sent_unsealed else None

    def opens_its_row(self, turn, request):
        """A translated turn is sealed under the id of its first call."""
        answered = self.answers.get(id(turn))
        is_sealed = answered and answered.request.is_translated(answered.by) and turn.calls
        return bool(is_sealed) and answered.request.received.calls[0].id.encode() in request.body

    def why_tested(self, request, author):
        return TEST if self._guesses.is_due(request, author, self._latest(request, author)) else None

    def why_any_view(self, request):
        return OFF if request.settings["mode"] == "off" else None

    def is_guessed(self, turn, author):
        return (author, id(turn)) in self._guessed

    def is_under_guess(self, answered):
        return bool(self._guesses.under(answered.request.turn))

    def guess_goes_first(self, request, author):
        """Whether a guess holds and its test is not due. One that another request is making may hold already."""
        latest = self._latest(request, author)
        if any(each.is_unknown_refusal for other in self.under_way for each in other.tries_at(author)):
            return True
        return self._guesses.holds(request, author, latest) and not self._guesses.is_due(request, author, latest)

    def doubt(self, turn):
        return self._lookalikes.doubts.get(id(turn))

    def made_a_guess(self, answered):
        guess = self._guesses.under(answered.request.turn)
        return bool(guess and guess.is_first)

    def why_no_thinking(self, turn, author):
        is_claudes = self._guesses.under(turn) and self.author(turn) == author and "claude" in author[-1]
        return BOUND if is_claudes and (turn.thought or translated.sealed_reasoning(self.answers[id(turn)])) else None

    def why_any_form(self, turn, author):
        return self._unsettled.get((author, id(turn))) or self.doubt(turn)

    def why_moved(self, answered, request):
        """Why what a turn answered need not reach its author the same in this request."""
        earlier = answered.request
        shared = {id(turn) for turn in (*earlier.turns, earlier.turn)}
        for move in self._moves[answered.by.author]:
            if move.time >= earlier.departed and move.cause is not earlier and not shared.isdisjoint(move.turns):
                return move.why
        return None if request.continues(earlier) else EDIT

    def _latest(self, request, author):
        own = (turn for turn in reversed(request.turns) if self.author(turn) == author)
        return next((self.answers[id(turn)] for turn in own), None)

    def _note_repair(self, request, author):
        tries = request.tries_at(author)
        is_failed_test = self.why_tested(request, author) and len(tries) == 2 and tries[0].is_unknown_refusal
        is_repaired = len({each.entry.raw for each in tries}) > 1 and not is_failed_test
        why = self.why_any_view(request) or (is_repaired and REPAIR)
        if tries[-1].entry.status != 200 or not (why or is_failed_test):
            return
        if why:
            self._note_move(author, request, why)
        if ends_on_flaw_repair(tries, self._latest(request, author)):
            self._with_flaw_repair[author].add(request)
        if is_repaired:
            self._restyled.update((author, id(turn)) for turn in self._kept_as_calls(View(request, tries[-1])))
        changed = lasting = self._changed_in(View(request, tries[-1]))
        if why != OFF and (unknown := self._guess_began(request, tries)):
            lasting = set() if unknown is tries[0] else self._changed_in(View(request, unknown))
        self._guessed |= changed - lasting
        self._unsettled.update(dict.fromkeys(lasting, why))

    def _guess_began(self, request, tries):
        """The attempt whose unknown refusal led to a guess. None if a known error may have made that guess last."""
        first = next((place for place, each in enumerate(tries) if each.is_unknown_refusal), None)
        if first is None:
            return None
        author = tries[0].author
        if first and self._guesses.holds(request, author, self._latest(request, author)):
            return None
        return tries[first]

    def _changed_in(self, view):
        """The turns, with the target, that are not in the form that their authorship gives them."""
        request, target = view.request, view.attempt.author

        def is_changed(turn):
            answered = self.answers.get(id(turn))
            if answered and answered.by.author != target:
                has_reasoning = view.holding(view.reasoning_in_question(turn, answered))
                # Translation gives a call another id, so under mode off any real call is one that was left alone.
                is_left = view.real_call if self.why_any_view(request) else view.keeps_call_as_sent
                return has_reasoning or view.is_verbatim(turn) or (turn.calls and is_left(turn))
            if request.is_translated(view.attempt):
                return not (answered and self.opens_its_row(turn, request)) or view.not_given_back(answered)
            is_unsent = turn.thought and not request.habits.echo(turn, request.asked).thought  # so no loss would show
            return is_unsent or not self.is_intact(view, turn)

        return {(target, id(turn)) for turn in request.turns if is_changed(turn)}

    def _kept_as_calls(self, view):
        """The turns of others whose calls the target got as calls."""
        others = (turn for turn in view.request.turns if self.author(turn) != view.attempt.author)
        return [turn for turn in others if turn.calls and view.real_call(turn)]

    def _note_forms(self, request, author):
        turns = request.turns
        if request.settings_at[author]["style"] not in ("native", "auto") and not self.why_any_view(request):
            turns = dropwhile(lambda turn: (author, id(turn)) not in self._restyled, turns)
        self._may_stay_real.update((author, id(turn)) for turn in turns)
        if author[0] != request.asked.dialect:
            closed = (turn for turn in request.turns if turn.calls and not self.opens_its_row(turn, request))
            self._sent_unsealed.update((author, id(turn)) for turn in closed)

    def _note_move(self, author, request, why):
        self._moves[author].append(_Move(self._clock, why, set(map(id, request.turns)), request))
