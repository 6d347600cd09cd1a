"""Fits a request to its destination. Each step depends on its input alone, so a prefix that held still holds.

`retarget` comes before pruning, which must see the real model and its parameters. `finish` comes after it, so that
turns and sessions are recognised from what the agent sent.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from wireprune.catalog.shifting import CROSSING, AdaptationRow, adaptation_row
from wireprune.shifting import messages
from wireprune.shifting.destinations import Destination
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, without
from wireprune.wire import body as bodies
from wireprune.wire.body import Body
from wireprune.wire.dialects.base import Dialect
from wireprune.wire.parsing import Incoming, Parsed

_BETAS = "anthropic-beta"


def retarget(parsed: Parsed, to: Destination) -> Incoming:
    assert to.target
    incoming, row = parsed.incoming, _row(to)
    model, limit = to.target.model, to.target.max_output or (row.max_output if row else None)

    def edit(fields: Json) -> Json:
        fields = incoming.dialect.with_model(fields, model, in_path=bool(to.route.model))
        fields = incoming.dialect.with_output_limit(fields, limit) if limit else fields
        return messages.with_budget(fields, keeps_adaptive=not row or row.keeps_adaptive)

    return replace(incoming, route=to.route, raw=_edited(parsed.body, incoming.dialect, edit))


def finish(pruned: Parsed, sent: bytes, to: Destination) -> bytes:
    """`sent` is the pruned body."""
    row, dialect = _row(to), pruned.incoming.dialect
    if not row and not to.crosses:
        return sent
    start, after = pruned.body.start, len(pruned.body.raw) - pruned.body.end
    body = replace(pruned.body, raw=sent, end=len(sent) - after)  # pruning changes nothing outside the history
    if row and messages.needs_folding(sent, row):
        entries = bodies.read(sent, dialect.history_paths, start).entries
        raw = body.replace_history([b",".join(messages.folded(entries, row))])
        body = replace(body, raw=raw, end=len(raw) - after)

    def edit(fields: Json) -> Json:
        fields = _anonymous(fields) if to.crosses else fields
        return messages.without_features(fields, row) if row else fields

    return _edited(body, dialect, edit)


def header_changes(headers: Mapping[str, str], to: Destination) -> dict[str, str | None]:
    """By lower-case name. None removes a header."""
    changes: dict[str, str | None] = {}
    if to.crosses:
        changes = {name: None for name in headers if name not in CROSSING.request_headers}
    patterns = [row.drops_betas] if (row := _row(to)) else []
    patterns += [CROSSING.private_betas] if to.crosses else []
    if patterns and _BETAS in headers:
        betas = (beta.strip() for beta in headers[_BETAS].split(","))
        changes[_BETAS] = ",".join(b for b in betas if not any(pattern.search(b) for pattern in patterns)) or None
    return changes


def _row(to: Destination) -> AdaptationRow | None:
    return adaptation_row(to.adaptation, to.author.dialect)


def _edited(body: Body, dialect: Dialect, edit: Callable[[Json], Json]) -> bytes:
    """The history is copied as bytes. The standard library reads the rest, since it keeps large integers exact."""
    outside = jsonio.dumps(edit(json.loads(body.raw[: body.start] + body.raw[body.end :])))
    start = bodies.locate(outside, dialect.history_paths)
    return outside if start is None else b"".join((outside[:start], body.raw[body.start : body.end], outside[start:]))


def _anonymous(fields: Json) -> Json:
    fields = without(fields, *CROSSING.private_fields)
    if isinstance(system := fields.get("system"), list):
        fields["system"] = [block for block in system if not _text(block).startswith(CROSSING.private_system)]
    if isinstance(tools := fields.get("tools"), list):
        fields["tools"] = [t for t in tools if not (isinstance(t, dict) and t.get("type") in CROSSING.private_tools)]
    return fields


def _text(block: object) -> str:
    return jsonio.string(block, "text") if isinstance(block, dict) else ""
