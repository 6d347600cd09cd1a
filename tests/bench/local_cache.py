"""How much of each prompt a real server finds in its cache, over the turns after a model switch.

    python -m tests.bench.local_cache --base-url http://127.0.0.1:8080/v1 --model NAME

A request goes: agent, `wireprune serve` (in its arms), the provider double, the server. The server reads every
prompt after the switch and reports its cached tokens. The double then answers with a scripted call in place of the
model's reply, so that every arm has the same conversation.
"""

import argparse
import sys
import tempfile
import uuid
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from tests.double import Provider, serve
from tests.rig import wireprune_serve
from wireprune.evaluation.client import Client
from wireprune.evaluation.tools import DEFINITIONS
from wireprune.support.errors import UserError
from wireprune.support.terminal import show, table

OLD_MODEL = "the-model-before-the-switch"
OLD_RESULT_LINES = (75, 75, 4, 4)  # The first two results are long enough for wireprune to trim.
NEW_RESULT_LINES = (4,) * 20
WINDOW = 5


class Usage(NamedTuple):
    prompt: int
    cached: int


def unchanged(messages):
    return messages


def sliding_window(messages):
    """The usual way to prune: only the latest results stay, whoever asked for them."""
    stale = [message for message in messages if message["role"] == "tool"][:-WINDOW]
    return [message | {"content": "[old result removed]"} if message in stale else message for message in messages]


@contextmanager
def wireprune(style, upstream):
    flags = ("--mode", f"reverse:{upstream}", "--set", f"style={style}")
    with tempfile.TemporaryDirectory() as home, wireprune_serve(home, *flags) as proxy:
        yield proxy.url


ARMS = {
    "untouched": (nullcontext, unchanged),
    "wireprune, inline": (partial(wireprune, "inline"), unchanged),
    "wireprune, record": (partial(wireprune, "record"), unchanged),
    "sliding window": (nullcontext, sliding_window),
}


def log_file(turn, lines):
    line = "INFO the background worker number {} finished processing scheduled message {} without problems"
    return "\n".join(line.format(turn, number) for number in range(lines))


def usage_of(server, body):
    usage = server.post(body | {"max_tokens": 1}).get("usage") or {}
    try:
        return Usage(usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"])
    except (KeyError, TypeError):
        raise UserError(f"{server.url} does not report usage.prompt_tokens_details.cached_tokens") from None


def measure(server, model, route, prune):
    """The server's usage for each request after the switch."""
    provider, usages = Provider(), []
    # A first line that the server has never seen, so that no arm inherits a cache. Digits have a fixed token count.
    run = str(uuid.uuid4().int)[-12:]
    messages = [
        {"role": "system", "content": f"{run}\nYou are a coding agent."},
        {"role": "user", "content": "Read each worker's log and report any problem."},
    ]
    turns = [(OLD_MODEL, lines) for lines in OLD_RESULT_LINES] + [(model, lines) for lines in NEW_RESULT_LINES]
    with serve(provider) as double, route(double.url) as url:
        agent = Client(f"{url}/v1")
        for turn, (author, lines) in enumerate(turns):
            provider.say(f"Reading log {turn}.", calls=[("read", {"path": f"logs/worker-{turn}.log"})])
            reply = agent.post({"model": author, "tools": DEFINITIONS, "messages": prune(messages)})
            if author == model:
                usages.append(usage_of(server, provider.ledger[-1].body))
            said = reply["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": log_file(turn, lines)}
            messages += [said, result]
    return usages


def row(arm, usages):
    first, *later = usages
    prompt, cached = map(sum, zip(*later, strict=True))
    processed = sum(usage.prompt - usage.cached for usage in usages)
    return [arm, f"{first.prompt:,}", f"{prompt:,}", f"{cached:,}", f"{cached / prompt:.1%}", f"{processed:,}"]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base-url", required=True, metavar="URL", help="of a Chat Completions API")
    parser.add_argument("--model", required=True, metavar="NAME")
    args = parser.parse_args(arguments)
    rows = [["tokens", "first prompt", "later prompts", "cached of those", "share", "processed in all"]]
    try:
        for arm, (route, prune) in ARMS.items():
            print(f"{arm}: {len(NEW_RESULT_LINES)} requests", file=sys.stderr)
            rows.append(row(arm, measure(Client(args.base_url), args.model, route, prune)))
    except UserError as error:
        sys.exit(str(error))
    show(table(rows))


if __name__ == "__main__":
    main()
