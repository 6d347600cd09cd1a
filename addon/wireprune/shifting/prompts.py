"""What changes a thread's shifts before its request is routed: the user, the rules, and the passing of a cause.

- The user's choice of a model ends every shift, and pauses the rules.
- Rules run between prompts, and a fallback ends only there.
- `wireprune shift to` acts at the next request, even inside a tool loop, and no rule runs while its shift holds.
"""

from wireprune.model.shifts import MAIN, SIDE, Shift
from wireprune.model.windows import WindowFit
from wireprune.settings.shift import Rule
from wireprune.shifting import phrases
from wireprune.shifting.choices import Choices
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.journal import Journal
from wireprune.shifting.outages import COOLDOWN_S
from wireprune.shifting.rules import Undecided
from wireprune.shifting.setup import ShiftSetup

_SHRUNK = 0.8  # a `context` fallback ends once the request is below this share of the size that overflowed


class ShiftUpdater:
    def __init__(self, setup: ShiftSetup, journal: Journal, choices: Choices, context: RequestContext) -> None:
        self._setup, self._settings = setup, setup.settings
        self._journal, self._choices, self._context = journal, choices, context

    def start_prompt(self) -> None:
        """Does nothing unless the request is the first of a prompt."""
        context, journal = self._context, self._journal
        if context.thread == SIDE:
            journal.end(self._is_over, "returned")
        if not context.opens_prompt(thread := journal.state.thread):
            return
        self._follow_model_choice()
        thread = journal.state.thread._replace(asked=context.asked, prompt=context.prompt, prompts=thread.prompts + 1)
        journal.change(thread=thread)
        if not context.in_loop:
            journal.end(self._is_over, "returned")
            are_rules_paused = thread.paused or any(shift.cause == "manual" for shift in self._choices.plans())
            if not are_rules_paused and ("main" if context.thread == MAIN else "sub") in self._settings.agents:
                self._run_rules()

    def follow_order(self) -> None:
        """Carries out a waiting `wireprune shift to`. If this request can't move, the order waits for one that can."""
        context, journal, choices = self._context, self._journal, self._choices
        if not (order := journal.state.order) or context.kind == "warm-up":
            return
        if context.kind == "turn" and journal.state.thread.asked not in (None, context.asked):
            return  # an unmarked sub-agent's request, or the agent's own fallback
        if not (destination := choices.usable(order.target)) or not choices.has_room(destination, WindowFit.CUT):
            journal.change(order=order._replace(obstacle=choices.passed_over[order.target]))
            return
        journal.end(lambda _: True, "replaced" if destination.name else "overruled")
        journal.end_cooldowns([choices.key(destination)])
        journal.change(order=None)
        if destination.name:
            journal.begin(context.asked, destination, "manual")

    def _follow_model_choice(self) -> None:
        context, journal, thread = self._context, self._journal, self._journal.state.thread
        if not thread.asked or (thread.asked == context.asked and not context.picks_model):
            return
        if context.is_agents_choice(journal.state.shifts):
            journal.end(lambda _: True, "adopted")
            return
        journal.end(lambda _: True, "overruled")
        journal.end_cooldowns([self._choices.key(self._choices.destinations.home)])
        journal.change(thread=thread._replace(paused=True))
        if self._settings.rules and not thread.paused:
            journal.news.append(phrases.paused(context.asked))

    def _is_over(self, shift: Shift) -> bool:
        context, choices = self._context, self._choices
        if choices.destinations.was_removed(shift) or choices.destinations.names_another(shift):
            return True
        if not shift.is_fallback:
            return False
        if shift.cause == "context":
            return not context.parsed.fields.is_delta and context.size < _SHRUNK * shift.size
        if shift.cause == "failure" and 0 <= context.time - shift.time < COOLDOWN_S:
            return False  # a model that refuses one conversation is not cooled down for all
        if (planned := choices.planned()).author == shift.source:
            return not choices.cooldown(planned)  # for this request's account: the user may have logged in to another
        return shift.left not in self._journal.state.cooldowns

    def _run_rules(self) -> None:
        journal, choices = self._journal, self._choices
        rules = {rule.name: rule for rule in self._settings.rules}
        journal.end(lambda shift: shift.cause == "rule" and shift.rule not in rules, "returned")
        planned_shifts = choices.plans()
        if planned_shifts and rules[(newest := planned_shifts.pop()).rule].revert:
            # The rule is evaluated for the model that it replaced, or one about the model would undo itself at once.
            replaced = (
                choices.usable(planned_shifts[-1].name) if planned_shifts else None
            ) or choices.destinations.home
            if self._evaluate(rules[newest.rule], replaced) is not False:
                return
            journal.end(lambda shift: shift is newest, "returned")
        fired = {shift.rule for shift in journal.state.shifts if shift.state not in ("returned", "reset")}
        for rule in rules.values():
            if rule.name not in fired and self._evaluate(rule, choices.current()) and self._fire(rule):
                return

    def _evaluate(self, rule: Rule, current: Destination) -> bool | None:
        try:
            values = self._choices.variables.values(self._journal.state, current, self._choices.window(current))
            return self._setup.conditions.holds(rule, values)
        except Undecided as reason:
            self._journal.warnings.append(f"shift rule {rule.name!r} can't be decided: {reason}")
            return None

    def _fire(self, rule: Rule) -> bool:
        choices = self._choices
        destination = choices.usable(rule.use)
        if not destination or choices.is_same(destination, choices.planned()) or not choices.has_room(destination):
            return False
        choices.end_detour("replaced")
        self._journal.begin(self._context.asked, destination, "rule", rule.name)
        return True
