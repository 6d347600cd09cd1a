"""Cures for a refused history. Only known refusals are cured, and only by a change that reaches the wire."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wireprune import body as bodies
from wireprune import jsonio, prune
from wireprune.decisions import Flag
from wireprune.history import Kind, parts_of
from wireprune.provenance.session_map import Origin
from wireprune.prune import Step
from wireprune.rewrite import Rewrite

STATUSES = (400, 404, 422)
type Remedy = Callable[[Rewrite, str], str]  # changes decisions, and says how


def _unbind_thinking(rewrite: Rewrite, error: str) -> str:
    """From the block that the error names on, since all later thinking is bound to that block too."""
    position = re.search(r"messages\.(\d{1,9})\.", error)
    dialect, sent = rewrite.incoming.dialect, rewrite.sent
    entries = bodies.read(sent, dialect.history_paths, bodies.locate(sent, dialect.history_paths)).entries
    # A gateway's index counts its own translation of the history.
    start = int(position[1]) if position and rewrite.target.dialect in ("anthropic", "converse") else 0
    later = {s for part in parts_of(dialect.read(e.node) for e in entries[start:]) for s in part.signatures if s}
    flags = Flag.UNSIGNED | (Flag.UNSIGNED_WHEN_OFF if rewrite.policy.settings.mode == "off" else Flag.NONE)
    for step in rewrite.steps:
        if any(later.intersection(part.signatures) for turn in step.turns for part in turn.parts):
            _flag(step, flags)
    return "removed thinking that was bound to another prefix"


def _unbind_all_thinking(rewrite: Rewrite, error: str) -> str:
    return _unbind_thinking(rewrite, "")


def _narrate_unrecorded(rewrite: Rewrite, error: str) -> str:
    _narrate(rewrite, lambda step: not step.author or not rewrite.policy.is_native(step.author))
    return "treated history that it had not recorded as foreign"


def _narrate_adopted(rewrite: Rewrite, error: str) -> str:
    _narrate(rewrite, lambda step: any(turn.record and turn.record.origin == Origin.HISTORY for turn in step.turns))
    return "treated history that it had not recorded as foreign"


def _narrate_blank(rewrite: Rewrite, error: str) -> str:
    """The blank text may as well be the user's, which no narration mends."""
    parts = (part for s in rewrite.steps if not s.decision.format for turn in s.turns for part in turn.parts)
    if any(part.kind is Kind.TEXT and not part.text.strip() for part in parts):
        return _narrate_unrecorded(rewrite, error)
    return ""


def _narrate_unsigned(rewrite: Rewrite, error: str) -> str:
    _narrate(rewrite, lambda step: Flag.UNSIGNED in step.decision.flags)
    return "narrated a tool loop that had lost its thinking"


def _remove_reasoning(rewrite: Rewrite, error: str) -> str:
    _unsign(rewrite.steps)
    return "removed reasoning that the provider can no longer read"


def _fill_reasoning(rewrite: Rewrite, error: str) -> str:
    _reformat(rewrite, reasoning_field="filler")
    return "gave foreign messages the reasoning field that the provider requires"


def _clear_reasoning(rewrite: Rewrite, error: str) -> str:
    _reformat(rewrite, reasoning_field="absent")
    return "removed a reasoning field that the provider refuses"


def _order_strictly(rewrite: Rewrite, error: str) -> str:
    _reformat(rewrite, strict_order=True)
    return "kept narration apart from tool results, as the provider requires"


def _lose_compaction(rewrite: Rewrite, error: str) -> str:
    _narrate(rewrite, lambda step: step.has(Kind.COMPACTION))
    for step in rewrite.steps:
        if step.has(Kind.COMPACTION) and step.decision.format:
            _flag(step, Flag.COMPACTION_LOST)
    return "replaced a compaction item that the provider can't read, so the context before it is lost to this model"


def _narrate(rewrite: Rewrite, chosen: Callable[[Step], bool]) -> None:
    stretch: list[Step] = []
    steps = [*rewrite.steps, None]
    for index, step in enumerate(steps):
        if step and not step.decision.format and not step.out_of_reach and chosen(step):
            stretch.append(step)
        elif stretch:
            prune.plan_stretch(stretch, rewrite.policy)
            if rewrite.binds_thinking:
                _unsign([later for later in rewrite.steps[index:] if not chosen(later)])
            stretch = []


def _reformat(rewrite: Rewrite, **rule: Any) -> None:
    for step in rewrite.steps:
        if format_ := step.decision.format:
            step.decision = replace(step.decision, format=format_._replace(**rule))


def _unsign(steps: list[Step]) -> None:
    for step in steps:
        if step.has(Kind.REASONING) or any(part.bare for turn in step.turns for part in turn.parts):
            _flag(step, Flag.UNSIGNED)


def _flag(step: Step, flags: Flag) -> None:
    if not step.out_of_reach and (not step.decision.format or flags == Flag.COMPACTION_LOST):
        step.decision = replace(step.decision, flags=step.decision.flags | flags)


def _refusal(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_BOUND = _refusal("bound to a different conversation")
# The first row that matches decides. Its remedies are tried in order until the request changes.
_CURES: tuple[tuple[re.Pattern[str], tuple[Remedy, ...]], ...] = (
    (_BOUND, (_unbind_thinking, _unbind_all_thinking)),
    (
        _refusal(r"encrypted content for item cmp_", r"invalid .{0,30}in .?compaction.? block"),
        (_lose_compaction,),
    ),
    (
        _refusal(
            r"invalid .?(signature|data).? in .?(redacted_)?thinking",
            r"thinking\.signature: field required",
            r"(corrupted|invalid) thought.?signature|thought.?signature.{0,40}(not valid|base64 decoding failed)",
            r"invalid_encrypted_content|encrypted content .{0,100}could not be (verified|decrypted)",
            r"encrypted (reasoning|content).{0,80}different model",
            r"content.: array too long\. expected an array with maximum length 0",
            r"item with id .rs_\w+. not found",
        ),
        (_narrate_unrecorded, _remove_reasoning, _lose_compaction),
    ),
    (
        _refusal(r"reasoning_content.{0,80}(must be passed back|is missing)"),
        (_narrate_unrecorded, _fill_reasoning, _narrate_adopted),
    ),
    (
        _refusal(
            r"reasoning(_content|_details)?.{0,20}is unsupported",
            r"extra_forbidden.{0,120}reasoning|reasoning.{0,120}extra inputs are not permitted",
        ),
        (_narrate_unrecorded, _clear_reasoning, _remove_reasoning),
    ),
    (
        _refusal(r"expected .?thinking.? or .?redacted_thinking", r"must start with a thinking block"),
        (_narrate_unrecorded, _narrate_unsigned),
    ),
    (
        _refusal(
            r"unexpected role .user. after role .tool",
            r"roles must alternate",
            r"conversation blocks and tool result blocks cannot",
        ),
        (_order_strictly, _narrate_unrecorded),
    ),
    (
        _refusal(
            r"missing a thought.?signature",
            r"tool_?use(\.id|id).{0,80}(should match pattern|failed to satisfy)",
            r"tool_use.? ids must be unique",
            r"server_tool_use\.name",
            r"invalid .?encrypted_(content|index).? in",
            r"tool call id was .{0,200} but must be",
            r"invalid .(input|messages)\[\d+\]\S{0,20}[._]id.: ",
            r"was provided without its required",
            r"toolconfig field must be defined",
        ),
        (_narrate_unrecorded, _narrate_adopted),
    ),
    (
        _refusal(r"text content blocks must (be non-empty|contain non-whitespace)|the text field .{0,80}is blank"),
        (_narrate_blank,),
    ),
)


def remedies_for(error: Any, mode: str) -> tuple[str, tuple[Remedy, ...]]:
    """The error as text, and what may cure it. In mode `off` only misfit thinking is cured."""
    text = jsonio.dumps(error).decode()[:20_000].replace("\\", "")
    cures = _CURES[:1] if mode == "off" else _CURES
    return text, next((remedies for refusal, remedies in cures if refusal.search(text)), ())


def cure(rewrite: Rewrite, error: str, remedies: tuple[Remedy, ...]) -> str:
    """Changes the decisions of a whole history. Returns what was done, or nothing if nothing would differ."""
    refused = rewrite.sent
    for remedy in remedies:
        done = remedy(rewrite, error)
        rewrite.write()
        if rewrite.sent != refused:
            return done
    return ""
