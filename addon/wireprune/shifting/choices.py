"""The models that are open to one request, given its thread's shifts.

- The planned model is that of the newest shift by rule or by hand that holds, or else the asked one.
- A fallback is a detour from the planned model.
- Two destinations are the same only if both the model and the account are.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from wireprune.model.history import Author
from wireprune.model.shifts import ANY_ACCOUNT, Cause, Cooldown, ModelAccount, Shift, State
from wireprune.model.windows import Window, WindowFit
from wireprune.shifting import accounts, guards, phrases, refusals
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination, Destinations, UnusableTarget
from wireprune.shifting.guards import PeerCheck
from wireprune.shifting.journal import Journal
from wireprune.shifting.setup import ShiftSetup
from wireprune.shifting.variables import RuleVariables
from wireprune.store import cooldowns, shifts


class Sizer(Protocol):
    """Only pruning shows how long a request is for a target."""

    def window(self, to: Destination) -> Window | None: ...

    def fit(self, to: Destination) -> WindowFit: ...


class Choices:
    def __init__(
        self, setup: ShiftSetup, journal: Journal, context: RequestContext, peer: PeerCheck | None, sizer: Sizer
    ) -> None:
        self._sizer = sizer
        self._setup, self._journal, self._context, self._peer = setup, journal, context, peer
        self.destinations = Destinations(context, setup.settings, setup.routes, journal.state)
        self.passed_over: dict[str, str] = {}  # why, by the target's name
        store, conversation = journal.store, journal.conversation
        self.variables = RuleVariables(
            context,
            lambda: shifts.requests(store.map.database, conversation),
            setup.prices,
            setup.settings.cache_minutes,
        )

    def plans(self) -> list[Shift]:
        """The shifts by rule or by hand that hold, oldest first."""
        holding = (shift for shift in self._journal.state.shifts if shift.holds)
        return [shift for shift in holding if not shift.is_fallback and shift.source == self._context.asked]

    def planned(self) -> Destination:
        if not (plans := self.plans()) or not (destination := self._destination_of(plans[-1])):
            return self.destinations.home
        stays = plans[-1].cause == "rule" and destination.crosses and self._context.kind == "compaction"
        return self.destinations.home if stays else destination

    def current(self) -> Destination:
        planned = self.planned()
        detour = self._detour(planned)
        return (self._destination_of(detour) if detour else None) or planned

    def alternatives(self, failed: Destination, cause: Cause) -> list[Destination]:
        """Where to go after `failed`. The asked model, named "", is last, so that a shift does no harm."""
        planned = self.planned()
        detour = self._detour(planned)
        names = [*self._fallbacks(planned.author, detour.cause if detour else cause)]
        names += [*self._fallbacks(failed.author, cause), planned.name, ""]
        found = [d for d in map(self.usable, dict.fromkeys(names)) if d and not self.is_same(d, failed)]
        if cause == "context":
            return [d for d in found if self._may_be_larger(d, failed) and self.has_room(d)]
        return sorted((d for d in found if self.has_room(d, WindowFit.CUT)), key=self._fit)

    def detour_to(self, chosen: Destination, cause: Cause) -> None:
        if self.is_same(chosen, self.current()):
            return
        planned = self.planned()
        detour, returns = self._detour(planned), self.is_same(chosen, planned)
        self.end_detour("returned" if returns else "replaced")
        if not returns:
            account = self.key(planned).account
            self._journal.begin(planned.author, chosen, detour.cause if detour else cause, account=account)

    def end_detour(self, state: State) -> None:
        detour = self._detour(self.planned())
        self._journal.end(lambda shift: shift is detour, state)

    def sole_holder(self) -> Destination | None:
        """The target that the request must stay with, since only its host has the history."""
        holder = self.destinations.sole_holder(self._journal.state.shifts)
        return holder if holder and self.usable(holder.name, needs_reach=False) else None

    def usable(self, name: str, *, needs_reach: bool = True) -> Destination | None:
        """Every destination comes through here, whether by a rule, a fallback or the user's own command."""
        try:
            destination = self.destinations.named(name)
            if needs_reach and not self.destinations.can_reach(destination):
                raise UnusableTarget(
                    "the history is stored at the provider, and the agent is not known to send it again"
                )
            keys, is_dry_run = self._setup.keys, self._setup.settings.dry_run
            if destination.target and not is_dry_run and (problem := keys.problem(destination.target)):
                raise UnusableTarget(problem)
            refusals.check(self._journal.store.map.database, self._journal.conversation, self._context, destination)
            guards.check(self._context, destination, None if self._journal.is_dry else self._peer)
        except UnusableTarget as reason:
            self._pass_over(name, str(reason))
            return None
        return destination

    def window(self, destination: Destination) -> int | None:
        window = self._sizer.window(destination)
        return window.tokens if window else None

    def has_room(self, destination: Destination, worst: WindowFit = WindowFit.WHOLE) -> bool:
        """Whether the request fits its window. With `worst` as CUT, it may be cut to do so."""
        if self._fit(destination) > worst:
            window = self.window(destination)
            self._pass_over(destination.name, f"the conversation is longer than its window of {window:,} tokens")
            return False
        return True

    def key(self, destination: Destination) -> ModelAccount:
        """The model and account under which the destination's cooldown is stored."""
        if destination.crosses and destination.target:
            key = self._setup.keys.of(destination.target)
            address, identity = destination.address, [key] if key else []
        else:
            address, identity = self._context.address, accounts.identity(self._context)
        return ModelAccount(destination.author, accounts.digest(self._salt, address, identity))

    def is_same(self, first: Destination, second: Destination) -> bool:
        return first.name == second.name or (first.author == second.author and self.key(first) == self.key(second))

    def cooldown(self, destination: Destination) -> Cooldown | None:
        running = self._journal.state.cooldowns
        if not any(key.author == destination.author for key in running):
            return None  # as is usual, and then no digest is made
        return running.get(self.key(destination)) or running.get(ModelAccount(destination.author, ANY_ACCOUNT))

    @cached_property
    def _salt(self) -> bytes:
        return cooldowns.salt(self._journal.store.map.database)

    def _fit(self, destination: Destination) -> WindowFit:
        if destination.is_asked or not (window := self.window(destination)):
            return WindowFit.WHOLE
        if self._context.parsed.fields.is_delta:  # the history is stored at the provider, so only its count is known
            return WindowFit.CUT if self.variables.tokens > window else WindowFit.WHOLE
        return self._sizer.fit(destination)

    def _may_be_larger(self, destination: Destination, failed: Destination) -> bool:
        window, exceeded = self.window(destination), self.window(failed)
        if destination.author == failed.author and window == exceeded:
            return False
        return not (destination.name and window and exceeded) or window > exceeded

    def _destination_of(self, shift: Shift) -> Destination | None:
        """A target that the user has removed gets nothing more, though its shift ends only at the next prompt."""
        if self.destinations.was_removed(shift):
            self._pass_over(shift.name, "it is no longer in the settings")
            return None
        return self.usable(shift.name)

    def _detour(self, planned: Destination) -> Shift | None:
        detours = (s for s in self._journal.state.shifts if s.holds and s.is_fallback and s.source == planned.author)
        return next(detours, None)

    def _fallbacks(self, author: Author, cause: Cause) -> Iterable[str]:
        return (name for row in self._setup.settings.fallback if row.covers(author.model, cause) for name in row.use)

    def _pass_over(self, name: str, reason: str) -> None:
        if name and self._context.kind != "warm-up":
            self.passed_over[name] = reason
            self._journal.warnings.append(phrases.unusable(self._context.asked, name, reason))
