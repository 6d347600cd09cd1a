"""Gathers what `next_attempt()` needs to know after a failure. It decides nothing."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from wireprune.catalog.shifting import CROSS_HOST
from wireprune.gateway.attempts import Attempt, Options
from wireprune.gateway.upstream import UpstreamReply, failures
from wireprune.pruning.pruner import Pruner
from wireprune.pruning.repairing import Refused, candidate_repairs, has_suspect_flaw
from wireprune.shifting.router import Router
from wireprune.wire.errors import UpstreamError


def failed_attempt(reply: UpstreamReply, error: UpstreamError, repairer: Pruner | None) -> Attempt:
    """`repairer` is None for a request that can have no other view."""
    prepared = reply.sent.prepared
    attempt = Attempt(reply.sent.to, prepared.repair, error, prepared.tests_guess, prepared.has_other_view)
    if error.may_hide_flaw and repairer:
        return attempt._replace(has_flaw=has_suspect_flaw(repairer.read_whole(prepared), error))
    return attempt


def options_after(
    replies: Sequence[UpstreamReply],
    repairer: Pruner | None,
    router: Router | None,
    *,
    may_retry: bool,
    over_websocket: bool,
) -> Options:
    attempts = failures(replies)
    last, sent = attempts[-1], replies[-1].sent
    parsed, repairs = sent.prepared.parsed, None
    if last.rules_out_view and repairer:
        pairs = zip(attempts, replies, strict=True)
        own = [Refused(reply.sent.prepared, each.error) for each, reply in pairs if each.is_refusal_by(last.target)]
        repairs = partial(candidate_repairs, own, repairer.read_whole(sent.prepared))
        if first := replies[-1].own_repairs(last.error):
            repairs = partial(islice, first)
    fallbacks = router.fallbacks(last.target, last.error) if router else []  # always: a dry run logs them
    return Options(
        fallbacks=fallbacks if may_retry else (),
        repairs=repairs,
        refit=router.refitted(last.target, sent.body, last.error) if router and may_retry else None,
        is_delta=parsed.fields.is_delta,
        resends=over_websocket or parsed.incoming.dialect.resends_lost_history,
        has_effects=any(map(parsed.body.fields.get, CROSS_HOST.host_bound_fields)),
    )
