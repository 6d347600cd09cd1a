"""A checksum can differ where a cache sees no difference, so the usage that a provider reports has the last word."""

from collections.abc import Sequence

from wireprune.model.requests import LoggedRequest, PrefixMove, Usage

LOOK_BACK = 64  # how many earlier requests are enough to judge one
_NEARLY_ALL = 0.98  # caches work in blocks, so a few tokens at the end miss in any case
_BEYOND_THE_INSTRUCTIONS = 0.95  # a hit rate that new tools or instructions rule out


def confirmed_move(request: LoggedRequest, earlier: Sequence[LoggedRequest]) -> PrefixMove | None:
    """Its move, unless the cache served what the target was sent before. `earlier` is its conversation so far."""
    move, usage = request.move, request.usage
    if not move or not usage or not usage.cache_read:
        return move
    if move.at < 0 and usage.cache_read >= _BEYOND_THE_INSTRUCTIONS * usage.prompt:
        return None
    sizes = [
        _cacheable(other.usage) for other in earlier[-LOOK_BACK:] if other.usage and other.target == request.target
    ]
    # One that is smaller than the hit is not the request that this one follows, but a title or a probe.
    followed = [size for size in sizes if size >= usage.cache_read]
    if not followed:
        return None if sizes else move
    return None if usage.cache_read >= _NEARLY_ALL * followed[-1] else move


def _cacheable(usage: Usage) -> int:
    """Where writes are reported, plain input stood after the last cache marker."""
    return usage.cache_read + usage.cache_write if usage.cache_write else usage.prompt
