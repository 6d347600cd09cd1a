"""What a finished request means for the conversation's next one."""

from collections.abc import Sequence

from wireprune.gateway.attempts import Attempt, Options, Try, next_attempt
from wireprune.gateway.strikes import Strikes
from wireprune.gateway.upstream import UpstreamReply
from wireprune.shifting.router import Router


def note_outcome(router: Router, strikes: Strikes, failed: Sequence[Attempt], reply: UpstreamReply | None) -> None:
    """`reply` is one that went on to the agent as an answer, or that the agent gave up on. It has been stored."""
    if not reply:
        if failed[-1].error.kind == "policy":
            router.refused_on_policy(failed[-1].target)
        return
    to, context = reply.sent.to, router.context
    if not (error := reply.late_error()):
        if reply.has_ended or (reply.exchange and reply.exchange.reply.finished):
            strikes.clear(context, to.author)
            router.answered(to)
        return
    if error.kind == "policy":
        router.refused_on_policy(to)
    router.look_ahead()
    attempt = Attempt(to, None, error, is_late=True, is_repeat=strikes.add(context, to.author, error))
    step = next_attempt([*failed, attempt], Options(router.fallbacks(to, error)))
    if isinstance(step, Try):
        router.fall_back(to, error, step.target)
