"""Sends the trials that have no reply yet, one at a time."""

from collections.abc import Callable, Sequence

from wireprune.evaluation.client import Client, RefusedError
from wireprune.evaluation.journal import Journal
from wireprune.evaluation.summary import Results
from wireprune.evaluation.trials import Trial
from wireprune.support.errors import UserError


def run(trials: Sequence[Trial], client: Client, journal: Journal, tell: Callable[[str], None]) -> Results:
    pending = [trial for trial in trials if journal.reply_to(trial) is None]
    answered = len(trials) - len(pending)
    tell(f"{len(pending)} requests to send to {client.url}; {answered} already answered in {journal.path}")
    refused_arms = set()
    for number, trial in enumerate(pending, start=1):
        tell(f"[{number}/{len(pending)}] {trial.label}")
        try:
            journal.add(trial, client.ask(trial.body))
            answered += 1
        except RefusedError as refusal:
            # Refusing one form of history is a finding. Refusing every form means that the set-up is wrong.
            refused_arms.add(trial.arm)
            if not answered and refused_arms == {each.arm for each in trials}:
                raise UserError(f"every arm was refused; check --model and --fields. {refusal}") from None
            tell(f"  refused: {refusal}")
    return [(trial, journal.reply_to(trial)) for trial in trials]
