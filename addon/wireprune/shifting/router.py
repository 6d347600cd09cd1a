"""Picks the model for each attempt at a request, and stores the conversation's shifts before the attempt leaves.

- The user's choice of a model ends every shift, and pauses the rules.
- Rules run between prompts. The newest rule's shift that holds gives the planned model.
- A fallback is a detour from the planned model. It begins at any request, and ends only between prompts.
"""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from wireprune.model.commits import Commit
from wireprune.model.history import Author
from wireprune.model.shifts import MAIN, SIDE, Cause, Cooldown, Shift, ShiftState, ShiftUpdate, State
from wireprune.settings.shift import Rule
from wireprune.shifting import adapting, outages, phrases
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination, Destinations, UnusableTarget
from wireprune.shifting.outages import COOLDOWN_S
from wireprune.shifting.rules import Undecided
from wireprune.shifting.setup import ShiftSetup
from wireprune.shifting.variables import RuleVariables
from wireprune.store import shifts
from wireprune.store.store import Store
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming

_SHRUNK = 0.8  # of the history that was too long


class RoutingDecision(NamedTuple):
    """Where an attempt goes. In a dry run that is always where the agent sent the request."""

    destination: Destination
    incoming: Incoming  # to be pruned
    needs_whole: bool = False  # it can't go at all, and the agent must be asked for its whole history


class Router:
    """For one request."""

    _state: ShiftState

    def __init__(self, setup: ShiftSetup, store: Store, context: RequestContext, *, live: bool) -> None:
        """A request that isn't live was answered by the model that it names, so for it the run is dry."""
        self._setup, self._settings, self._store, self.context = setup, setup.settings, store, context
        self._is_dry = setup.settings.dry_run or not live
        inherited = context.last_turn.conversation if context.last_turn else None
        self._conversation = shifts.find_conversation(store.map.database, context.parsed.session, inherited)
        self._news: list[str] = []
        self._warnings: list[str] = []
        self._load()

    def choose(self) -> RoutingDecision:
        """For the first attempt."""
        if chosen := self._places.sole_holder(self._state.shifts):
            self._warnings.append(phrases.held(chosen.name))
            return self._decide(chosen)
        self._open_prompt()
        chosen, cooldowns = self._current(), self._state.cooldowns
        if self.context.kind != "warm-up" and (cooldown := cooldowns.get(chosen.author)):
            rested = (other for other in self._alternatives(chosen, cooldown.cause) if other.author not in cooldowns)
            if other := next(rested, None):
                self._detour_to(chosen := other, cooldown.cause)
        return self._decide(chosen)

    def fallbacks(self, failed: Destination, error: UpstreamError) -> list[Destination]:
        """The models that may take over after this error, the best first."""
        if self.context.kind == "warm-up":
            return [self._places.home] if failed.name else []
        self._load()
        cause = outages.cause_of(error)
        others = sorted(self._alternatives(failed, cause), key=lambda other: other.author in self._state.cooldowns)
        if self._is_dry:
            self._news += [phrases.would_fall_back(failed.author, other.author, cause) for other in others[:1]]
        self._save()
        return [] if self._is_dry else others

    def fall_back(self, failed: Destination, error: UpstreamError, to: Destination) -> RoutingDecision:
        cause = outages.cause_of(error)
        if self.context.kind == "warm-up":
            self._warnings.append(phrases.unwarmed(failed.name, error.status))
            return self._decide(to)
        if failed.name and cause in ("failure", "server", "network", "stall"):
            self._warnings.append(phrases.target_failed(failed, error))
        if outages.concerns_all(error):
            cooldown = Cooldown(time.time() + outages.cooldown_s(error), cause)
            self._state = replace(self._state, cooldowns={**self._state.cooldowns, failed.author: cooldown})
        self._detour_to(to, cause)
        return self._decide(to)

    def give_up(self, failed: Collection[Author]) -> None:
        """Once every model has failed, none is better than another, so the next request starts afresh."""
        if self.context.kind != "warm-up":
            self._end_detour("failed")
            self._end_cooldowns(failed)
            self._save()

    def announce(self, to: Destination, share_sent: float) -> None:
        """Tells of a shift at its first attempt: only pruning shows what share is sent, and so when the shift pays."""
        waits = any(s.state == "pending" and (self._is_dry or s.target == to.author) for s in self._state.shifts)
        if not waits or self.context.kind == "warm-up":
            return
        begun = []
        for shift in self._state.shifts:
            if shift.state == "pending":
                pays_after = self._variables.pays_after(shift.source, shift.target, share_sent)
                shift = shift._replace(state="active", size=self.context.size, pays_after=pays_after)
                self._news.append(f"shift from {phrases.described(shift)}")
            begun.append(shift)
        self._state = replace(self._state, shifts=tuple(begun))
        self._save()

    def answered(self, by: Destination) -> None:
        """A last resort that answers has recovered, and must not be left for a model that cools down sooner."""
        if by.author in self._state.cooldowns and self.context.kind != "warm-up":
            self._end_cooldowns({by.author})
            self._save()

    def _load(self) -> None:
        context, database, settings = self.context, self._store.map.database, self._settings
        conversation = self._conversation
        self._state = self._stored = shifts.shift_state(
            database, conversation, context.thread, context.time, dry=self._is_dry
        )
        self._places = Destinations(context, settings.targets, self._setup.routes, self._state.adaptations)
        store = self._store
        self._variables = RuleVariables(
            context,
            lambda: shifts.requests(store.map.database, conversation),
            self._setup.prices,
            settings.cache_minutes,
        )

    def _save(self) -> None:
        """Stores what has changed, and then tells the user of it."""
        context = self.context
        if self._state != self._stored:
            update, ticket = ShiftUpdate(context.thread, self._is_dry, self._stored, self._state), self._store.ticket()
            self._store.apply(
                Commit(context.asked, context.parsed.session, self._conversation, shift_state=update), ticket
            )
            self._stored, self._conversation = self._state, ticket.receipt.conversation or self._conversation
        while self._warnings:
            self._setup.notices.warn(self._warnings.pop(0))
        while self._news:
            self._setup.notifier.tell(self._news.pop(0), dry=self._is_dry)

    def _decide(self, chosen: Destination) -> RoutingDecision:
        self._save()
        context = self.context
        incoming = context.parsed.incoming._replace(conversation=self._conversation)
        if self._is_dry:
            return RoutingDecision(self._places.home, incoming)
        # With no shift, a delta to another model is the agent's own doing, and goes as it is.
        last_author = context.last_turn and context.last_turn.author
        was_shifted = context.resends and any(shift.target == last_author for shift in self._state.shifts)
        needs_whole = self._places.needs_whole(chosen) and bool(chosen.name or was_shifted)
        return RoutingDecision(chosen, adapting.retarget(incoming, chosen) if chosen.name else incoming, needs_whole)

    def _open_prompt(self) -> None:
        """Does nothing unless the request is the first of a prompt."""
        context = self.context
        if context.thread == SIDE:
            self._end(self._is_over, "returned")
        if not context.opens_prompt(thread := self._state.thread):
            return
        self._heed_user()
        thread = self._state.thread._replace(asked=context.asked, prompt=context.prompt, prompts=thread.prompts + 1)
        self._state = replace(self._state, thread=thread)
        if not context.in_loop:
            self._end(self._is_over, "returned")
            if not thread.paused and ("main" if context.thread == MAIN else "sub") in self._settings.agents:
                self._run_rules()

    def _planned(self) -> Destination:
        shift = next(reversed(self._ruled()), None)
        destination = self._fit(shift.name) if shift else None
        if not destination or (destination.crosses and self.context.kind == "compaction"):
            return self._places.home
        return destination

    def _current(self) -> Destination:
        planned = self._planned()
        detour = self._detour(planned)
        return (self._fit(detour.name) if detour else None) or planned

    def _alternatives(self, failed: Destination, cause: Cause) -> list[Destination]:
        """The model that the agent asks for is the last resort, so that a shift never leaves it worse off."""
        planned = self._planned()
        detour = self._detour(planned)
        names = [*self._fallbacks(planned.author, detour.cause if detour else cause)]
        names += [*self._fallbacks(failed.author, cause), planned.name, ""]
        found = [d for d in map(self._fit, dict.fromkeys(names)) if d and d.author != failed.author]
        if cause == "context":
            return [d for d in found if not (d.name and d.window and failed.window) or d.window > failed.window]
        return [d for d in found if self._has_room(d)]

    def _detour_to(self, chosen: Destination, cause: Cause) -> None:
        if chosen.author == self._current().author:
            return
        planned = self._planned()
        detour = self._detour(planned)
        self._end_detour("replaced" if chosen.author != planned.author else "returned")
        if chosen.author != planned.author:
            self._begin(planned.author, chosen, detour.cause if detour else cause)

    def _end_cooldowns(self, authors: Collection[Author]) -> None:
        cooldowns = {author: c for author, c in self._state.cooldowns.items() if author not in authors}
        self._state = replace(self._state, cooldowns=cooldowns)

    def _end_detour(self, state: State) -> None:
        detour = self._detour(self._planned())
        self._end(lambda shift: shift is detour, state)

    def _heed_user(self) -> None:
        context, thread = self.context, self._state.thread
        if not thread.asked or (thread.asked == context.asked and not context.picks_model):
            return
        if context.is_agents_choice(self._state.shifts):
            self._end(lambda _: True, "adopted")
            return
        self._end(lambda _: True, "overruled")
        self._end_cooldowns({context.asked})
        self._state = replace(self._state, thread=thread._replace(paused=True))
        if self._settings.rules and not thread.paused:
            self._news.append(phrases.paused(context.asked))

    def _is_over(self, shift: Shift) -> bool:
        if shift.name not in ("", *self._settings.targets) or self._places.names_another(shift):
            return True
        if shift.cause == "context":
            return not self.context.parsed.fields.is_delta and self.context.size < _SHRUNK * shift.size
        if shift.cause == "failure" and self.context.time < shift.time + COOLDOWN_S:
            return False  # a model that refuses one conversation is not cooled down for all
        return shift.cause != "rule" and shift.source not in self._state.cooldowns

    def _run_rules(self) -> None:
        rules = {rule.name: rule for rule in self._settings.rules}
        self._end(lambda shift: shift.cause == "rule" and shift.rule not in rules, "returned")
        ruled = self._ruled()
        if ruled and rules[(newest := ruled.pop()).rule].revert:
            # It is judged by the model that it replaced, or a rule about the model would undo itself at once.
            replaced = (self._fit(ruled[-1].name) if ruled else None) or self._places.home
            if self._holds(rules[newest.rule], replaced) is not False:
                return
            self._end(lambda shift: shift is newest, "returned")
        fired = {shift.rule for shift in self._state.shifts if shift.state not in ("returned", "reset")}
        for rule in rules.values():
            if rule.name not in fired and self._holds(rule, self._current()) and self._fire(rule):
                return

    def _holds(self, rule: Rule, current: Destination) -> bool | None:
        try:
            return self._setup.conditions.holds(rule, self._variables.values(self._state, current))
        except Undecided as reason:
            self._warnings.append(f"shift rule {rule.name!r} can't be decided: {reason}")
            return None

    def _fire(self, rule: Rule) -> bool:
        destination = self._fit(rule.use)
        if not destination or destination.author == self._planned().author or not self._has_room(destination):
            return False
        self._end_detour("replaced")
        self._begin(self.context.asked, destination, "rule", rule.name)
        return True

    def _ruled(self) -> list[Shift]:
        return [s for s in self._state.shifts if s.holds and s.cause == "rule" and s.source == self.context.asked]

    def _detour(self, planned: Destination) -> Shift | None:
        detours = (s for s in self._state.shifts if s.holds and s.cause != "rule" and s.source == planned.author)
        return next(detours, None)

    def _fallbacks(self, author: Author, cause: Cause) -> Iterable[str]:
        return (name for row in self._settings.fallback if row.covers(author.model, cause) for name in row.use)

    def _fit(self, name: str) -> Destination | None:
        try:
            destination = self._places.named(name)
            if not self._places.can_reach(destination):
                raise UnusableTarget("the server holds the history, and the agent is not known to send it again")
        except UnusableTarget as reason:
            if name and self.context.kind != "warm-up":
                self._warnings.append(phrases.unfit(self.context.asked, name, str(reason)))
            return None
        return destination

    def _has_room(self, destination: Destination) -> bool:
        if destination.name and (window := destination.window) and self._variables.tokens > window:
            reason = f"the conversation is longer than its window of {window:,} tokens"
            self._warnings.append(phrases.unfit(self.context.asked, destination.name, reason))
            return False
        return True

    def _begin(self, source: Author, to: Destination, cause: Cause, rule: str = "") -> None:
        context, number = self.context, len(self._state.shifts)
        shift = Shift(context.thread, number, source, to.author, to.name, cause, rule, context.time, to.adaptation)
        self._state = replace(self._state, shifts=(*self._state.shifts, shift))

    def _end(self, chosen: Callable[[Shift], bool], state: State) -> None:
        shifts = []
        for shift in self._state.shifts:
            ends = shift.holds and chosen(shift)
            shifts.append(shift._replace(state=state) if ends else shift)
            if ends and shift.state == "active" and state != "replaced":
                self._news.append(phrases.ended(shifts[-1]))
        self._state = replace(self._state, shifts=tuple(shifts))
