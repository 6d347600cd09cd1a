"""Stores and counts the one reply that the agent got for a request."""

from wireprune.gateway.gateway import Gateway
from wireprune.gateway.upstream import UpstreamReply
from wireprune.support.notices import logger


def count(gateway: Gateway, reply: UpstreamReply, *, interrupted: bool) -> None:
    prepared, exchange, totals = reply.sent.prepared, reply.exchange, gateway.totals
    if not exchange:
        return
    with gateway.fail_open:
        if not reply.status:
            exchange.begin_reply(0)
        exchange.close(interrupted=interrupted)
    totals["requests"] += 1
    totals["switches"] += bool(prepared.switched_from)
    totals["rewritten"] += bool(prepared.body)
    totals["bytes_removed"] += len(prepared.given) - len(prepared.sent)
    if prepared.repair_steps and exchange.is_answered:
        totals["repairs"] += 1
        logger.warning("wireprune: %s refused the history, so wireprune %s", prepared.target.model, prepared.repair)
