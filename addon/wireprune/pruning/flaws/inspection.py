"""What one walk through a view knows, and what it has found."""

from functools import cached_property

from wireprune.catalog.models import call_ids
from wireprune.model.decisions import ReasoningField
from wireprune.model.flaws import Flaw, FlawKind
from wireprune.model.history import Entry, Kind, parts_of
from wireprune.pruning.planning.policy import Policy
from wireprune.pruning.rendering.formats import PLAIN
from wireprune.wire.call_fields import CALL_FIELDS

_NARRATION = 2  # stored repairs keep this wording, whichever narration is the newest


class Inspection:
    def __init__(self, policy: Policy, keys: frozenset[int], answered: int = 0) -> None:
        """With `keys` it repairs those flaws, and with none it looks for all."""
        self.policy, self.keys, self._answered = policy, keys, answered
        self.dialect, self.fields = policy.parsed.incoming.dialect, CALL_FIELDS[policy.parsed.target.dialect]
        self.format = PLAIN._replace(
            version=_NARRATION,
            reasoning_field=policy.rules.reasoning_field,
            strict_order=policy.rules.strict_order,
            call_ids=call_ids(policy.target),
        )
        self.flaws: list[Flaw] = []
        self.reasoning_fields: dict[Entry, ReasoningField] = {}  # for assistant entries that a repair adds
        self.start = self._end = 0  # of the piece under way, in the agent's history
        self._places: dict[Entry, int] = {}

    def begin(self, entries: list[Entry]) -> None:
        self._places = {entry: place for place, entry in enumerate(entries)}

    def enter_piece(self, start: int, end: int) -> None:
        self.start, self._end = start, end

    def is_last(self, entry: Entry) -> bool:
        return self._places.get(entry) == len(self._places) - 1

    @cached_property
    def image_count(self) -> int:
        return sum(piece.kind is Kind.IMAGE for part in parts_of(self._places) for piece in (part, *part.media))

    def note(self, kind: FlawKind, entry: Entry, *keys: int, must_be_named: bool = False) -> None:
        place, is_answered = self._places.get(entry, 0), self._end <= self._answered
        self.flaws.append(Flaw(kind, frozenset(keys), place, is_answered, must_be_named))

    def repairs(self, kind: FlawKind, entry: Entry) -> bool:
        """Notes a flaw of a kind that is repaired wherever it occurs, and says whether this view repairs it."""
        self.note(kind, entry, key := kind.key())
        return key in self.keys
