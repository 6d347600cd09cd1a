"""A mitmproxy script that shortens the wait before a held attempt's headers, so that no test takes ten seconds."""

from wireprune.gateway import call

assert call.KEEP_ALIVE_S <= 10
call.KEEP_ALIVE_S = 0.1
