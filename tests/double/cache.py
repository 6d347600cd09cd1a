"""A prefix cache for each model, block by block, with no minimum size and no expiry."""

import hashlib

from tests.double.exchange import Usage
from tests.double.wire import canonical, dump

REPORTS_WRITES = {"anthropic", "converse"}


def tokens(data):
    return (len(data) + 3) // 4


def _has_breakpoint(body):
    """In OpenAI's explicit mode, a request that marks nothing is not cached (R24)."""
    explicit = (body.get("prompt_cache_options") or {}).get("mode") == "explicit"
    return not explicit or b'"prompt_cache_breakpoint":{' in dump(body)


class PrefixCache:
    def __init__(self):
        self._prefixes = set()

    def clear(self):
        self._prefixes.clear()

    def charge(self, exchange):
        """The usage of this prompt, which is cached from now on unless it was only counted."""
        running = hashlib.sha256(f"{exchange.route.dialect}|{exchange.signer}".encode())
        read = fresh = 0
        caches = _has_breakpoint(exchange.body)
        for block in exchange.blocks:
            content = canonical(block.wire)
            running.update(block.role.encode() + content)
            if block.kind == "call":
                running.update(dump(block.value.args))  # Key order counts here (A37).
            prefix = running.digest()
            if caches and prefix in self._prefixes:
                read += tokens(content)
            else:
                fresh += tokens(content)
                if caches and not exchange.counting:
                    self._prefixes.add(prefix)
        if exchange.counting:
            return Usage(input=read + fresh)
        if exchange.route.dialect in REPORTS_WRITES:
            return Usage(cache_read=read, cache_write=fresh)
        return Usage(input=fresh, cache_read=read)
