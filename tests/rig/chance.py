"""Random models, tools and users, for the property test and the stress run."""

from tests.double import Say
from tests.simulated import Result

TOOLS = ("read", "grep", "TodoWrite")


def random_model(rng):
    def script(seen):
        thinking = f"Weighing {seen.token()}."
        if seen.own_calls > 4 or rng.random() < 0.3:
            return Say(rng.choice(["Done.", f"Finished {seen.token()}."]), thinking)
        count = rng.choice([1, 1, 2, 3])
        calls = [(rng.choice(seen.tools), {"path": f"src/{seen.token()}.py", "limit": 5000}) for _ in range(count)]
        repeating = ["kimi"] if "moonshot" in seen.host and seen.dialect == "chat" else []
        text = rng.choice(["", "", "Let me look.", f"Looking into {seen.token()}."])
        return Say(text, thinking, calls, ids=rng.choice(["unique", "none", *repeating]))

    return script


def random_tool(rng):
    def run(name, args):
        lines = rng.choice([0, 1, 1, 5, 250])
        text = "".join(f"{number}: {args['path']} é [end of result]\n" for number in range(lines))
        return Result(text, failed=rng.random() < 0.1)

    return run


def random_settings(rng):
    head, tail = rng.choice([(1500, 500), (0, 0), (40, 10)])
    return {
        "mode": rng.choice(["elide", "elide", "keep", "drop"]),
        "style": rng.choice(["inline", "record", "native"]),
        "keep_whole": rng.randrange(4),
        "threshold": head + tail + rng.choice([0, 4000]),
        "head": head,
        "tail": tail,
        "recall": rng.random() < 0.2,
    }


def take_user_turn(rng, agent, number):
    if agent.awaits_prompt or rng.random() < 0.05:
        agent.prompt(rng.choice(["Go on.", f"Now do task {number}."]) if agent.history else f"Start on job {number}.")
