"""Stories in which models write broken turns and every provider refuses them, under the usual oracle and one more rule.

The agent's request is then not valid, so a first attempt may be refused: once for each broken turn and model. After
that the conversation must go on, and only the broken turn may differ from what the agent sent.
"""

from tests.double import Say
from tests.double.rules.broken_turns import refuse_broken_turns
from tests.simulated.breakage import BREAKS, SHOWS_ICON, CarelessAgent
from tests.simulation import oracle, script
from tests.simulation.findings import GOES_ON, Check, Finding
from tests.simulation.histories import Histories
from tests.simulation.memory import EDIT, REPAIR
from tests.simulation.moves import Player
from tests.simulation.world import SPARE_KEY

NEW_BREAK = "a broken turn that this model had not yet been sent"
BROKEN = "a broken turn, of a kind that this model has refused"


class BreakingPlayer(Player):
    def __init__(self, story, machine, tell=None):
        super().__init__(story, machine, tell)
        self.oracle = _Oracle(self.provider, machine, story, SPARE_KEY)

    def break_turn(self):
        kind = self.rng.choice(list(BREAKS))

        def two_calls(seen):
            calls = [("read", {"path": f"src/{seen.token()}.py", "limit": 5000}) for _ in range(2)]
            return Say("", f"Weighing {seen.token()}.", calls)

        def edit(turn):
            self.counts["broken turn", kind] += 1
            self.oracle.broken.append(broken := BREAKS[kind](turn))
            return broken

        self._land(self.seat)
        self._says = two_calls
        self._land(self._depart(self.seat), edit=edit)
        self._says = None
        self.step()

    def _depart(self, seat):
        if not self.provider.extra_rules:
            refuse_broken_turns(self.provider)
        return super()._depart(seat)

    def _new_seat(self, target):
        seat = super()._new_seat(target)
        agent = seat.agent
        seat.agent = CarelessAgent(
            None, agent.habits, run_tool=agent.run_tool, tools=script.TOOLS, session_id=agent.session_id
        )
        return seat


class _Oracle(oracle.Oracle):
    def __init__(self, *args):
        super().__init__(*args)
        self._histories = _Histories(self._memory, self._is_valid)
        self.broken = self._histories.broken

    def _findings(self, request):
        yield from super()._findings(request)
        if broken := self._histories.broken_in(request):
            fault = f"status {request.status}: {[each.entry.refusal for each in request.tries]}"
            yield Finding(Check(GOES_ON), None if request.turn else fault)
        last = request.tries[-1]
        self._histories.sent.update((last.author, id(turn)) for turn in broken if not _lacks_its_image(last, turn))

    def _view(self, view):
        yield from super()._view(view)
        if view.attempt.entry.refusal and self._histories.broken_in(view.request):
            self._histories.refusers.add(view.attempt.author)


class _Histories(Histories):
    def __init__(self, *args):
        super().__init__(*args)
        self.broken, self.refusers = [], set()  # the turns, and the authors that have refused one
        self.sent = set()  # each author and broken turn that have met

    def broken_in(self, request):
        return [turn for turn in request.turns if any(turn is each for each in self.broken)]

    def _why_any_form(self, turn, author):
        is_repaired = author in self.refusers and any(turn is each for each in self.broken)
        return super()._why_any_form(turn, author) or (BROKEN if is_repaired else None)

    def _why_refused(self, view, turn, excuse):
        """A stored repair leaves nothing to refuse, so here it is no excuse. The agent's own edit still is one."""
        if any(turn is each for each in self.broken) and (view.attempt.author, id(turn)) not in self.sent:
            return NEW_BREAK
        why = super()._why_refused(view, turn, None if excuse in (BROKEN, REPAIR) else excuse)
        if why == REPAIR:
            return None if view.request.continues(self._memory.answers[id(turn)].request) else EDIT
        return why

    def _is_changed(self, view, turn):
        """The repair of a broken turn may change only its results."""
        is_broken = any(turn is each for each in self.broken)
        return super()._is_changed(view, turn) or (is_broken and view.raw != view.request.body)


def _lacks_its_image(attempt, turn):
    """Mode `drop` leaves a foreign result out, so its image may first arrive with the request for a summary."""
    has_image = any(call.result and call.result.text == SHOWS_ICON for call in turn.calls)
    return has_image and SHOWS_ICON.encode() not in attempt.entry.raw
