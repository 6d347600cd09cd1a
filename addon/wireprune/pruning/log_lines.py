"""What the log says of a request. It waits for the reply, which brings the provider's own figures."""

from collections.abc import Sequence

from wireprune.model.history import Author
from wireprune.model.requests import LoggedRequest, PrefixMove
from wireprune.support.notices import logger
from wireprune.wire.tokens import reports_cache, tokens_removed, tokens_sent


def tell_switch(request: LoggedRequest, source: Author, earlier: Sequence[LoggedRequest]) -> None:
    previous = next((other for other in reversed(earlier) if other.answered), None)
    if previous and previous.switched and previous.target == request.target:
        return  # a retry is the same switch
    target, counts, after = request.target, request.counts, tokens_sent(request)
    before = max(0, after + tokens_removed(request))
    old, new = (f"{a.model} ({a.provider})" if source.model == target.model else a.model for a in (source, target))
    done = f"calls removed: {counts.calls_removed:,}, results trimmed: {counts.results_trimmed:,}"
    logger.info("wireprune: switch from %s to %s: %s, tokens: about %s", old, new, done, f"{before:,} to {after:,}")


def tell_move(request: LoggedRequest, move: PrefixMove) -> None:
    usage = request.usage if reports_cache(request) else None
    served = f"; {usage.cache_read:,} of {usage.prompt:,} tokens came from the cache" if usage else ""
    logger.info("wireprune: %s: %s%s", request.target.model, move, served)
