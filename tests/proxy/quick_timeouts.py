"""A mitmproxy script that shortens the waits for a connection and for an agent that gives up."""

from wireprune.gateway import patience, upstream

assert patience.CONNECT_S == 10
patience.CONNECT_S, upstream.GIVEN_UP_S = 0.5, 0
