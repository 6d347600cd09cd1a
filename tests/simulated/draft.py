"""A request before it has a dialect: the history as alternating user sides and turns."""

from dataclasses import dataclass, field

from tests.simulated.habits import Habits
from tests.simulated.history import Call, Prompt, Target, Turn

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}, "limit": {"type": "number"}}}
SKIP_VALIDATION = "skip_thought_signature_validator"


@dataclass
class UserSide:
    answered: tuple[Call, ...] = ()
    prompts: list[str] = field(default_factory=list)


@dataclass
class Draft:
    target: Target
    habits: Habits
    system: str
    tools: tuple[str, ...]
    stream: bool
    history: list

    def sides(self):
        sides = []
        for entry in self.history:
            if isinstance(entry, Prompt):
                self._add_prompt(sides, entry.text)
                continue
            turn = self.habits.echo(entry, self.target)
            sides.append(turn)
            if turn.calls:
                sides.append(UserSide(self.habits.result_order(turn.calls)))
        return sides

    def _add_prompt(self, sides, text):
        # These refuse a prompt straight after a result (C12, B10), so agents make up a turn between them.
        needs_bridge = "mistral" in self.target.host or "meta.llama" in self.target.model
        if needs_bridge and sides and isinstance(sides[-1], UserSide) and sides[-1].answered:
            sides.append(Turn("I have processed the tool results."))
        if not sides or isinstance(sides[-1], Turn):
            sides.append(UserSide())
        sides[-1].prompts.append(text)

    def gemini_signature(self, turn):
        skipping = self.habits.skip_signatures
        if turn.calls and (skipping == "all" or (skipping == "foreign" and turn.author != self.target)):
            return SKIP_VALIDATION
        return turn.thought and turn.thought.signature

    def declarations(self, schema_key):
        return [{"name": name, "description": f"Run {name}.", schema_key: PARAMETERS} for name in self.tools]
