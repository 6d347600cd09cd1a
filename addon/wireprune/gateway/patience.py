"""What an attempt is allowed before it counts as failed: time to connect, time to show content, or no content."""

import re
from ipaddress import ip_address

from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.support.jsonio import Json, child, string

CONNECT_S = 10
STALL_S, SILENT_WORK_S = 120, 600
_LOCAL_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net")
# After a tool's result, Claude may find nothing to add: platform.claude.com/docs/en/api/handling-stop-reasons.
_ENDS_IN_SILENCE = re.compile("claude|opus|sonnet|haiku|fable", re.IGNORECASE)
_LONG_EFFORTS = ("high", "xhigh", "max")


def stall_s(setting: float | None, context: RequestContext, to: Destination) -> float | None:
    """None for no limit. A plain reply shows nothing until it is whole, and a local model may take minutes to load."""
    if context.kind == "warm-up" or context.parsed.body.fields.get("background"):
        return None
    if setting:
        return setting
    if not context.is_streamed or _is_local(to.address.host):
        return None
    may_hide_thoughts = to.translates and to.author.dialect == "chat"
    return SILENT_WORK_S if may_hide_thoughts or _works_in_silence(context) else STALL_S


def may_be_empty(context: RequestContext, to: Destination) -> bool:
    """Whether a model that works may end its reply to this request with nothing said."""
    fields = context.parsed.body.fields
    if context.kind == "warm-up" or fields.get("stop") or _generation(fields).get("stopSequences"):
        return True
    is_prefilled = not context.parsed.history.rounds[-1].heard and not context.parsed.fields.prompt
    return is_prefilled or (context.in_loop and _ENDS_IN_SILENCE.search(to.author.model) is not None)


def _generation(fields: Json) -> Json:
    return child(child(fields, "request") or fields, "generationConfig")


def _is_local(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.lower().endswith(_LOCAL_DOMAINS)


def _works_in_silence(context: RequestContext) -> bool:
    """Chat Completions and Gemini may send no event while the model thinks. Nor may a server that compacts."""
    fields = context.parsed.body.fields
    thinking = child(_generation(fields), "thinkingConfig")
    hides_thoughts = bool(thinking) and thinking.get("thinkingBudget") != 0 and not thinking.get("includeThoughts")
    return hides_thoughts or string(fields, "reasoning_effort") in _LONG_EFFORTS or context.parsed.declares_compaction
