"""The way of a shift: choose where a request goes, store that before it leaves, and try the next model if it fails."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cachetools import TTLCache

from wireprune.catalog.routes import Router
from wireprune.gateway.recovery import GiveUp, Retry
from wireprune.model.commits import Commit
from wireprune.model.history import Author
from wireprune.model.shifts import Cooldown, Standing, StandingChange
from wireprune.model.turns import Attribution
from wireprune.pruning.prepared import Prepared
from wireprune.settings import prices
from wireprune.settings.shift import ShiftSettings
from wireprune.shifting import adapting, phrases
from wireprune.shifting.choosing import Chooser
from wireprune.shifting.context import Address, Occasion, occasion_of
from wireprune.shifting.decision import Course
from wireprune.shifting.destinations import Destination, Destinations
from wireprune.shifting.keys import Keys
from wireprune.shifting.notifier import Herald
from wireprune.shifting.outages import Attempts, Failure, concerns_all
from wireprune.shifting.rules import Conditions
from wireprune.shifting.variables import Figures
from wireprune.store import shifts
from wireprune.store.store import Store
from wireprune.support.notices import Notices
from wireprune.wire.errors import Refusal
from wireprune.wire.parsing import Incoming, Parsed

_MAX_FAILING, _FAILING_FOR_S = 256, 600

type Survey = Callable[[Incoming], tuple[Parsed, Attribution]]


class Shifter:
    def __init__(self, settings: ShiftSettings, store: Store, router: Router, survey: Survey, notices: Notices) -> None:
        """Raises UserError for a wrong rule, a missing key or an unreadable prices file."""
        self.settings, self._store, self._router, self._survey, self._notices = settings, store, router, survey, notices
        self._conditions = Conditions(settings.rules)
        self._prices = prices.load(Path(settings.prices).expanduser()) if settings.prices else prices.Prices()
        self.keys = Keys({} if settings.dry_run else settings.targets, os.environ)
        self.herald = Herald(settings, notices)
        self._failing: TTLCache[int, Attempts] = TTLCache(_MAX_FAILING, _FAILING_FOR_S)
        self._refusing_warm_ups: TTLCache[Author, None] = TTLCache(_MAX_FAILING, _FAILING_FOR_S)

    def steer(self, incoming: Incoming, address: Address, *, websocket: bool, live: bool) -> Course:
        """A request that isn't live was answered by the model that it names, so for it the run is dry."""
        parsed, attribution = self._survey(incoming)
        occasion = occasion_of(parsed, attribution, address, time.time() - incoming.age, websocket=websocket)
        dry, attempts = self.settings.dry_run or not live, self._failing.get(occasion.identity)
        inherited = occasion.last_turn.conversation if occasion.last_turn else attempts and attempts.conversation
        conversation = shifts.find_conversation(self._store.map.database, parsed.session, inherited or None)

        chooser = self._chooser(occasion, conversation, dry=dry)
        before = chooser.standing
        chosen = self._choose(chooser, attempts)
        conversation = self._settle(chooser, before, conversation, dry=dry)

        begins = any(shift.state == "pending" and shift.target == chosen.author for shift in chooser.standing.shifts)
        home, begins = chooser.places.home, begins and occasion.kind != "warm-up"
        course = Course(occasion, conversation, dry, home, incoming._replace(conversation=conversation), begins=begins)
        if dry:
            return course
        if chosen.author in chooser.standing.cooldowns and occasion.kind != "warm-up":
            course = replace(course, was_cooling=True)
        if chooser.places.needs_whole(chosen) and (chosen.name or self._was_shifted(chooser)):
            return replace(course, destination=chosen, needs_whole=True)
        if not chosen.name:
            return course
        adapted = adapting.retarget(parsed, chosen)._replace(conversation=conversation)
        return replace(course, destination=chosen, incoming=adapted)

    def announce(self, course: Course, prepared: Prepared) -> None:
        """Only now is it known how much pruning takes off, and so when the shift pays."""
        if not course.begins:
            return
        chooser = self._chooser(course.occasion, course.conversation, dry=course.dry)
        before, share = chooser.standing, len(prepared.sent) / len(prepared.given)
        begun = []
        for shift in before.shifts:
            if shift.state == "pending":
                pays_after = chooser.figures.pays_after(shift.source, shift.target, share)
                shift = shift._replace(state="active", size=course.occasion.size, pays_after=pays_after)
                chooser.news.append(f"shift from {phrases.described(shift)}")
            begun.append(shift)
        chooser.standing = replace(before, shifts=tuple(begun))
        self._settle(chooser, before, course.conversation, dry=course.dry)

    def answered(self, course: Course) -> None:
        if self._failing and course.occasion.kind != "warm-up":
            self._failing.pop(course.occasion.identity, None)
        if course.was_cooling:  # it has recovered, and must not be left again for another that cools down sooner
            chooser = self._chooser(course.occasion, course.conversation, dry=False)
            before = chooser.standing
            chooser.end_cooldowns({course.destination.author})
            self._settle(chooser, before, course.conversation, dry=False)

    def failed(self, course: Course, failure: Failure, refusal: Refusal | None) -> Retry | GiveUp | None:
        """None leaves the refusal to go to the agent as it is."""
        occasion, failed = course.occasion, course.destination
        if occasion.kind == "warm-up":
            if not course.is_shifted:
                return None
            self._refusing_warm_ups[failed.author] = None
            self._notices.warn(phrases.unwarmed(failed.name, refusal.status if refusal else 0))
            return Retry()
        chooser = self._chooser(occasion, course.conversation, dry=course.dry)
        before, attempts = chooser.standing, self._failing.get(occasion.identity) or Attempts(course.conversation)
        others = [d for d in chooser.alternatives(failed, failure.cause) if d.author not in attempts.failed]
        others.sort(key=lambda destination: destination.author in before.cooldowns)
        if course.dry or not (others or attempts.failed):
            chooser.news += [
                phrases.would_fall_back(failed.author, other.author, failure.cause) for other in others[:1]
            ]
            self._settle(chooser, before, course.conversation, dry=course.dry)
            return None
        self._failing[occasion.identity] = attempts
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
                chooser.standing = replace(before, cooldowns={**before.cooldowns, failed.author: cooldown})
        else:
            chooser.give_up(attempts.failed)
            is_too_late = not (refusal and refusal.original)  # for the first error to take this one's place
            if goes_home or (failed.name and is_too_late):
                attempts.next = "", failure.cause
            else:
                del self._failing[occasion.identity]
        attempts.conversation = self._settle(chooser, before, course.conversation, dry=False)
        if others or goes_home:
            return Retry()
        return GiveUp(attempts.first_error) if attempts.first_error else None

    def _choose(self, chooser: Chooser, attempts: Attempts | None) -> Destination:
        if holder := chooser.places.sole_holder(chooser.standing.shifts):
            chooser.warnings.append(phrases.held(holder.name))
            return holder
        chooser.open_prompt(self._conditions)
        if chooser.occasion.kind != "warm-up":
            return chooser.destination(attempts.next if attempts else None)
        current = chooser.current()
        return chooser.places.home if current.author in self._refusing_warm_ups else current

    def _chooser(self, occasion: Occasion, conversation: int | None, *, dry: bool) -> Chooser:
        database, settings = self._store.map.database, self.settings
        standing = shifts.standing(database, conversation, occasion.thread, occasion.time, dry=dry)
        places = Destinations(occasion, settings.targets, self._router, standing.adaptations)
        figures = Figures(
            occasion, lambda: shifts.requests(database, conversation), self._prices, settings.cache_minutes
        )
        return Chooser(occasion, standing, settings, places, figures)

    def _settle(self, chooser: Chooser, before: Standing, conversation: int | None, *, dry: bool) -> int | None:
        """Stores what has changed, and then tells of it. Returns the conversation, which may be new."""
        occasion = chooser.occasion
        if chooser.standing != before:
            change, ticket = StandingChange(occasion.thread, dry, before, chooser.standing), self._store.ticket()
            self._store.apply(Commit(occasion.asked, occasion.parsed.session, conversation, standing=change), ticket)
            conversation = ticket.receipt.conversation or conversation
        for warning in chooser.warnings:
            self._notices.warn(warning)
        for news in chooser.news:
            self.herald.tell(news, dry=dry)
        return conversation

    @staticmethod
    def _was_shifted(chooser: Chooser) -> bool:
        """Otherwise a delta to another model is the agent's own doing, and goes as it is."""
        last, occasion = chooser.occasion.last_turn, chooser.occasion
        return occasion.resends and any(last and s.target == last.author for s in chooser.standing.shifts)
