"""Orders the steps of a request and of its reply, and holds the caches. It knows nothing of mitmproxy."""

from wireprune.engine.engine import Engine
from wireprune.engine.exchange import Exchange
from wireprune.engine.prepared import Prepared

__all__ = ["Engine", "Exchange", "Prepared"]
