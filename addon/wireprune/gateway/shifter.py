"""The way of a shift: choose where a request goes, store that before it leaves, and try the next model if it fails."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cachetools import TTLCache

from wireprune.catalog.routes import RouteTable
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.model.commits import Commit
from wireprune.model.history import Author
from wireprune.model.shifts import Cooldown, ShiftState, ShiftUpdate
from wireprune.model.turns import Attribution
from wireprune.pruning.prepared import Prepared
from wireprune.settings import prices
from wireprune.settings.shift import ShiftSettings
from wireprune.shifting import adapting, phrases
from wireprune.shifting.choosing import Chooser
from wireprune.shifting.context import Address, RequestContext, context_of
from wireprune.shifting.decision import RoutingDecision
from wireprune.shifting.destinations import Destination, Destinations
from wireprune.shifting.keys import Keys
from wireprune.shifting.notifier import Notifier
from wireprune.shifting.outages import Attempts, Failure, concerns_all
from wireprune.shifting.rules import Conditions
from wireprune.shifting.variables import RuleVariables
from wireprune.store import shifts
from wireprune.store.store import Store
from wireprune.support.notices import Notices
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming, Parsed

_MAX_FAILING, _FAILING_FOR_S = 256, 600

type Survey = Callable[[Incoming], tuple[Parsed, Attribution]]


class Shifter:
    def __init__(
        self, settings: ShiftSettings, store: Store, router: RouteTable, survey: Survey, notices: Notices
    ) -> None:
        """Raises UserError for a wrong rule, a missing key or an unreadable prices file."""
        self.settings, self._store, self._router, self._survey, self._notices = settings, store, router, survey, notices
        self._conditions = Conditions(settings.rules)
        self._prices = prices.load(Path(settings.prices).expanduser()) if settings.prices else prices.Prices()
        self.keys = Keys({} if settings.dry_run else settings.targets, os.environ)
        self.notifier = Notifier(settings, notices)
        self._failing: TTLCache[int, Attempts] = TTLCache(_MAX_FAILING, _FAILING_FOR_S)
        self._refusing_warm_ups: TTLCache[Author, None] = TTLCache(_MAX_FAILING, _FAILING_FOR_S)

    def steer(self, incoming: Incoming, address: Address, *, websocket: bool, live: bool) -> RoutingDecision:
        """A request that isn't live was answered by the model that it names, so for it the run is dry."""
        parsed, attribution = self._survey(incoming)
        context = context_of(parsed, attribution, address, time.time() - incoming.age, websocket=websocket)
        dry, attempts = self.settings.dry_run or not live, self._failing.get(context.identity)
        inherited = context.last_turn.conversation if context.last_turn else attempts and attempts.conversation
        conversation = shifts.find_conversation(self._store.map.database, parsed.session, inherited or None)

        chooser = self._chooser(context, conversation, dry=dry)
        before = chooser.shift_state
        chosen = self._choose(chooser, attempts)
        conversation = self._settle(chooser, before, conversation, dry=dry)

        begins = any(shift.state == "pending" and shift.target == chosen.author for shift in chooser.shift_state.shifts)
        home, begins = chooser.places.home, begins and context.kind != "warm-up"
        decision = RoutingDecision(
            context, conversation, dry, home, incoming._replace(conversation=conversation), begins=begins
        )
        if dry:
            return decision
        if chosen.author in chooser.shift_state.cooldowns and context.kind != "warm-up":
            decision = replace(decision, was_cooling=True)
        if chooser.places.needs_whole(chosen) and (chosen.name or self._was_shifted(chooser)):
            return replace(decision, destination=chosen, needs_whole=True)
        if not chosen.name:
            return decision
        adapted = adapting.retarget(parsed, chosen)._replace(conversation=conversation)
        return replace(decision, destination=chosen, incoming=adapted)

    def announce(self, decision: RoutingDecision, prepared: Prepared) -> None:
        """Only now is it known how much pruning takes off, and so when the shift pays."""
        if not decision.begins:
            return
        chooser = self._chooser(decision.context, decision.conversation, dry=decision.dry)
        before, share = chooser.shift_state, len(prepared.sent) / len(prepared.given)
        begun = []
        for shift in before.shifts:
            if shift.state == "pending":
                pays_after = chooser.variables.pays_after(shift.source, shift.target, share)
                shift = shift._replace(state="active", size=decision.context.size, pays_after=pays_after)
                chooser.news.append(f"shift from {phrases.described(shift)}")
            begun.append(shift)
        chooser.shift_state = replace(before, shifts=tuple(begun))
        self._settle(chooser, before, decision.conversation, dry=decision.dry)

    def answered(self, decision: RoutingDecision) -> None:
        if self._failing and decision.context.kind != "warm-up":
            self._failing.pop(decision.context.identity, None)
        if decision.was_cooling:  # it has recovered, and must not be left again for another that cools down sooner
            chooser = self._chooser(decision.context, decision.conversation, dry=False)
            before = chooser.shift_state
            chooser.end_cooldowns({decision.destination.author})
            self._settle(chooser, before, decision.conversation, dry=False)

    def failed(
        self, decision: RoutingDecision, failure: Failure, refusal: UpstreamError | None
    ) -> Retry | GiveUp | None:
        """None leaves the refusal to go to the agent as it is."""
        context, failed = decision.context, decision.destination
        if context.kind == "warm-up":
            if not decision.is_shifted:
                return None
            self._refusing_warm_ups[failed.author] = None
            self._notices.warn(phrases.unwarmed(failed.name, refusal.status if refusal else 0))
            return Retry()
        chooser = self._chooser(context, decision.conversation, dry=decision.dry)
        before, attempts = chooser.shift_state, self._failing.get(context.identity) or Attempts(decision.conversation)
        others = [d for d in chooser.alternatives(failed, failure.cause) if d.author not in attempts.failed]
        others.sort(key=lambda destination: destination.author in before.cooldowns)
        if decision.dry or not (others or attempts.failed):
            chooser.news += [
                phrases.would_fall_back(failed.author, other.author, failure.cause) for other in others[:1]
            ]
            self._settle(chooser, before, decision.conversation, dry=decision.dry)
            return None
        self._failing[context.identity] = attempts
        if attempts.forgives(failed.author, failure):
            return None

        if failed.name and failure.cause == "failure" and refusal and refusal.status:
            chooser.warnings.append(phrases.refused(failed.name, refusal.status))
        attempts.note(failed, failure, refusal)
        goes_home = bool(failed.name and attempts.owes_asked_a_try and refusal and refusal.original)
        if others:
            attempts.next = others[0].name, failure.cause
            if concerns_all(failure, refusal):
                cooldown = Cooldown(time.time() + failure.cooldown, failure.cause)
                chooser.shift_state = replace(before, cooldowns={**before.cooldowns, failed.author: cooldown})
        else:
            chooser.give_up(attempts.failed)
            is_too_late = not (refusal and refusal.original)  # for the first error to take this one's place
            if goes_home or (failed.name and is_too_late):
                attempts.next = "", failure.cause
            else:
                del self._failing[context.identity]
        attempts.conversation = self._settle(chooser, before, decision.conversation, dry=False)
        if others or goes_home:
            return Retry()
        return GiveUp(attempts.first_error) if attempts.first_error else None

    def _choose(self, chooser: Chooser, attempts: Attempts | None) -> Destination:
        if holder := chooser.places.sole_holder(chooser.shift_state.shifts):
            chooser.warnings.append(phrases.held(holder.name))
            return holder
        chooser.open_prompt(self._conditions)
        if chooser.context.kind != "warm-up":
            return chooser.destination(attempts.next if attempts else None)
        current = chooser.current()
        return chooser.places.home if current.author in self._refusing_warm_ups else current

    def _chooser(self, context: RequestContext, conversation: int | None, *, dry: bool) -> Chooser:
        database, settings = self._store.map.database, self.settings
        shift_state = shifts.shift_state(database, conversation, context.thread, context.time, dry=dry)
        places = Destinations(context, settings.targets, self._router, shift_state.adaptations)
        variables = RuleVariables(
            context, lambda: shifts.requests(database, conversation), self._prices, settings.cache_minutes
        )
        return Chooser(context, shift_state, settings, places, variables)

    def _settle(self, chooser: Chooser, before: ShiftState, conversation: int | None, *, dry: bool) -> int | None:
        """Stores what has changed, and then tells of it. Returns the conversation, which may be new."""
        context = chooser.context
        if chooser.shift_state != before:
            change, ticket = ShiftUpdate(context.thread, dry, before, chooser.shift_state), self._store.ticket()
            self._store.apply(Commit(context.asked, context.parsed.session, conversation, shift_state=change), ticket)
            conversation = ticket.receipt.conversation or conversation
        for warning in chooser.warnings:
            self._notices.warn(warning)
        for news in chooser.news:
            self.notifier.tell(news, dry=dry)
        return conversation

    @staticmethod
    def _was_shifted(chooser: Chooser) -> bool:
        """Otherwise a delta to another model is the agent's own doing, and goes as it is."""
        last, context = chooser.context.last_turn, chooser.context
        return context.resends and any(last and s.target == last.author for s in chooser.shift_state.shifts)
