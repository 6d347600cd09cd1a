"""A reply as the turn that is stored, each time that it has grown. Pure."""

from functools import cached_property
from operator import attrgetter

from wireprune.catalog.endpoints import facts_of
from wireprune.model.commits import NewTurn
from wireprune.model.fingerprints import opening_key
from wireprune.model.history import Part
from wireprune.model.turns import Origin
from wireprune.pruning.learning import ReplySoFar, reply_turn
from wireprune.pruning.prepared import Prepared

MANY_CALLS = 8  # from here on a reply is not read again for each call, but only once more at its end
_WHAT_IT_SAYS = attrgetter("text", "id", "name", "arguments", "signatures", "item_id")


class ReplyAccumulator:
    def __init__(self, prepared: Prepared) -> None:
        turns, after = prepared.attribution.turns, prepared.attribution.after
        self._previous = turns[-1].fingerprint if turns else after.fingerprint if after else None
        self._parsed = prepared.parsed
        # The agent's dialect decides whether it replaces ids, and a translated turn's author has another.
        incoming = prepared.parsed.incoming
        self._ids_may_change = bool(incoming.translated_for) and facts_of(incoming.route.endpoint.dialect).ids_optional
        self._said: object = None
        self.turn: NewTurn | None = None

    @property
    def is_long(self) -> bool:
        return self.turn is not None and len(self.turn.fingerprint.calls) >= MANY_CALLS

    @cached_property
    def _opening(self) -> int:
        heard = None if self._previous else self._parsed.history.rounds[0].heard
        return opening_key(heard) if heard else 0

    def hear(self, reply: ReplySoFar) -> bool:
        """Returns True if the reply has new content. Finishing adds none, so it needs no commit of its own."""
        said = reply.id, list(map(_WHAT_IT_SAYS, reply.parts))
        is_news, self._said = said != self._said, said
        if self.turn and self.turn.hints and not is_news and reply.origin is not Origin.UNFINISHED_REPLY:
            self.turn = self.turn._replace(origin=reply.origin)
        else:
            prompting = self.turn.prompting if self.turn else self._parsed.prompting()
            self.turn = reply_turn(reply, prompting, self._previous, self._parsed.session, self._opening)
            if self._ids_may_change:
                self.turn = self.turn._replace(fingerprint=self.turn.fingerprint._replace(identified=False))
        return is_news

    def add_calls(self, parts: list[Part]) -> None:
        """A call that was added before may count twice until the reply ends. The turn is still recognised."""
        assert self.turn
        turn, said = self.turn, self.turn.fingerprint
        added = reply_turn(ReplySoFar("", parts, turn.origin), turn.prompting, None, "")
        said = said._replace(
            calls=said.calls + added.fingerprint.calls,
            names=said.names + added.fingerprint.names,
            signed=said.signed or added.fingerprint.signed,
            identified=said.identified or (added.fingerprint.identified and not self._ids_may_change),
        )
        # No new hints, since each would digest all the calls so far. The store keeps the turn's earlier keys.
        self.turn = turn._replace(fingerprint=said, keys=added.keys, later_keys=added.later_keys)
        self._said = None
