"""A provider counts only what it was sent, so the tokens that a rewrite removed are estimated from bytes."""

import re

from wireprune.catalog.endpoints import facts_of
from wireprune.model.requests import LoggedRequest

BYTES_PER_TOKEN = 4
FEWEST_BYTES_PER_TOKEN = 3.5  # for what must fit, since code takes more tokens than prose
_ENCODED = re.compile(rb'(?:"|base64,)([A-Za-z0-9+/=_-]{6000,}+)(?=")')
_MEDIA_BYTES = 6000  # of text that takes about as many tokens as an image
_LEAST_VARIETY = 30  # fewer different characters than this is a ruler or a digest, and not base64
_PLAUSIBLE = (2, 8)  # images and server-held history put a request's own ratio outside these


def text_size(body: bytes) -> int:
    """A request's size in bytes of text. An image's tokens don't follow from the length of its base64."""
    runs = (run[1] for run in _ENCODED.finditer(body))
    return len(body) - sum(len(run) - _MEDIA_BYTES for run in runs if len(set(run[:_MEDIA_BYTES])) >= _LEAST_VARIETY)


def may_exceed(body: bytes, tokens: int) -> bool:
    most = tokens * FEWEST_BYTES_PER_TOKEN
    return len(body) > most and text_size(body) > most


def reports_cache(request: LoggedRequest) -> bool:
    return facts_of(request.target.dialect).reports_cache


def tokens_sent(request: LoggedRequest) -> int:
    """The prompt's tokens as reported, or else estimated from bytes.

    A server that reports no cache hits counts only what it had to read, so its figure is not used.
    """
    reported = request.usage.prompt if request.usage and reports_cache(request) else 0
    return reported or round(request.bytes_sent / BYTES_PER_TOKEN)


def tokens_removed(request: LoggedRequest) -> int:
    """An estimate of the tokens that pruning removed. Negative if the narration is longer than what it replaced."""
    if not request.answered:
        return 0
    usage = request.usage if reports_cache(request) else None
    ratio = request.bytes_sent / max(1, usage.prompt) if usage else 0
    plausible = _PLAUSIBLE[0] <= ratio <= _PLAUSIBLE[1]
    return round((request.bytes_given - request.bytes_sent) / (ratio if plausible else BYTES_PER_TOKEN))
