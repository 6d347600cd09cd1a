"""The ways real agents change a reply before they send it back. Each is a pure function of the turn and the target."""

import json
import re
from dataclasses import dataclass, fields, replace

IDS_OPTIONAL = {"gemini", "ollama"}
CHOICES = {
    "ids": ("keep", "clean", "suffix", "replace", "drop"),
    "foreign_thinking": ("keep", "drop", "text"),
    "skip_signatures": ("never", "foreign", "all"),
    "session_header": (None, "x-session-id", "x-claude-code-session-id", "session-id"),
}


@dataclass(frozen=True)
class Habits:
    ids: str = "keep"
    foreign_thinking: str = "keep"
    skip_signatures: str = "never"  # Whose calls get skip_thought_signature_validator on Gemini.
    session_header: str | None = None
    respace_arguments: bool = False  # Other spacing, and keys in reverse order.
    float_arguments: bool = False  # 5000 becomes 5000.0.
    reverse_results: bool = False
    cache_markers: bool = False  # On the last two messages, so they move with every request.
    system_messages: bool = False  # After each prompt in an Anthropic history.

    @classmethod
    def random(cls, rng):
        return cls(**{field.name: rng.choice(CHOICES.get(field.name, (False, True))) for field in fields(cls)})

    def echo(self, turn, target):
        """The turn as this agent sends it to `target`."""
        foreign = turn.author != target
        calls = tuple(
            replace(
                call,
                id=self._call_id(call, turn.author, target),
                args=self._arguments(call.args),
                item_id=call.item_id if not foreign or self.foreign_thinking == "keep" else None,
            )
            for call in turn.calls
        )
        if not foreign or self.foreign_thinking == "keep":
            return replace(turn, calls=calls)
        spoken = [turn.thought.text] if turn.thought and self.foreign_thinking == "text" else []
        return replace(
            turn, calls=calls, thought=None, item_id=None, text="\n\n".join(filter(None, [*spoken, turn.text]))
        )

    def arguments_text(self, args):
        return json.dumps(args, separators=(", ", ": ") if self.respace_arguments else (",", ":"))

    def result_order(self, calls):
        # Without ids, order is all that pairs a result with its call.
        return calls[::-1] if self.reverse_results and all(call.id for call in calls) else calls

    def _call_id(self, call, author, target):
        optional = target.dialect in IDS_OPTIONAL
        if optional and self.ids == "drop":
            return None
        if self.ids == "replace" and author.dialect in IDS_OPTIONAL:
            return call.local_id
        if self.ids == "replace" and author != target:
            return call.local_id[-9:]  # The hash that agents make for Mistral.
        if not call.id:
            return None if optional else call.local_id
        if author == target or self.ids in {"keep", "drop"}:
            return call.id
        suffix = f"|{call.item_id or call.local_id}" if self.ids == "suffix" else ""
        return re.sub(r"[^a-zA-Z0-9_-]", "_", call.id + suffix)[: 40 if target.dialect == "chat" else 64]

    def _arguments(self, args):
        if self.float_arguments:
            args = {key: float(value) if type(value) is int else value for key, value in args.items()}
        return dict(reversed(args.items())) if self.respace_arguments else args
