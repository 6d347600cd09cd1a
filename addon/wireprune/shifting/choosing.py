"""Chooses a request's destination, and the standing that follows from it.

- The user's choice of a model ends every shift, and pauses the rules.
- Rules run between prompts. The newest rule's shift that holds gives the planned model.
- A fallback is a detour from the planned model. It begins at any request, and ends only between prompts.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from wireprune.model.history import Author
from wireprune.model.shifts import MAIN, SIDE, Cause, Shift, ShiftState, State
from wireprune.settings.shift import Rule, ShiftSettings
from wireprune.shifting import phrases
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination, Destinations, UnusableTarget
from wireprune.shifting.outages import COOLDOWN_S
from wireprune.shifting.rules import Conditions, Undecided
from wireprune.shifting.variables import RuleVariables

_SHRUNK = 0.8  # of the history that was too long


class Chooser:
    """For one request. `standing` is replaced as it goes, for the caller to store."""

    def __init__(
        self,
        context: RequestContext,
        shift_state: ShiftState,
        settings: ShiftSettings,
        places: Destinations,
        variables: RuleVariables,
    ) -> None:
        self.context, self.shift_state, self.places, self.variables = context, shift_state, places, variables
        self._settings = settings
        self.news: list[str] = []
        self.warnings: list[str] = []

    def open_prompt(self, conditions: Conditions) -> None:
        """Does nothing unless the request is the first of a prompt."""
        context = self.context
        if context.thread == SIDE:
            self._end(self._is_over, "returned")
        if not context.opens_prompt(thread := self.shift_state.thread):
            return
        self._heed_user()
        thread = self.shift_state.thread._replace(
            asked=context.asked, prompt=context.prompt, prompts=thread.prompts + 1
        )
        self.shift_state = replace(self.shift_state, thread=thread)
        if not context.in_loop:
            self._end(self._is_over, "returned")
            if not thread.paused and ("main" if context.thread == MAIN else "sub") in self._settings.agents:
                self._run_rules(conditions)

    def destination(self, retry: tuple[str, Cause] | None) -> Destination:
        """`retry` is the target that a refusal of this same request has led to, and why."""
        planned, current, cooldowns = self.planned(), self.current(), self.shift_state.cooldowns
        if retry:
            chosen, cause = self._fit(retry[0]), retry[1]
        elif cooldown := cooldowns.get(current.author):
            cause = cooldown.cause
            chosen = next((d for d in self.alternatives(current, cause) if d.author not in cooldowns), None)
        else:
            return current
        if not chosen or chosen.author == current.author:
            return current
        detour = self._detour(planned)
        self._end_detour("replaced" if chosen.author != planned.author else "returned")
        if chosen.author != planned.author:
            self._begin(planned.author, chosen, detour.cause if detour else cause)
        return chosen

    def planned(self) -> Destination:
        shift = next(reversed(self._ruled()), None)
        destination = self._fit(shift.name) if shift else None
        if not destination or (destination.crosses and self.context.kind == "compaction"):
            return self.places.home
        return destination

    def current(self) -> Destination:
        planned = self.planned()
        detour = self._detour(planned)
        return (self._fit(detour.name) if detour else None) or planned

    def alternatives(self, failed: Destination, cause: Cause) -> list[Destination]:
        """The model that the agent asks for is the last resort, so that a shift never leaves it worse off."""
        planned = self.planned()
        detour = self._detour(planned)
        names = [*self._fallbacks(planned.author, detour.cause if detour else cause)]
        names += [*self._fallbacks(failed.author, cause), planned.name, ""]
        found = [d for d in map(self._fit, dict.fromkeys(names)) if d and d.author != failed.author]
        if cause == "context":
            return [d for d in found if not (d.name and d.window and failed.window) or d.window > failed.window]
        return [d for d in found if self._has_room(d)]

    def give_up(self, failed: Collection[Author]) -> None:
        """Once every model has failed, none is better than another, so the next attempt starts afresh."""
        self._end_detour("failed")
        self.end_cooldowns(failed)

    def end_cooldowns(self, authors: Collection[Author]) -> None:
        cooldowns = {author: c for author, c in self.shift_state.cooldowns.items() if author not in authors}
        self.shift_state = replace(self.shift_state, cooldowns=cooldowns)

    def _end_detour(self, state: State) -> None:
        detour = self._detour(self.planned())
        self._end(lambda shift: shift is detour, state)

    def _heed_user(self) -> None:
        context, thread = self.context, self.shift_state.thread
        if not thread.asked or (thread.asked == context.asked and not context.picks_model):
            return
        if context.is_agents_choice(self.shift_state.shifts):
            self._end(lambda _: True, "adopted")
            return
        self._end(lambda _: True, "overruled")
        self.end_cooldowns({context.asked})
        self.shift_state = replace(self.shift_state, thread=thread._replace(paused=True))
        if self._settings.rules and not thread.paused:
            self.news.append(phrases.paused(context.asked))

    def _is_over(self, shift: Shift) -> bool:
        if shift.name not in ("", *self._settings.targets) or self.places.names_another(shift):
            return True
        if shift.cause == "context":
            return not self.context.parsed.fields.is_delta and self.context.size < _SHRUNK * shift.size
        if shift.cause == "failure" and self.context.time < shift.time + COOLDOWN_S:
            return False  # a model that refuses one conversation is not cooled down for all
        return shift.cause != "rule" and shift.source not in self.shift_state.cooldowns

    def _run_rules(self, conditions: Conditions) -> None:
        rules = {rule.name: rule for rule in self._settings.rules}
        self._end(lambda shift: shift.cause == "rule" and shift.rule not in rules, "returned")
        ruled = self._ruled()
        if ruled and rules[(newest := ruled.pop()).rule].revert:
            # It is judged by the model that it replaced, or a rule about the model would undo itself at once.
            replaced = (self._fit(ruled[-1].name) if ruled else None) or self.places.home
            if self._holds(conditions, rules[newest.rule], replaced) is not False:
                return
            self._end(lambda shift: shift is newest, "returned")
        fired = {shift.rule for shift in self.shift_state.shifts if shift.state not in ("returned", "reset")}
        for rule in rules.values():
            if rule.name not in fired and self._holds(conditions, rule, self.current()) and self._fire(rule):
                return

    def _holds(self, conditions: Conditions, rule: Rule, current: Destination) -> bool | None:
        try:
            return conditions.holds(rule, self.variables.values(self.shift_state, current))
        except Undecided as reason:
            self.warnings.append(f"shift rule {rule.name!r} can't be decided: {reason}")
            return None

    def _fire(self, rule: Rule) -> bool:
        destination = self._fit(rule.use)
        if not destination or destination.author == self.planned().author or not self._has_room(destination):
            return False
        self._end_detour("replaced")
        self._begin(self.context.asked, destination, "rule", rule.name)
        return True

    def _ruled(self) -> list[Shift]:
        return [s for s in self.shift_state.shifts if s.holds and s.cause == "rule" and s.source == self.context.asked]

    def _detour(self, planned: Destination) -> Shift | None:
        detours = (s for s in self.shift_state.shifts if s.holds and s.cause != "rule" and s.source == planned.author)
        return next(detours, None)

    def _fallbacks(self, author: Author, cause: Cause) -> Iterable[str]:
        return (name for row in self._settings.fallback if row.covers(author.model, cause) for name in row.use)

    def _fit(self, name: str) -> Destination | None:
        try:
            destination = self.places.named(name)
            if not self.places.can_reach(destination):
                raise UnusableTarget("the server holds the history, and the agent is not known to send it again")
        except UnusableTarget as reason:
            if name and self.context.kind != "warm-up":
                self.warnings.append(phrases.unfit(self.context.asked, name, str(reason)))
            return None
        return destination

    def _has_room(self, destination: Destination) -> bool:
        if destination.name and (window := destination.window) and self.variables.tokens > window:
            reason = f"the conversation is longer than its window of {window:,} tokens"
            self.warnings.append(phrases.unfit(self.context.asked, destination.name, reason))
            return False
        return True

    def _begin(self, source: Author, to: Destination, cause: Cause, rule: str = "") -> None:
        context, number = self.context, len(self.shift_state.shifts)
        shift = Shift(context.thread, number, source, to.author, to.name, cause, rule, context.time, to.adaptation)
        self.shift_state = replace(self.shift_state, shifts=(*self.shift_state.shifts, shift))

    def _end(self, chosen: Callable[[Shift], bool], state: State) -> None:
        shifts = []
        for shift in self.shift_state.shifts:
            ends = shift.holds and chosen(shift)
            shifts.append(shift._replace(state=state) if ends else shift)
            if ends and shift.state == "active" and state != "replaced":
                self.news.append(phrases.ended(shifts[-1]))
        self.shift_state = replace(self.shift_state, shifts=tuple(shifts))
