"""An estimate of what a request would have used without the rewrite."""

from wireprune.model.requests import LoggedRequest, Usage
from wireprune.wire.tokens import tokens_removed


def unpruned_usage(request: LoggedRequest, usage: Usage, earlier: LoggedRequest | None) -> Usage:
    """Estimates the request's usage had it not been pruned.

    Removed tokens that the model's `earlier` request also lacked would have come from the cache. The others would have
    been new input.
    """
    removed, removed_earlier = tokens_removed(request), tokens_removed(earlier) if earlier else 0
    prompt, cached = max(0, usage.prompt + removed), usage.cache_read
    before = earlier.usage if earlier else None
    if request.move and request.move.by == "wireprune" and before and (before.cache_read or before.cache_write):
        cached = before.prompt + removed_earlier  # wireprune caused this cache miss, so it lowers the saving
    elif cached:
        cached += sorted((0, removed_earlier, removed))[1]
    cached = max(0, min(cached, prompt))
    if not usage.cache_write:
        return usage._replace(input=prompt - cached, cache_read=cached)
    plain = min(usage.input, prompt - cached)
    written = prompt - cached - plain
    return Usage(plain, cached, written, usage.output, round(written * usage.cache_write_1h / usage.cache_write))
