"""What models, tools and users say, and what providers make up. Much of it repeats, so that turns look alike."""

import json
from itertools import pairwise

from tests.double import Say
from tests.simulated import Result

TOOLS = ("read", "edit", "TodoWrite")
SUMMARY_REQUEST = "Write a summary of the conversation so far."
STOCK_ANSWER = "Done."
WORDS = ("payload", "could", "not", "be", "accepted", "field", "sorry", "unprocessable", "upstream", "see", "docs")


def model_says(rng, seen):
    thinking = f"Weighing {seen.token()}." if rng.random() < 0.85 or _must_think(seen) else None
    if rng.random() < 0.35:
        return Say(rng.choice([STOCK_ANSWER, f"Finished {seen.token()}."]), thinking)
    calls = [_call(rng.choice(TOOLS), f"src/{seen.token()}.py") for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    repeating = ["kimi"] if "moonshot" in seen.host and seen.dialect == "chat" else []
    text = rng.choice(["", "", "Let me look.", f"Looking into {seen.token()}."])
    return Say(text, thinking, calls, ids=rng.choice(["unique", "none", *repeating]))


def finishes(seen):
    return Say(f"Finished {seen.token()}.", f"Weighing {seen.token()}.")


def _call(tool, path):
    edit = {"new": _lines(path, "+", "    x = 1", 3)} if tool == "edit" else {}
    return tool, {"path": path, "limit": 5000, **edit}


def _lines(path, sign, words, count):
    """Each line has a mark of its own at both ends, which `arrivals.py` looks for."""
    tag = path[-9:-3]
    return "".join(f"{tag}{sign}{n} {words} {n}{sign}{tag}\n" for n in range(count))


def says_the_same(shared, rng, seen):
    """As another model that is given `shared` in the same state, though with its own reasoning and ids."""
    say = model_says(rng, seen)
    if shared.random() < 0.5:
        return Say(STOCK_ANSWER, say.thinking)
    return Say("", say.thinking, [("read", {"path": f"src/tok{shared.getrandbits(64):016x}.py"})], ids=say.ids)


def _must_think(seen):
    return any(maker in seen.model for maker in ("deepseek", "kimi", "mimo", "glm"))


def tool_gives(rng, args):
    lines = rng.choice([0, 1, 1, 7])
    return Result(_lines(args["path"], "-", f"{args['path'][4:-3]} é [end of result]", lines), rng.random() < 0.1)


def user_says(rng):
    return rng.choice(["Go on.", f"Now do task tok{rng.getrandbits(64):016x}."])


def _holds(words):
    return lambda exchange: words in json.dumps(exchange.body)


def _has(kind):
    return lambda exchange: any(block.kind == kind for block in exchange.blocks)


def _text_follows_a_result(exchange):
    return any(a.kind == "result" and (b.role, b.kind) == ("user", "text") for a, b in pairwise(exchange.blocks))


UNKNOWN_RULES = (
    *map(_holds, ("[result of", "[elided", "For context", "(continuing)", "(not available)", "skip_thought")),
    *map(_has, ("reasoning", "call")),
    _holds("Weighing"),
    _text_follows_a_result,
    lambda exchange: 0 < sum(block.kind == "call" for block in exchange.blocks) < 4,
    lambda exchange: len(exchange.blocks) % 5 == 0,
)
