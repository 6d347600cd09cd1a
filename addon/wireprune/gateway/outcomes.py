"""What a finished request means for the conversation's next one."""

from collections.abc import Sequence

from wireprune.gateway.attempts import Attempt, Options, Try, next_attempt
from wireprune.gateway.late_failures import LateFailures
from wireprune.gateway.upstream import UpstreamReply, failures
from wireprune.shifting.router import Router


def note_outcome(router: Router, late_failures: LateFailures, replies: Sequence[UpstreamReply]) -> None:
    """Unless the last reply has failed, it went on to the agent as an answer, or the agent gave up on it."""
    reply, context = replies[-1], router.context
    to = reply.sent.to
    if reply.failure:
        if reply.failure.error.kind == "policy":
            router.refused_on_policy(to)
        return
    if not (error := reply.late_error()):
        if reply.has_ended or (reply.exchange and reply.exchange.reply.finished):
            late_failures.clear(context, to.author)
            router.answered(to)
        return
    if error.kind == "policy":
        router.refused_on_policy(to)
    router.skip_peer_check()
    attempt = Attempt(to, None, error, is_late=True, is_repeat=late_failures.add(context, to.author, error))
    step = next_attempt([*failures(replies), attempt], Options(router.fallbacks(to, error)))
    if isinstance(step, Try):
        router.fall_back(to, error, step.target)
