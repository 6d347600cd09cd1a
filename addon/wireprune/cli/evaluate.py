import argparse
import json
import os
import re
import sys
from dataclasses import asdict
from pathlib import Path

from wireprune.evaluation import report, runner
from wireprune.evaluation.arms import ARMS
from wireprune.evaluation.client import Client
from wireprune.evaluation.journal import Journal
from wireprune.evaluation.recommendation import recommend
from wireprune.evaluation.suite import load_handoffs
from wireprune.evaluation.summary import summarise
from wireprune.evaluation.tools import Json
from wireprune.evaluation.trials import plan_trials
from wireprune.support.errors import UserError
from wireprune.support.terminal import printable, show

_RESERVED_FIELDS = {"model", "messages", "tools", "stream"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base-url", required=True, metavar="URL", help="of a Chat Completions API, such as http://127.0.0.1:8080/v1")
    add("--model", required=True, metavar="NAME", help="the model that takes over")
    add("--api-key-env", metavar="VARIABLE", help="the environment variable with the key; default: send none")
    add("--half", choices=("tune", "report"), help="one half of the suite; default: both")
    add("--arm", action="append", choices=ARMS, help="repeat it for several; default: all")
    add(
        "--fields",
        type=_fields,
        default='{"temperature": 0, "max_tokens": 1024}',
        metavar="JSON",
        help="the other fields of each request; default: %(default)s",
    )
    add("--results", type=Path, metavar="FILE", help="keeps the replies, to resume; default: wireprune-eval-NAME.jsonl")
    add("--json", action="store_true", help="print the figures as JSON")


def main(args: argparse.Namespace) -> int:
    client = Client(args.base_url, _api_key(args.api_key_env))
    journal = Journal(args.results or _default_results(args.model), args.model)
    handoffs = load_handoffs(args.half)
    arms = [arm for arm in ARMS if arm in (args.arm or ARMS)]
    trials = plan_trials(handoffs, arms, {"model": args.model} | args.fields, client.url)
    attempts = runner.run(trials, client, journal, _show_progress)
    summaries, recommendation = summarise(attempts), recommend(attempts)
    if args.json:
        run = {"model": args.model, "half": args.half, "fields": args.fields, "handoffs": len(handoffs)}
        figures = {arm: asdict(summary) for arm, summary in summaries.items()}
        print(json.dumps(run | {"arms": figures, "recommendation": asdict(recommendation)}, indent=2))
    else:
        show(f"{args.model}, {len(handoffs)} handoffs\n\n{report.as_text(summaries, recommendation)}")
    return 0


def _fields(text: str) -> Json:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise argparse.ArgumentTypeError('must be one JSON object, such as {"max_tokens": 64}')
    if reserved := fields.keys() & _RESERVED_FIELDS:
        raise argparse.ArgumentTypeError(f"can't set {', '.join(sorted(reserved))}")
    return fields


def _api_key(variable: str | None) -> str:
    if variable is None:
        return ""
    if not os.environ.get(variable):
        # The message doesn't quote the argument, since the user may have given the key itself.
        raise UserError("--api-key-env takes the name of an environment variable, and that one is not set")
    return os.environ[variable]


def _default_results(model: str) -> Path:
    return Path(f"wireprune-eval-{re.sub(r'[^\w.-]+', '-', model)}.jsonl")


def _show_progress(progress: str) -> None:
    print(printable(progress), file=sys.stderr)
