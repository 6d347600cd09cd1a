"""Which of a refused view's flaws to repair, in what order, and whether each repair is sure or a guess.

- The likeliest kind is repaired alone, so that flaws which the provider accepts stay. Then the next kind, then all.
- A kind that the target has answered before is no suspect, unless the error points at it.
- A repair is sure where the provider refused the request, or failed on a flaw that few providers take.
- Leaving out an image loses something, so that is sure only if the error is about an image.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wireprune.catalog.flaws import IMAGES
from wireprune.model.flaws import Flaw, FlawKind
from wireprune.pruning.planning.repairs import Priority, Repair
from wireprune.wire.errors import UpstreamError

_IMAGE_KINDS = (FlawKind.BAD_IMAGE, FlawKind.MISLABELLED_IMAGE)


def suspects(flaws: Sequence[Flaw], error: UpstreamError) -> list[Flaw]:
    """The likeliest first."""
    flaws = [flaw for flaw in flaws if not flaw.must_be_named or is_named(flaw, error)]
    if error.kind == "context":
        return [flaw for flaw in flaws if flaw.kind is FlawKind.BAD_IMAGE and not flaw.is_answered]
    accepted = {flaw.kind for flaw in flaws if flaw.is_answered} - {*_IMAGE_KINDS}
    found = [flaw for flaw in flaws if is_named(flaw, error) or not (flaw.is_answered or flaw.kind in accepted)]
    return sorted(found, key=lambda flaw: (not is_named(flaw, error), flaw.kind.is_often_accepted, -flaw.place))


def likely_repairs(flaws: Sequence[Flaw], error: UpstreamError, base: Repair) -> list[Repair]:
    """The repairs to try, in order. Each adds to `base`, the repair whose view was refused."""
    likely = suspects(flaws, error)
    kinds = list(dict.fromkeys(flaw.kind for flaw in likely))
    tries = [[kind] for kind in kinds[:2]] + ([kinds] if kinds[1:] else [])
    return [_repair(_of_kinds(flaws, likely, chosen), error, base) for chosen in tries]


def unlikely_repairs(flaws: Sequence[Flaw], error: UpstreamError, base: Repair) -> list[Repair]:
    """A guess for a provider that has grown stricter: it repairs the flaws that were answered, too."""
    likely = suspects(flaws, error)
    chosen = [flaw for flaw in flaws if flaw in likely or flaw.kind is not FlawKind.BAD_IMAGE]
    if len(chosen) == len(likely):
        return []
    guessed = (*base.guessed, "repair_turns", "drop_bad_images")
    return [replace(base, guessed=guessed, flaws=base.flaws.union(chosen), priority=Priority.LIKELY)]


def _of_kinds(flaws: Sequence[Flaw], likely: list[Flaw], kinds: Collection[FlawKind]) -> list[Flaw]:
    """All flaws of these kinds, but of images only the suspects."""
    return [flaw for flaw in flaws if flaw.kind in kinds and (flaw.kind not in _IMAGE_KINDS or flaw in likely)]


def is_named(flaw: Flaw, error: UpstreamError) -> bool:
    """Whether the error points at the flaw."""
    if flaw.kind in _IMAGE_KINDS:
        return bool(IMAGES.words.search(error.message))
    return error.item == flaw.place


def _repair(flaws: list[Flaw], error: UpstreamError, base: Repair) -> Repair:
    repair = replace(base, flaws=base.flaws.union(flaws))
    if lossless := [flaw for flaw in flaws if flaw.kind is not FlawKind.BAD_IMAGE]:
        is_sure = error.blames_history or not all(flaw.kind.is_often_accepted for flaw in lossless)
        repair = repair.with_known("repair_turns") if is_sure else repair.with_guessed("repair_turns")
    if images := [flaw for flaw in flaws if flaw.kind is FlawKind.BAD_IMAGE]:
        is_sure = is_named(images[0], error)
        repair = repair.with_known("drop_bad_images") if is_sure else repair.with_guessed("drop_bad_images")
    return repair
