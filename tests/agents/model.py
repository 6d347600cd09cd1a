"""The scripted model: it has the agent run shell commands, one a turn, and then answers."""

from collections import deque
from dataclasses import dataclass

from tests.double import Say

LINES = 320  # About 7,700 characters: past wireprune's threshold, and short of any agent's own.


@dataclass(frozen=True)
class Listing:
    """A command with long output. Its lines don't occur in the command, so only a real run can yield them."""

    token: str

    @property
    def command(self):
        return f"seq -f {self.token}-%03g {LINES}"

    @property
    def lines(self):
        return [f"{self.token}-{number:03}" for number in range(1, LINES + 1)]

    @property
    def middle(self):
        return self.lines[LINES // 2]


class Model:
    def __init__(self, agent):
        self._agent = agent
        self.steps = deque()  # Each is a callable from Seen to a Say, or to a failure.
        self.listings = []
        self.thoughts = []  # Of (host, text).
        self.answer = None

    def __call__(self, seen):
        if not seen.tools:  # A title, or the like.
            return Say("Listing lines")
        return self.steps.popleft()(seen) if self.steps else self._finish(seen)

    def list_lines(self, seen):
        self.listings.append(Listing(seen.token()))
        return self.run(seen, self.listings[-1].command)

    def run(self, seen, command):
        text = "" if seen.own_calls else f"Looking into {seen.token()}."
        name, arguments = self._agent.shell_call(command)
        if isinstance(arguments, str) and seen.dialect != "responses":  # only Responses has freeform tools
            (parameter,) = _parameters_of(name, seen.body)
            arguments = {parameter: arguments}
        return Say(text, self._think(seen), [(name, arguments)])

    def _think(self, seen):
        self.thoughts.append((seen.host, f"Weighing {seen.token()}."))
        return self.thoughts[-1][1]

    def _finish(self, seen):
        self.answer = f"Finished {seen.token()}."
        return Say(self.answer, self._think(seen))


def _parameters_of(name, body):
    """As a request in Anthropic's, Chat's or Gemini's dialect declares them."""
    declared = [
        each for tool in body["tools"] for each in tool.get("functionDeclarations", [tool.get("function", tool)])
    ]
    tool = next(each for each in declared if each["name"] == name)
    return (tool.get("input_schema") or tool.get("parameters") or tool["parametersJsonSchema"])["properties"]
