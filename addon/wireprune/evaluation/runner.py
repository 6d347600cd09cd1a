"""Takes each trial to its end, one request at a time, and sends only those that have no reply yet."""

from collections.abc import Callable, Sequence

from wireprune.evaluation.client import Client, RefusedError, Reply
from wireprune.evaluation.journal import Journal
from wireprune.evaluation.trials import MAX_STEPS, Attempt, Request, Trial
from wireprune.support.errors import UserError


def run(
    trials: Sequence[Trial], client: Client, journal: Journal, show_progress: Callable[[str], None]
) -> list[Attempt]:
    firsts = {trial.first_request.digest: journal.reply_to(trial.first_request) for trial in trials}
    answered = sum(reply is not None for reply in firsts.values())
    show_progress(
        f"{len(firsts) - answered} requests to send to {client.url}; {answered} already answered in {journal.path}. "
        f"Each of the {len(trials)} trials may take {MAX_STEPS - 1} more."
    )
    attempts: list[Attempt] = []
    for number, trial in enumerate(trials, start=1):
        replies: list[Reply] = []
        request: Request | None = trial.first_request
        try:
            while request:
                reply = journal.reply_to(request)
                if reply is None:
                    show_progress(f"[{number}/{len(trials)}] {trial.label}, step {request.step}")
                    reply = client.ask(request.body)
                    journal.add(request, reply)
                    answered += 1
                replies.append(reply)
                request = trial.next_request(replies)
        except RefusedError as refusal:
            attempts.append(Attempt(trial, replies, refused=True))
            # Refusing one form of history is a finding. Refusing every form means that the set-up is wrong.
            if not answered and {each.trial.arm for each in attempts} == {each.arm for each in trials}:
                raise UserError(f"every arm was refused; check --model and --fields. {refusal}") from None
            show_progress(f"  refused: {refusal}")
        else:
            attempts.append(Attempt(trial, replies))
    return attempts
