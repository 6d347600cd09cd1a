"""Whether a request can be translated for a target, and the path and headers that it then goes with."""

from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from wireprune.catalog.translation import TRANSLATED
from wireprune.model.history import Author
from wireprune.settings.shift import Target
from wireprune.shifting.context import RequestContext, holds_host_bound
from wireprune.support.jsonio import Json, child, number, objects, string
from wireprune.wire.body import unwrapped
from wireprune.wire.parsing import parse

_CREDENTIALS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


def obstacle(context: RequestContext, target: Target) -> str:
    """Why the target can't take the request even in translation, or nothing."""
    parsed, asked = context.parsed, context.asked.dialect
    fields = unwrapped(parsed.body.fields)
    if asked not in TRANSLATED or target.dialect not in TRANSLATED:
        return f"it speaks {target.dialect}, and a request in {asked} can't be translated to that"
    if not target.url:
        return f"it speaks {target.dialect}, and the request is in {asked}, so it needs a url"
    row = TRANSLATED[asked]
    if row.binary_paths.search(context.address.path):
        return "a translated reply can't be written in this endpoint's binary frames"
    if parsed.incoming.route.endpoint.compacts or (context.kind == "compaction" and is_host_bound(context)):
        return "the agent asks its own host for an encrypted summary, which no other host can make"
    if field := next(filter(fields.get, row.bound_fields), None):
        return f"the request sets `{field}`, which has no form in {target.dialect}"
    config = child(fields, "generationConfig", "generation_config") or fields
    kinds = config.get("modalities") or config.get("responseModalities") or config.get("response_modalities")
    if isinstance(kinds, list) and any(str(kind).lower() != "text" for kind in kinds):
        return "the request asks for an image or for sound, and a translated reply has only text and calls"
    if number(config, "n", "candidateCount", "candidate_count") > 1:
        return "the request asks for several answers, and a translated reply has one"
    if any(b'"%s"' % kind.encode() in parsed.incoming.raw and _has_item(context, kind) for kind in row.bound_items):
        return "the history refers to items that only its own host stores"
    return ""


def is_host_bound(context: RequestContext) -> bool:
    """As for any other host, but a sub-agent's message in plain words can go, since it becomes user text."""
    return context.is_host_bound and holds_host_bound(
        [node for node in _history(context) if not _is_plain_message(node)]
    )


def goes_on_with(context: RequestContext, target: Author) -> bool:
    """Whether the target wrote the last turn and nothing host-bound is new, so the rest need not be searched again."""
    return bool(context.last_turn and context.last_turn.author == target) and not context.may_end_host_bound


def path_for(target: Target, *, streams: bool) -> str:
    row = TRANSLATED[target.dialect]
    ending = row.stream_path if streams and row.stream_path else row.path
    return urlsplit(target.url).path + ending.format(model=quote(target.model.removeprefix("models/"), "@"))


def with_key_header(target: Target) -> Target:
    if "key_header" in target.model_fields_set:
        return target
    return target.model_copy(update={"key_header": TRANSLATED[target.dialect].key_header})


def headers_for(target: Target, given: Mapping[str, str], *, shares_key: bool) -> dict[str, str]:
    """All of a translated request's headers, but for the target's own key."""
    kept = ("user-agent", *(_CREDENTIALS if shares_key else ()))
    headers = {name: given[name] for name in kept if name in given}
    return headers | {"content-type": "application/json"} | TRANSLATED[target.dialect].headers


def _has_item(context: RequestContext, kind: str) -> bool:
    return any(node.get("type") == kind for node in _history(context))


def _history(context: RequestContext) -> list[Json]:
    return [entry.node for entry in parse(context.parsed.incoming, context.parsed.body.start).body.entries]


def _is_plain_message(node: Json) -> bool:
    """Ciphertext has no spaces."""
    texts = (string(part, "encrypted_content") for part in objects(node, "content"))
    return node.get("type") == "agent_message" and all(" " in text for text in texts if text)
