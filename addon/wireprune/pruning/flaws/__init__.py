"""Finds and repairs the flaws of a rendered view. One walk does both, so whatever is found can be repaired.

A view is walked in pieces, split at the boundaries where a checkpoint may be made. A piece's repair depends only on
that piece and on the flaw keys in the plan. So a repaired view only grows, and a checkpoint can stand for its start.
"""

from itertools import pairwise

from wireprune.model.flaws import Flaw
from wireprune.model.history import Entry, Role, assemble
from wireprune.model.plans import View
from wireprune.pruning.flaws.blanks import repair_blank_input, repair_text
from wireprune.pruning.flaws.calls import CallRepairer
from wireprune.pruning.flaws.images import repair_images
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.pruning.flaws.results import ResultRepairer, split_by_message
from wireprune.pruning.planning.policy import Policy
from wireprune.support import jsonio


def repair_flaws(view: View, keys: frozenset[int], policy: Policy, skipped: int = 0) -> View:
    """`skipped` is the number of the history's entries that a checkpoint stands for."""
    return _walk(view, Inspection(policy, keys), skipped) if keys else view


def find_flaws(view: View, policy: Policy, answered: int) -> list[Flaw]:
    """Needs a whole view, with no checkpoint. The target has answered the history's first `answered` entries."""
    inspection = Inspection(policy, frozenset(), answered)
    _walk(view, inspection, 0)
    return inspection.flaws


def _walk(view: View, inspection: Inspection, skipped: int) -> View:
    given, dialect = inspection.policy.parsed.entries, inspection.dialect
    indexes = {entry: index for index, entry in enumerate(given)}
    # Where each piece starts: in the view, and in the agent's history.
    edges = [(0, 0), *((each.position, indexes[each.round.said[0]]) for each in view.boundaries)]
    read = [_read_again(entry, inspection) for entry in view.entries]
    inspection.begin(read)
    calls, results = CallRepairer(inspection), ResultRepairer(inspection)
    entries: list[Entry] = []
    starts = []
    for (start, first), (end, last) in pairwise([*edges, (len(read), len(given))]):
        starts.append(len(entries))
        inspection.enter_piece(skipped + first, skipped + last)
        piece = [_repair_input(entry, inspection) for entry in read[start:end]]
        for whole in assemble(piece).rounds:
            for round_ in split_by_message(whole, inspection):
                changed = calls.repair(round_)
                entries += repair_text(round_, changed, inspection)
                entries += results.repair(round_, changed)
    for entry in entries:
        if not entry.raw:
            entry.node = dialect.write(entry, inspection.reasoning_fields.get(entry))
            entry.raw = jsonio.dumps(entry.node)
    boundaries = [each._replace(position=start) for each, start in zip(view.boundaries, starts[1:], strict=True)]
    return view._replace(entries=entries, boundaries=boundaries)


def _repair_input(entry: Entry, inspection: Inspection) -> Entry:
    if entry.role is Role.ASSISTANT:
        return entry
    return repair_blank_input(repair_images(entry, inspection), inspection)


def _read_again(entry: Entry, inspection: Inspection) -> Entry:
    """Parses a rendered entry afresh, since its parts may still have the ids and names that the agent sent."""
    read = inspection.dialect.read(entry.node or {})
    read.raw = entry.raw
    return read
