"""Picks the model for each attempt at a request, and stores the conversation's shifts before the attempt leaves."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from wireprune.model.shifts import Cooldown, Failure, TargetFailure
from wireprune.shifting import adapting, outages, phrases, refitting, refusals
from wireprune.shifting.choices import Choices, Sizer
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.guards import PeerCheck
from wireprune.shifting.journal import Journal
from wireprune.shifting.prompts import ShiftUpdater
from wireprune.shifting.setup import ShiftSetup
from wireprune.store.store import Store
from wireprune.wire.errors import UpstreamError
from wireprune.wire.parsing import Incoming


class RoutingDecision(NamedTuple):
    """Where an attempt goes. In a dry run that is always where the agent sent the request."""

    destination: Destination
    incoming: Incoming  # to be pruned
    needs_whole: bool = False  # it can't go at all, and the agent must be asked for its whole history


class Router:
    """For one request."""

    def __init__(
        self,
        setup: ShiftSetup,
        store: Store,
        context: RequestContext,
        peer: PeerCheck | None,
        sizer: Sizer,
        *,
        live: bool,
    ) -> None:
        """A request that isn't `live` comes from a capture and is already answered, so it is routed as a dry run."""
        self._setup, self.context, self._peer, self._sizer = setup, context, peer, sizer
        self._journal = Journal(setup, store, context, dry=setup.settings.dry_run or not live)
        self._choices = Choices(setup, self._journal, context, peer, sizer)

    def choose(self) -> RoutingDecision:
        """For the first attempt."""
        choices = self._choices
        if chosen := choices.sole_holder():
            self._journal.warnings.append(phrases.stays_with_history(chosen.name))
            return self.decide(chosen)
        updater = ShiftUpdater(self._setup, self._journal, choices, self.context)
        updater.start_prompt()
        updater.follow_order()
        chosen = choices.current()
        if self.context.kind != "warm-up" and (cooldown := choices.cooldown(chosen)):
            available = (other for other in choices.alternatives(chosen, cooldown.cause) if not choices.cooldown(other))
            if other := next(available, None):
                choices.detour_to(chosen := other, cooldown.cause)
        return self.decide(chosen)

    def fallbacks(self, failed: Destination, error: UpstreamError) -> list[Destination]:
        """The models that may take over after this error, the best first."""
        if self.context.kind == "warm-up":
            return [self._choices.destinations.home] if failed.name else []
        journal, cause = self._journal, outages.cause_of(error)
        journal.load()  # other requests may have changed it meanwhile
        choices = self._choices = Choices(self._setup, journal, self.context, self._peer, self._sizer)
        others = sorted(choices.alternatives(failed, cause), key=lambda other: bool(choices.cooldown(other)))
        if journal.is_dry:
            journal.news += [phrases.would_fall_back(failed.author, other.author, cause) for other in others[:1]]
        journal.save()
        return [] if journal.is_dry else others

    def fall_back(self, failed: Destination, error: UpstreamError, to: Destination) -> RoutingDecision:
        journal, cause = self._journal, outages.cause_of(error)
        if self.context.kind == "warm-up":
            journal.warnings.append(phrases.warm_up_refused(failed.name, error.status))
            return self.decide(to)
        if failed.name and cause in ("failure", "server", "network", "stall"):
            journal.warnings.append(phrases.target_failed(failed, error))
        if outages.concerns_all(error):
            journal.cool_down(self._choices.key(failed), Cooldown(time.time() + outages.cooldown_s(error), cause))
        self._choices.detour_to(to, cause)
        return self.decide(to)

    def give_up(self, attempts: Sequence[tuple[Destination, UpstreamError]]) -> bool:
        """Records that every model has failed. Returns False if this was only one error, for the agent to handle."""
        journal, choices = self._journal, self._choices
        last = {to.name: (to, error) for to, error in attempts}
        passed_over = {name: why for name, why in choices.passed_over.items() if name not in last}
        is_outage = len(last) > 1 or (passed_over and outages.concerns_all(attempts[-1][1]))
        if not is_outage or journal.is_dry or self.context.kind == "warm-up":
            return False
        if len(last) > 1:  # none is better than another, so the next request starts afresh
            choices.end_detour("failed")
            journal.end_cooldowns(choices.key(to) for to, _ in last.values())
        failed = [TargetFailure(to.name, to.author.model, e.kind, phrases.problem(e)) for to, e in last.values()]
        failed += [TargetFailure(name, "", "not_tried", why) for name, why in passed_over.items()]
        journal.change(failure=Failure(time.time(), tuple(failed)))
        journal.news.append(phrases.all_failed(failed, self.context.thread))
        journal.save()
        return True

    def announce(self, to: Destination, share_sent: float) -> None:
        """Activates and logs pending shifts. It follows pruning, since the payback depends on the share sent."""
        journal = self._journal
        is_pending = any(s.state == "pending" and (journal.is_dry or s.name == to.name) for s in journal.state.shifts)
        if not is_pending or self.context.kind == "warm-up":
            return
        begun = []
        for shift in journal.state.shifts:
            if shift.state == "pending":
                pays_after = self._choices.variables.pays_after(shift.source, shift.target, share_sent)
                shift = shift._replace(state="active", size=self.context.size, pays_after=pays_after)
                journal.news.append(f"shift from {phrases.described(shift)}")
            begun.append(shift)
        journal.change(shifts=tuple(begun))
        journal.save()

    def skip_peer_check(self) -> None:
        """For choosing the next request's model. This connection may be gone, and that request's will be checked."""
        self._peer = None

    def refused_on_policy(self, by: Destination) -> None:
        if not self._journal.is_dry:
            self._journal.change(refusal=refusals.refusal_by(by, self.context))
            self._journal.save()

    def answered(self, by: Destination) -> None:
        """Ends the model's cooldown, since it has recovered, and stores the fits that it has accepted."""
        journal, choices = self._journal, self._choices
        if self.context.kind == "warm-up":
            return
        if choices.cooldown(by):
            journal.end_cooldowns([choices.key(by)])
        if by.fits.is_trial:
            journal.learn(by)
        if journal.state.failure:
            journal.change(failure=None)
        journal.save()
        self._close_prompt()

    def _close_prompt(self) -> None:
        """Only a request that failed is retried. Once it is answered, the same words again are a new prompt."""
        journal, context = self._journal, self.context
        if context.prompt and not context.has_prompt_id:
            journal.load()  # another prompt may have begun meanwhile
            if journal.state.thread.prompt == context.prompt:
                journal.change(thread=journal.state.thread._replace(prompt=0))
                journal.save()

    def refitted(self, failed: Destination, sent: bytes | None, error: UpstreamError) -> Destination | None:
        """The same target with a fit that its error calls for. The model that the agent asks for never gets one."""
        if failed.author == self.context.asked or not (failed.name and sent):
            return None
        fits = refitting.refitted(failed, sent, error)
        return failed._replace(fits=fits) if fits else None

    def decide(self, chosen: Destination) -> RoutingDecision:
        """Stores the shift state, and addresses the request to this destination."""
        context, journal, destinations = self.context, self._journal, self._choices.destinations
        journal.save()
        incoming = context.parsed.incoming._replace(conversation=journal.conversation)
        if journal.is_dry:
            return RoutingDecision(destinations.home, incoming)
        # With no shift, a delta to another model is the agent's own doing, and goes as it is.
        last_author = context.last_turn and context.last_turn.author
        was_shifted = context.resends and any(shift.target == last_author for shift in journal.state.shifts)
        needs_whole = destinations.needs_whole(chosen) and bool(chosen.name or was_shifted)
        if chosen.name and chosen.author != context.asked and not chosen.fits.all:
            chosen = chosen._replace(fits=journal.fits_for(chosen))
        if chosen.name:
            incoming = adapting.retarget(incoming, chosen, self._setup.notices)
        return RoutingDecision(chosen, incoming, needs_whole)
