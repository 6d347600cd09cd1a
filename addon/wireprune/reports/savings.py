"""Estimates: how many tokens a rewrite removed, and what the request would have used without it."""

from wireprune.catalog.endpoints import facts_of
from wireprune.model.requests import LoggedRequest, Usage

BYTES_PER_TOKEN = 4
_PLAUSIBLE = (2, 8)  # images and server-held history put a request's own ratio outside these


def reports_cache(request: LoggedRequest) -> bool:
    return facts_of(request.target.dialect).reports_cache


def tokens_removed(request: LoggedRequest) -> int:
    """Negative where the narration is longer than what it replaced."""
    if not request.answered:
        return 0
    usage = request.usage if reports_cache(request) else None
    ratio = request.bytes_sent / max(1, usage.prompt) if usage else 0
    plausible = _PLAUSIBLE[0] <= ratio <= _PLAUSIBLE[1]
    return round((request.bytes_given - request.bytes_sent) / (ratio if plausible else BYTES_PER_TOKEN))


def unpruned_usage(request: LoggedRequest, usage: Usage, earlier: LoggedRequest | None) -> Usage:
    """A token that the model's `earlier` request also lacked would have come from the cache. Others would be new."""
    removed, removed_earlier = tokens_removed(request), tokens_removed(earlier) if earlier else 0
    prompt, cached = max(0, usage.prompt + removed), usage.cache_read
    before = earlier.usage if earlier else None
    if request.move and request.move.by == "wireprune" and before and (before.cache_read or before.cache_write):
        cached = before.prompt + removed_earlier  # the miss is wireprune's doing, so it counts against it
    elif cached:
        cached += sorted((0, removed_earlier, removed))[1]
    cached = max(0, min(cached, prompt))
    if not usage.cache_write:
        return usage._replace(input=prompt - cached, cache_read=cached)
    plain = min(usage.input, prompt - cached)
    written = prompt - cached - plain
    return Usage(plain, cached, written, usage.output, round(written * usage.cache_write_1h / usage.cache_write))
