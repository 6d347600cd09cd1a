"""Checks the history that a model is first sent in a request. An excuse belongs to one turn, and covers no other."""

import orjson

from tests.simulation import translated
from tests.simulation.arrivals import Arrivals
from tests.simulation.findings import (
    AUTHORSHIP,
    NO_CALL_AS_TEXT,
    NOTHING_CHANGED,
    NOTHING_LOST,
    OWN_TURNS,
    VALID,
    VIEW_GROWS,
    WAY_BACK,
    Check,
    Finding,
)
from tests.simulation.flaws import is_same_but_for_flaws
from tests.simulation.guesses import is_unrepaired
from tests.simulation.lookalikes import STUB
from tests.simulation.memory import BOUND, EDIT, GUESS, REPAIR, TEST
from tests.simulation.request import AGENTS_BRIDGE, author_of
from tests.simulation.views import View

BYTES, FIELDS, OWN = (Check(NOTHING_CHANGED, subject) for subject in ("bytes", "other fields", "own turns"))
FOREIGN_CALL, UNRECORDED_TURN = Check(AUTHORSHIP, "foreign calls"), Check(AUTHORSHIP, "unrecorded turns")
REASONING, VOICE = Check(NO_CALL_AS_TEXT, "foreign reasoning"), Check(NO_CALL_AS_TEXT, "added text")
PREFIX, ACCEPTED, GIVEN_BACK = Check(VIEW_GROWS), Check(VALID), Check(OWN_TURNS)
RESTORED, TAKEN_UP = Check(NOTHING_LOST), Check(WAY_BACK, "own turns")

UNRECORDED = "a turn that was never recorded"
NO_ID = "a call with no id looks the same in style native"
UNREAD = "the provider could not read the view"
RUN_ON = "a translated turn had no sealed row, so its narration runs on from the last user text"
UNKNOWN_BINDER = "thinking that was written under a guess, by a model that is not known to bind it"
UNTRANSLATED = "the agent itself sent a translated turn, which has no reasoning, to its author"
REPLANNED = "another request was under way, so the view after the refusal may be a new plan and no guess"
OPEN_LOOP = "a tool loop that began under it needs its thinking"

FILLERS = ("(continuing)", "(not available)", AGENTS_BRIDGE)
_HISTORY_KEYS = ("messages", "input", "contents")


class Histories:
    def __init__(self, memory, is_valid):
        self._memory, self._is_valid, self._arrivals = memory, is_valid, Arrivals()

    def findings(self, view):
        memory, request, target = self._memory, view.request, view.attempt.author
        answers = [answered for turn in request.turns if (answered := memory.answers.get(id(turn)))]
        own = [answered for answered in answers if answered.by.author == target]
        excuses = {id(turn): self._excuse(view, turn, own) for turn in request.turns}
        is_back = target == author_of(request.asked) and any(
            answered.is_shifted and author_of(answered.request.asked) == target for answered in answers
        )
        for turn in request.turns:
            for finding in self._turn(view, turn, excuses[id(turn)], own):
                if memory.is_guessed(turn, target) and excuses[id(turn)] != GUESS:
                    yield finding._replace(check=RESTORED)
                if is_back and finding.check == OWN:
                    yield finding._replace(check=TAKEN_UP)
                yield finding
        yield from self._accepted(view, excuses)
        yield from self._unchanged(view, own, excuses)
        yield from self._arrived(view, excuses)
        yield from self._voice(view)
        yield from self._prefix(view, own)

    def _why_any_form(self, turn, author):
        return self._memory.why_any_form(turn, author)

    def _is_changed(self, view, turn):
        return view.may_be_changed(turn)

    def _excuse(self, view, turn, own):
        """Why the turn may reach the target in another form than its authorship gives it."""
        why = self._memory.why_any_view(view.request) or self._memory.why_no_thinking(turn, view.attempt.author)
        return why or self._why_more_than_thinking(view, turn, own)

    def _why_more_than_thinking(self, view, turn, own):
        memory, request, target = self._memory, view.request, view.attempt.author
        if why := memory.why_any_view(request) or self._why_any_form(turn, target):
            return why
        if not memory.is_guessed(turn, target):
            return None
        if memory.guess_goes_first(request, target):
            return GUESS
        return self._why_untested(view, own[-1]) if own else None

    def _why_untested(self, view, latest):
        """The target's latest turn carries the guess, so its test depends on that turn."""
        is_in_loop = latest.request.turn.calls and b"budget_tokens" in view.raw
        return OPEN_LOOP if is_in_loop else self._memory.doubt(latest.request.turn)

    def _turn(self, view, turn, excuse, own):
        memory, request, target = self._memory, view.request, view.attempt.author
        answered, is_shifted = memory.answers.get(id(turn)), view.attempt.entry.model != request.asked.model
        if not answered:
            if memory.is_new(turn) and not is_shifted:
                fault = f"an author was guessed for an unrecorded turn: {turn}"
                yield Finding(UNRECORDED_TURN, None if memory.is_intact(view, turn) else fault, excuse)
        elif answered.by.author != target:
            yield from self._foreign(view, turn, answered, excuse)
        elif not is_shifted:
            fault = f"a native turn was changed: {request.entries_of[id(turn)]}"
            excuse = excuse or memory.why_narrated(turn, target)
            yield Finding(OWN, None if memory.is_intact(view, turn) else fault, excuse)
            if excuse == BOUND:
                excuse = self._why_more_than_thinking(view, turn, own) or memory.why_narrated(turn, target)
                yield Finding(OWN, None if view.has_words_and_calls(turn) else f"{fault}, beyond its thinking", excuse)
        elif request.is_translated(view.attempt) and memory.opens_its_row(turn, request):
            lacks = view.not_given_back(answered)
            fault = f"the target did not get back its own {lacks[0]}" if lacks else None
            yield Finding(GIVEN_BACK, fault, excuse or memory.why_narrated(turn, target))

    def _foreign(self, view, turn, answered, excuse):
        if mark := view.holding(translated.sealed_reasoning(answered)):
            yield Finding(REASONING, f"sealed reasoning went to another model: {mark}")
        if marks := view.reasoning_in_question(turn, answered):
            mark = view.holding(marks)
            yield Finding(REASONING, mark and f"foreign reasoning stayed: {mark}", excuse)
        if not turn.calls:
            return
        style = view.request.settings_at[view.attempt.author]["style"]
        if style in ("native", "auto") or self._memory.may_stay_real(turn, view.attempt.author):
            is_left = view.keeps_call_as_sent(turn)
            excuse = excuse or (None if view.id_as_sent(turn) or not view.real_call(turn) else NO_ID)
        else:
            is_left = view.real_call(turn)
        fault = f"the foreign call of {turn.calls[0].args['path']} was taken for the target's" if is_left else None
        yield Finding(FOREIGN_CALL, fault, excuse)

    def _accepted(self, view, excuses):
        """A refusal is excused by the turn that it names. One that names none is, if the agent's request is invalid."""
        request, refusal = view.request, view.attempt.entry.refusal
        why = {id(turn): self._why_refused(view, turn, excuses[id(turn)]) for turn in request.turns}
        yield from (Finding(ACCEPTED, None, excuse) for excuse in set(why.values()) or [None])
        if not refusal or view.attempt.is_made_up_refusal:
            return
        if named := view.refused_turns():
            given = [why[id(turn)] for turn in named]
        else:
            is_own_fault = view.attempt.entry.model != request.asked.model or not self._is_valid(request)
            given = [excuse for excuse in why.values() if is_own_fault or excuse in (REPAIR, GUESS)]
        yield Finding(ACCEPTED, f"[{refusal.rule}] {refusal.message}", next(filter(None, given), None))

    def _why_refused(self, view, turn, excuse):
        return excuse or self._why_refusable(view, turn)

    def _why_refusable(self, view, turn):
        if not (answered := self._memory.answers.get(id(turn))):
            return UNRECORDED
        is_own, request = answered.by.author == view.attempt.author, view.request
        if is_own and answered.request.is_translated(answered.by) and not request.is_translated(view.attempt):
            return UNTRANSLATED if view.is_verbatim(turn) else None
        if is_own and self._lost_reasoning_at_agent(view, turn):
            return EDIT
        is_bound = is_own and answered.by.entry.dialect in ("anthropic", "converse")
        if is_bound and turn.thought and self._memory.is_under_guess(answered):
            return UNKNOWN_BINDER
        return self._why_moved_or_doubted(answered, view.request) if is_bound else None

    def _lost_reasoning_at_agent(self, view, turn):
        """The agent takes a shifted turn for another model's, and may strip it when it asks the real author."""
        request = view.request
        is_stripped = turn.thought and not request.habits.echo(turn, request.asked).thought
        is_direct = view.attempt.entry.model == request.asked.model
        return is_stripped and is_direct and view.is_verbatim(turn) and not self._is_valid(request)

    def _why_moved_or_doubted(self, answered, request):
        doubts = map(self._memory.doubt, (*answered.request.turns, answered.request.turn))
        return self._memory.why_moved(answered, request) or next(filter(None, doubts), None)

    def _unchanged(self, view, own, excuses):
        request, attempt = view.request, view.attempt
        if attempt.entry.model != request.asked.model:
            return
        is_same = view.raw == request.body
        has_fields = is_same or _outside_history(request.given) == _outside_history(attempt.entry.body)
        yield Finding(FIELDS, None if has_fields else "a field outside the history was changed")
        if len(own) == len(request.turns):
            why = (excuses[id(turn)] or self._memory.why_narrated(turn, attempt.author) for turn in request.turns)
            excused = zip(request.turns, why, strict=True)
            changed = [(turn, excuse) for turn, excuse in excused if excuse and self._is_changed(view, turn)]
            repairs_flaws = self._memory.repairs_flaws(request, attempt.author)
            if repairs_flaws:  # "unless a repair applies"
                is_same = is_same or is_same_but_for_flaws(request.given, attempt.entry.body, request.body)
            fault = None if is_same else "a history with nothing foreign was changed"
            yield Finding(BYTES, fault, changed[0][1] if changed else None)
            if changed and (rest := request.entries_apart_from([turn for turn, _ in changed])):
                lost = next((entry for entry in rest if not view.has_entry(entry, but_for_flaws=repairs_flaws)), None)
                yield Finding(BYTES, lost and f"an entry apart from each excused turn was changed: {lost}")

    def _arrived(self, view, excuses):
        memory, target = self._memory, view.attempt.author

        def ends_stretch(turn):
            is_unsure = self._why_any_form(turn, target) or memory.why_no_thinking(turn, target)
            is_sure = not (is_unsure or memory.is_guessed(turn, target))
            is_narrated = memory.why_narrated(turn, target) or view.request.is_translated(view.attempt)
            return memory.author(turn) == target and is_sure and not is_narrated

        for other in memory.under_way:
            if other.tries_at(target):
                self._arrivals.note(other, target, ends_stretch)
        due = self._arrivals.note(view.request, target, ends_stretch)
        for turn in view.request.turns:
            if memory.author(turn) not in (None, target):
                # No repair and no mode but `drop` takes a result away, so only a doubt of the turn excuses a loss.
                yield from self._arrivals.findings(view, turn, due, memory.doubt(turn))

    def _voice(self, view):
        turns = view.request.turns
        spoken = {*FILLERS, *(turn.text for turn in turns), *(turn.thought.text for turn in turns if turn.thought)}
        blocks = [block for each in view.request.tries_at(view.attempt.author) for block in each.blocks]
        for block in blocks:
            if block.role == "assistant" and block.kind == "text" and (rest := block.value) not in spoken:
                for text in sorted(spoken, key=len, reverse=True):
                    rest = rest.replace(text, "")
                if rest.strip():
                    yield Finding(VOICE, f"text was added to an assistant's turn: {rest!r}")
        if turns:
            yield Finding(VOICE, None, None if blocks else UNREAD)

    def _prefix(self, view, own):
        """What the target's latest turn answered is compared, or if that has an excuse, what an earlier one did."""
        memory, request, first = self._memory, view.request, view.attempt
        if not own:
            return
        off, test = memory.why_any_view(request), memory.why_tested(request, first.author)
        tries = request.tries_at(first.author)
        if first.is_unknown_refusal and len(tries) == 2 and not tries[1].entry.refusal:
            # The second attempt has the view of the guess, or after a passing error the same bytes.
            now, test = tries[1], None
        else:
            now = first
        for answered in reversed(own):
            is_past_guess = answered is not own[-1] and memory.is_under_guess(answered)
            excuse = off or test or (TEST if is_past_guess else None) or memory.why_moved(answered, request)
            finding = self._compared(request, now, answered, excuse or self._why_mistaken(View(request, now), answered))
            yield finding
            if not finding.excuse or not now.blocks:
                break
        # Replies that the agent threw away count towards the next test too, so the first may be over.
        if first.blocks and memory.made_a_guess(own[-1]) and memory.why_tested(request, first.author):
            yield from self._tested(view, own[-1])

    def _tested(self, view, latest):
        """The request after a guess goes as it would have with no refusal."""
        request, first = view.request, view.attempt
        excuse = self._memory.why_any_view(request) or self._why_untested(view, latest)
        excuse = excuse or self._why_moved_or_doubted(latest, request)
        if latest.refused and request.departed == latest.request.departed + 1 and not latest.request.overlaps:
            change = latest.refused.first_rewrite_in(first)
            yield Finding(RESTORED, change and f"the view from before a guess did not come back: {change}", excuse)
            yield Finding(PREFIX, change, excuse)
        else:  # a known error, or another branch's answer, may have changed the refused view for good
            fault = None if is_unrepaired(first, latest) else "a guess was not tested"
            yield Finding(RESTORED, fault, excuse or (REPLANNED if latest.request.overlaps else None))

    def _why_mistaken(self, now, answered):
        """A look-alike excuses a moved prefix only where mistaking that very turn would show."""
        memory, earlier = self._memory, answered.request
        then = View(earlier, answered.by)
        for turn in earlier.turns:
            if why := memory.doubt(turn):
                forms = {then.is_verbatim(turn), now.is_verbatim(turn)}
                if len(forms) > 1 or (turn.calls and forms != {True}):
                    return why
        if why := memory.doubt(earlier.turn):  # how the turns before it were sent is found through it
            is_moved_stub = why == STUB and now.tells_as_user(earlier.turn)
            if not now.is_verbatim(earlier.turn) and (earlier.turn.calls or is_moved_stub):
                return why
            if any(memory.author(turn) != answered.by.author for turn in earlier.turns):
                return why
        return None

    def _compared(self, request, now, answered, excuse):
        then = answered.by
        if not now.blocks:
            return Finding(PREFIX, None, excuse or UNREAD)
        if not (fault := then.first_change_in(now)):
            is_cached = now.has_failed or now.entry.usage.cache_read >= then.entry.usage.prompt
            return Finding(PREFIX, None if is_cached else "the cache missed", excuse)
        turn = answered.request.turn
        left_no_turn = request.is_translated(now) and turn.calls and not self._memory.opens_its_row(turn, request)
        runs_on = left_no_turn and translated.only_extends_last_text(then, now)
        return Finding(PREFIX, fault, excuse or (RUN_ON if runs_on else None))


def _outside_history(body):
    inner = body.get("request", body)
    return orjson.dumps([(key, None if key in _HISTORY_KEYS else value) for key, value in inner.items()])
