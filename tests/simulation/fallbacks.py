"""When a request must fall back, and when its conversation must return, by docs/reference/fallback.md."""

from itertools import takewhile

from tests.simulated import Prompt, Turn
from tests.simulation.findings import FALLS_BACK, WAY_BACK, Check, Finding
from tests.simulation.request import author_of
from tests.simulation.script import SUMMARY_REQUEST

FALLBACK, RETURN = Check(FALLS_BACK), Check(WAY_BACK, "after a cooldown")
CUT = "the request was cut off"
_COOLDOWN_S = {"quota": 86400, "plan": 86400}  # the longest that a stated wait can make it
_USUAL_COOLDOWN_S, _QUOTA_COOLDOWN_S = 300, 3600  # with no stated wait


class Conversations:
    """A set of conversations. Forks count as one, and so do histories that open alike with no session id."""

    def __init__(self):
        self._keys, self._kept_alive = set(), []

    def add(self, request, *more_keys):
        self._keys |= {*_keys_of(request), *more_keys}
        self._kept_alive.append(request)

    def follow(self, request):
        """Whether the request is in one of them. If so, all that it holds is too."""
        if is_in := bool(self._keys) and not self._keys.isdisjoint(_keys_of(request)):
            self.add(request)
        return is_in


def _keys_of(request):
    session = request.headers.get(request.habits.session_header)
    opening = takewhile(lambda entry: isinstance(entry, Prompt), request.history)
    names = [session] if session else [prompt.text for prompt in opening]
    return {*names, *map(id, filter(None, (*request.history, request.turn)))}


class Fallbacks:
    def __init__(self, shift, *, has_rule):
        self._shift, self._has_rule = shift, has_rule
        self._barred = Conversations()  # refused on policy, so they may go to no other host
        self._too_long = Conversations()  # they overflowed a window, so no return is due
        self._cools_until, self._prompts = 0, {}

    def findings(self, request, under_way, latest, now):
        """`latest` is the answer that the history's last turn was, if it is recorded."""
        if not self._shift:
            return
        for each in (*under_way, request):
            self._note_failures(each, now)
        is_barred, is_too_long = self._barred.follow(request), self._too_long.follow(request)
        is_new_prompt = id(request.history[-1]) not in self._prompts and _opens_a_prompt(request)
        self._prompts.update((id(entry), entry) for entry in request.history)
        if request.asked != self._shift.source:
            return
        asked = author_of(request.asked)
        own = request.tries_at(asked)
        if own and _calls_for_fallback(request, own[-1]) and not (is_barred and self._shift.url):
            fault = f"{own[-1].entry.outage} at {asked}, and no other model was tried"
            yield Finding(FALLBACK, fault if len(own) == len(request.tries) else None, CUT if request.was_cut else None)
        has_cooled = request.time > self._cools_until and not (is_barred or is_too_long or self._has_rule)
        if has_cooled and is_new_prompt and latest and latest.is_shifted:
            fault = "a new prompt stayed with the fallback after the cooldown"
            yield Finding(RETURN, fault if request.tries[0].author != asked else None)

    def _note_failures(self, request, now):
        for each in request.tries:
            kind = each.entry.outage
            if kind == "policy":
                # With no session id, a new history that opens with the refused prompt may be its retry.
                prompts = [entry.text for entry in request.history if isinstance(entry, Prompt)]
                self._barred.add(request, prompts[-1])
            if kind == "context":
                self._too_long.add(request)
            if (each.has_failed or each.answer.cut) and each.author == author_of(self._shift.source):
                self._cools_until = max(self._cools_until, now + _cooldown_s(each))


def _cooldown_s(attempt):
    """Google words a rate limit as a spent quota. Only its details tell them apart, and Interactions gives none."""
    kind, body = attempt.entry.outage, attempt.answer.body
    if kind == "rate" and b"exceeded your current quota" in body and b"PerMinute" not in body:
        return _QUOTA_COOLDOWN_S
    return _COOLDOWN_S.get(kind, _USUAL_COOLDOWN_S)


def _calls_for_fallback(request, attempt):
    kind = attempt.entry.outage
    if kind == "empty" and "claude" in request.asked.model:  # Claude may have nothing to say after a tool result
        return not (request.turns and request.turns[-1].calls)
    return kind not in (None, "policy")


def _opens_a_prompt(request):
    *_, before, last = None, *request.history
    return isinstance(last, Prompt) and last.text != SUMMARY_REQUEST and isinstance(before, Turn) and not before.calls
