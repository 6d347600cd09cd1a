"""One thread's shift state while a request changes it. `save` stores the changes, and only then logs them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from wireprune.catalog.fitting import listed_fits
from wireprune.model.commits import Commit
from wireprune.model.fits import Fits, LearntFits
from wireprune.model.history import Author
from wireprune.model.shifts import (
    ANY_ACCOUNT,
    FIRST_ADAPTATIONS,
    Cause,
    Cooldown,
    ModelAccount,
    Shift,
    ShiftState,
    ShiftUpdate,
    State,
)
from wireprune.shifting import phrases, refusals
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.shifting.setup import ShiftSetup
from wireprune.store import fits, shifts
from wireprune.store.store import Store


class Journal:
    state: ShiftState

    def __init__(self, setup: ShiftSetup, store: Store, context: RequestContext, *, dry: bool) -> None:
        self._setup, self.store, self._context, self.is_dry = setup, store, context, dry
        inherited = context.last_turn.conversation if context.last_turn else None
        self.conversation = shifts.find_conversation(store.map.database, context.parsed.session, inherited)
        if self.conversation is None and not context.parsed.session:
            self.conversation = refusals.refused_conversation(store.map.database, context)
        self.news: list[str] = []  # for the notifier, at the next `save`
        self.warnings: list[str] = []
        self.load()

    def load(self) -> None:
        database, thread = self.store.map.database, self._context.thread
        self.state = self._stored = shifts.shift_state(database, self.conversation, thread, dry=self.is_dry)

    def save(self) -> None:
        context = self._context
        if self.state != self._stored:
            update, ticket = ShiftUpdate(context.thread, self.is_dry, self._stored, self.state), self.store.ticket()
            commit = Commit(context.asked, context.parsed.session, self.conversation, shift_state=update)
            self.store.apply(commit, ticket)
            self._stored, self.conversation = self.state, ticket.receipt.conversation or self.conversation
        while self.warnings:
            self._setup.notices.warn(self.warnings.pop(0))
        while self.news:
            self._setup.notifier.tell(self.news.pop(0), dry=self.is_dry)

    def fits_for(self, to: Destination) -> Fits:
        listed = () if to.adaptation in FIRST_ADAPTATIONS else listed_fits(to.author)
        return Fits(listed, fits.read(self.store.map.database, _fits_key(to)))

    def learn(self, by: Destination) -> None:
        """Stores the fits of a request that the target has answered."""
        context, learnt = self._context, LearntFits(_fits_key(by), by.fits.learnt)
        self.store.apply(Commit(by.author, context.parsed.session, self.conversation, fits=learnt), self.store.ticket())

    def change(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def begin(self, source: Author, to: Destination, cause: Cause, rule: str = "", account: str = ANY_ACCOUNT) -> None:
        context, number = self._context, len(self.state.shifts)
        shift = Shift(context.thread, number, source, to.author, to.name, cause, rule, context.time, to.adaptation)
        self.change(shifts=(*self.state.shifts, shift._replace(account=account)))

    def end(self, chosen: Callable[[Shift], bool], state: State) -> None:
        shifts = []
        for shift in self.state.shifts:
            ends = shift.holds and chosen(shift)
            shifts.append(shift._replace(state=state) if ends else shift)
            if ends and shift.state == "active" and state != "replaced":
                self.news.append(phrases.ended(shifts[-1]))
        self.change(shifts=tuple(shifts))

    def cool_down(self, model: ModelAccount, cooldown: Cooldown) -> None:
        self.change(cooldowns={**self.state.cooldowns, model: cooldown})

    def end_cooldowns(self, models: Iterable[ModelAccount]) -> None:
        ended = {key for model in models for key in (model, model._replace(account=ANY_ACCOUNT))}
        self.change(cooldowns={key: each for key, each in self.state.cooldowns.items() if key not in ended})


def _fits_key(to: Destination) -> str:
    return f"{to.author} {to.address.port}"  # local servers differ only in their ports
