"""A mitmproxy script that shortens the waits for a TLS handshake and for an agent that gives up.

A plain connection keeps its full time, so that a slow machine can't make a host that works time out.
"""

from wireprune.gateway import call, patience, upstream

assert patience.CONNECT_S == 10
upstream.GIVEN_UP_S = 0
_connecting = call.Call.connecting


def _connecting_briefly(self):
    patience.CONNECT_S = 0.5 if self.sent.to.address.scheme == "https" else 60
    return _connecting(self)


call.Call.connecting = _connecting_briefly
