"""When an attempt counts as failed: its time-outs to connect and to show content, and whether it may end empty."""

from functools import lru_cache
from ipaddress import ip_address

from wireprune.catalog.agents import COMPACTION_ITEMS
from wireprune.catalog.failures import SILENCE
from wireprune.gateway.commands import Send
from wireprune.model.history import parts_of
from wireprune.shifting.context import RequestContext
from wireprune.shifting.destinations import Destination
from wireprune.support.jsonio import Json, child, string
from wireprune.wire.body import unwrapped
from wireprune.wire.parsing import Parsed

CONNECT_S = 10
STALL_S = 120
SILENT_WORK_S = 600  # in place of STALL_S, where the server works long and streams nothing meanwhile
_LOCAL_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net")


def stall_s(setting: float | None, context: RequestContext, sent: Send) -> float | None:
    """None for no limit. An unstreamed reply shows nothing until it is whole, and a local model is slow to load."""
    if context.kind == "warm-up" or context.parsed.body.fields.get("background"):
        return None
    if setting:
        return setting
    if not context.is_streamed or _is_local(sent.to.address.host):
        return None
    return SILENT_WORK_S if _hides_long_thought(sent) or _server_compacts(context.parsed) else STALL_S


def may_be_empty(context: RequestContext, to: Destination) -> bool:
    """Whether a model that works may end its reply to this request with nothing said."""
    fields = context.parsed.body.fields
    if context.kind == "warm-up" or fields.get("stop") or _generation(fields).get("stopSequences"):
        return True
    is_prefilled = not context.parsed.history.rounds[-1].heard and not context.parsed.fields.prompt
    # A target that takes over inside a loop has made no call yet, so its silence can't mean that it is done.
    takes_over = to.author != context.asked and not (context.last_turn and context.last_turn.author == to.author)
    may_be_done = context.in_loop and not takes_over and SILENCE.may_end_empty.search(to.author.model) is not None
    return is_prefilled or may_be_done


def _generation(fields: Json) -> Json:
    return child(unwrapped(fields), "generationConfig")


@lru_cache
def _is_local(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.lower().endswith(_LOCAL_DOMAINS)


def _hides_long_thought(sent: Send) -> bool:
    """Other dialects send an event when thinking starts. Chat Completions and Gemini may send none till it ends."""
    author, fields = sent.to.author, sent.prepared.parsed.body.fields
    if author.dialect == "chat" and not SILENCE.streams_thoughts.search(author.model):
        if sent.to.translates:  # `fields` are in the agent's dialect
            return any(f'"reasoning_effort":"{level}"'.encode() in (sent.body or b"") for level in SILENCE.long_efforts)
        return string(fields, "reasoning_effort") in SILENCE.long_efforts
    thinking = child(_generation(fields), "thinkingConfig")
    if sent.to.translates or thinking.get("includeThoughts"):
        return False
    budget = thinking.get("thinkingBudget")
    is_long_budget = isinstance(budget, int) and (budget < 0 or budget > SILENCE.long_budget)  # -1 is no limit
    return is_long_budget or string(thinking, "thinkingLevel").lower() in SILENCE.long_efforts


def _server_compacts(parsed: Parsed) -> bool:
    """A summary that the agent asks for in a prompt streams like any reply. One that the server makes comes whole."""
    has_trigger = any(part.name in COMPACTION_ITEMS for part in parts_of(parsed.history.rounds[-1].heard))
    return has_trigger or parsed.incoming.route.endpoint.compacts or bool(parsed.body.fields.get("compaction"))
