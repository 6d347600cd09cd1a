"""Fits a request to its destination. Each step depends on its input alone, so a prefix that held still holds.

`retarget` comes before pruning, which must see the real model and its parameters. `finish` comes after it, so that
turns and sessions are recognised from what the agent sent.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence

from wireprune.catalog import models
from wireprune.catalog.shifting import CROSS_HOST, AdaptationRow, adaptation_row
from wireprune.shifting import messages, ordering
from wireprune.shifting.destinations import Destination
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, without
from wireprune.wire import body as bodies
from wireprune.wire.body import Body, Slice
from wireprune.wire.dialects.base import Dialect
from wireprune.wire.parsing import Incoming, Parsed

_BETAS = "anthropic-beta"


def retarget(incoming: Incoming, to: Destination) -> Incoming:
    assert to.target
    if to.translates:  # its fields are written anew once it is pruned
        route = incoming.route._replace(provider=to.route.provider)
        return incoming._replace(route=route, retarget=dict, translated_for=to.author)
    row, dialect = _row(to), incoming.dialect
    model, limit = to.target.model, to.target.max_output or (row.max_output if row else None)

    def edit(fields: Json) -> Json:
        fields = dialect.with_model(fields, model, in_path=bool(to.route.model))
        fields = dialect.with_output_limit(fields, limit) if limit else fields
        return messages.with_budget(fields, keeps_adaptive=not row or row.keeps_adaptive)

    return incoming._replace(route=to.route, retarget=edit)


def finish(pruned: Parsed, sent: bytes, to: Destination) -> bytes:
    """`sent` is the pruned body."""
    row, dialect = _row(to), pruned.incoming.dialect
    is_strict = models.rules_for(to.route.provider, to.author).strict_order
    retargeted = pruned.incoming.retarget
    assert retargeted
    after = len(pruned.body.raw) - pruned.body.end
    body = pruned.body._replace(raw=sent, end=len(sent) - after)  # pruning changes nothing outside the history
    if row and messages.needs_folding(sent, row):
        body = _with_history(body, dialect, lambda entries: messages.folded(entries, row))
    if is_strict and body.entries:
        body = _with_history(body, dialect, lambda entries: ordering.bridged(entries, dialect))

    def edit(fields: Json) -> Json:
        fields = _anonymous(retargeted(fields), to) if to.crosses else retargeted(fields)
        return messages.without_features(fields, row) if row else fields

    return _edited(body, dialect, edit)


def header_changes(headers: Mapping[str, str], to: Destination) -> dict[str, str | None]:
    """By lower-case name. None removes a header."""
    changes: dict[str, str | None] = {}
    if to.crosses:
        changes = {name: None for name in headers if name not in CROSS_HOST.request_headers}
    patterns = [row.drops_betas] if (row := _row(to)) else []
    patterns += [CROSS_HOST.private_betas] if to.crosses else []
    if patterns and _BETAS in headers:
        betas = (beta.strip() for beta in headers[_BETAS].split(","))
        changes[_BETAS] = ",".join(b for b in betas if not any(pattern.search(b) for pattern in patterns)) or None
    return changes


def _row(to: Destination) -> AdaptationRow | None:
    return adaptation_row(to.adaptation, to.author.dialect)


def _with_history(body: Body, dialect: Dialect, edit: Callable[[Sequence[Slice]], Iterable[bytes]]) -> Body:
    entries = bodies.read(body.raw, dialect.history_paths, body.start).entries
    raw = body.replace_history([b",".join(edit(entries))])
    return body._replace(raw=raw, end=body.end + len(raw) - len(body.raw))


def _edited(body: Body, dialect: Dialect, edit: Callable[[Json], Json]) -> bytes:
    """The history is copied as bytes. The standard library reads the rest, since it keeps large integers exact."""
    outside = jsonio.dumps(edit(json.loads(body.raw[: body.start] + body.raw[body.end :])))
    start = bodies.locate(outside, dialect.history_paths)
    return outside if start is None else b"".join((outside[:start], body.raw[body.start : body.end], outside[start:]))


def _anonymous(fields: Json, to: Destination) -> Json:
    fields = without(fields, *CROSS_HOST.private_fields, *(CROSS_HOST.own_host_fields if to.is_other_host else ()))
    if isinstance(system := fields.get("system"), list):
        fields["system"] = [block for block in system if not _text(block).startswith(CROSS_HOST.private_system)]
    if isinstance(tools := fields.get("tools"), list):
        fields["tools"] = [t for t in tools if not (isinstance(t, dict) and t.get("type") in CROSS_HOST.private_tools)]
    return fields


def _text(block: object) -> str:
    return jsonio.string(block, "text") if isinstance(block, dict) else ""
