"""Which replies were written under a guess, and so when its test is due, by docs/reference/repairs.md."""

from typing import NamedTuple

from tests.simulation.flaws import ends_on_flaw_repair

COLD_AFTER_S = 300


class Guess(NamedTuple):
    requests: int  # that were answered under it
    next_test: int  # once `requests` has reached this, the unrepaired view must go first
    time: float  # of the latest request, which tells whether the cache is cold
    is_first: bool = False  # none held before it, and this very reply made it


class Guesses:
    def __init__(self):
        self._by_reply = {}  # by the id() of a turn
        self._by_place = {}  # by author and last turn: the latest reply to it, which the agent may have thrown away
        self._held = {}  # by request and author: the guess that held when the oracle first looked
        self._met = {}  # by request and author: a guess that another request made between two of its attempts

    def under(self, turn):
        return self._by_reply.get(id(turn))

    def holds(self, request, author, latest):
        return bool(self._held_by(request, author, latest))

    def is_due(self, request, author, latest):
        """`latest` is the author's latest answer in the history."""
        guess = self._held_by(request, author, latest)
        return bool(guess) and (guess.requests >= guess.next_test or request.time - guess.time > COLD_AFTER_S)

    def note(self, request, latest, under_way):
        answer = request.tries[-1]
        if not _reached_agent(answer, request):  # a guess is stored only as its reply goes on
            return
        author, tries = answer.author, request.tries_at(answer.author)
        guess, refused = self._held_by(request, author, latest), [each for each in tries if each.entry.refusal]
        is_due = self.is_due(request, author, latest)
        met = self._met.get((request, author))
        if met and len({each.entry.raw for each in refused}) == 1:  # its refused view was a test of that guess
            guess = _after_failed_test(met, request)
        elif not guess and ends_on_flaw_repair(tries, latest):  # that repair is stored for good
            guess = None
        elif is_due and len(refused) == 1 and not _is_mended(refused[0], answer, latest):  # the test has failed
            guess = _after_failed_test(guess, request)
        elif any(each.is_unknown_refusal for each in refused) and answer.entry.raw != tries[0].entry.raw:
            guess = Guess(1, 1, request.last_try_time, is_first=not guess and tries[0].is_unknown_refusal)
        elif _was_changed_after_crash(tries):
            guess = Guess(1, 1, request.last_try_time)
        elif request.settings["mode"] == "off":  # its reply answers no guess
            guess = None
        elif is_due and latest and is_unrepaired(answer, latest) and request.continues(latest.request):
            guess = None  # the test has passed
        elif guess:  # a test that had to wait stays due
            guess = guess._replace(requests=guess.requests + 1, time=request.last_try_time, is_first=False)
        self._by_place[_place(request, author)] = guess
        for other in under_way:  # each attempt is planned afresh
            if other.tries and other.tries[-1].entry.refusal and _place(other, author) == _place(request, author):
                self._met[other, author] = guess
        if request.turn:
            self._by_reply[id(request.turn)] = guess

    def _held_by(self, request, author, latest):
        carried = latest and self.under(latest.request.turn)
        return self._held.setdefault((request, author), self._by_place.get(_place(request, author)) or carried)


def _after_failed_test(guess, request):
    return Guess(guess.requests + 1, 1 << guess.requests.bit_length(), request.last_try_time)


def _is_mended(refused, answer, latest):
    """Whether a known error's repair got the unrepaired view answered, as when it unbinds the guess's thinking."""
    return not refused.is_unknown_refusal and latest and is_unrepaired(answer, latest)


def _was_changed_after_crash(tries):
    """A server error on a later attempt names no cause either, so the view that follows it is a guess."""
    return any(each.entry.outage == "server" and each.entry.raw != tries[-1].entry.raw for each in tries[1:-1])


def _reached_agent(answer, request):
    """An empty reply is a reply too, where no fallback took its place."""
    if answer.entry.outage == "empty" and b"".join(request.chunks) == answer.answer.body:
        return True
    return bool(request.status) and (bool(request.turn) or not answer.has_failed)


def _place(request, author):
    return author, id((request.turns or request.history)[-1])


def is_unrepaired(answer, latest):
    """Whether the attempt has left the view of the guess that `latest` answered, or is back at the refused view."""
    return latest.by.first_rewrite_in(answer) or (latest.refused and not latest.refused.first_rewrite_in(answer))
