"""Checks a prefix move against the reported usage, since a checksum can differ where a cache sees no change."""

from collections.abc import Sequence

from wireprune.model.requests import LoggedRequest, PrefixMove, Usage

LOOK_BACK = 64  # how many earlier requests are enough to judge one
_NEARLY_ALL = 0.98  # caches work in blocks, so a few tokens at the end miss in any case
_BEYOND_THE_INSTRUCTIONS = 0.95  # a cache hit rate this high shows that tools and instructions didn't change


def confirmed_move(request: LoggedRequest, earlier: Sequence[LoggedRequest]) -> PrefixMove | None:
    """The request's prefix move, or None if the cache served the old prefix anyway.

    `earlier` holds the conversation's earlier requests.
    """
    move, usage = request.move, request.usage
    if not move or not usage or not usage.cache_read:
        return move
    if move.at < 0 and usage.cache_read >= _BEYOND_THE_INSTRUCTIONS * usage.prompt:
        return None
    sizes = [
        _cacheable(other.usage) for other in earlier[-LOOK_BACK:] if other.usage and other.target == request.target
    ]
    # A request smaller than the cache hit was a side request, such as a title, and not this one's predecessor.
    followed = [size for size in sizes if size >= usage.cache_read]
    if not followed:
        return None if sizes else move
    return None if usage.cache_read >= _NEARLY_ALL * followed[-1] else move


def _cacheable(usage: Usage) -> int:
    """The tokens that the request left in the cache.

    If writes are reported, plain input came after the last cache marker and doesn't count.
    """
    return usage.cache_read + usage.cache_write if usage.cache_write else usage.prompt
