"""Fits a request to its destination. Each step depends only on its input, so a cached prefix stays the same.

`retarget` comes before pruning, which must see the real model and its parameters. `finish` comes after it, so that
turns and sessions are recognised from what the agent sent.
"""

import json
from collections.abc import Mapping
from functools import partial

from wireprune.catalog import models
from wireprune.catalog.shifting import CROSS_HOST, AdaptationRow, adaptation_row
from wireprune.shifting import messages, parameters
from wireprune.shifting.destinations import Destination
from wireprune.shifting.histories import Histories, Steps
from wireprune.support import jsonio
from wireprune.support.jsonio import Json, without
from wireprune.support.notices import Notices
from wireprune.wire import body as bodies
from wireprune.wire.body import Body
from wireprune.wire.dialects import DIALECTS
from wireprune.wire.parsing import Incoming, Parsed

_BETAS = "anthropic-beta"
# Fields that an adaptation may drop and the user would miss, each with its name in the log.
_LOSSES = {
    ("output_config", "format"): "their output schema, in a conversation that release 0.2.0 shifted",
    ("output_config", "effort"): "`output_config.effort`",
    ("speed",): "`speed`",
}
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19  # it may be past 64 bits, where orjson rounds


def retarget(incoming: Incoming, to: Destination, notices: Notices) -> Incoming:
    assert to.target
    if to.translates:  # its fields are written anew once it is pruned
        route = incoming.route._replace(provider=to.route.provider, is_local=to.route.is_local)
        return incoming._replace(route=route, retarget=dict, translated_for=to.author)
    row, dialect = _row(to), incoming.dialect
    model, limit = to.target.model, to.target.max_output or (row.max_output if row else None)

    def edit(fields: Json) -> Json:
        fields = dialect.with_model(fields, model, in_path=bool(to.route.model))
        fields = dialect.with_output_limit(fields, limit) if limit else fields
        fields = parameters.with_budget(fields, keeps_adaptive=not row or row.keeps_adaptive)
        return parameters.fitted(fields, to.fits.all, partial(_log_change, notices, to))

    return incoming._replace(route=to.route, retarget=edit)


class Fitter:
    """The last step before a request leaves for a target. It remembers recent histories."""

    def __init__(self, notices: Notices) -> None:
        self._notices, self._histories = notices, Histories()

    def finish(self, pruned: Parsed, sent: bytes, to: Destination) -> bytes:
        """For a request in the agent's own dialect. `sent` is the pruned body."""
        after = len(pruned.body.raw) - pruned.body.end
        body = pruned.body._replace(raw=sent, end=len(sent) - after)  # pruning changes nothing outside the history
        outside, retargeted = sent[: body.start] + sent[body.end :], pruned.incoming.retarget
        assert retargeted
        if _LONG_NUMBER in outside.translate(_DIGITS_AS_ZERO):
            body = body._replace(fields=retargeted(json.loads(outside)))
        row = _row(to)
        is_strict = models.rules_for(to.route.provider, to.author).strict_order
        steps = _steps(to)._replace(folds=row.name if row else None, bridges=is_strict)
        rejoins = bool(row and not row.keeps_effects and messages.needs_folding(outside, row))  # as 0.2.0 did
        return self._written(body, to, steps, rejoins=rejoins)

    def fit(self, body: Body, to: Destination) -> bytes:
        """For a body that was written in the target's dialect. Its entries need not have been read."""
        fields, steps = parameters.fitted(body.fields, to.fits.all, partial(_log_change, self._notices, to)), _steps(to)
        if fields is body.fields and steps.are_none:
            return body.raw
        return self._written(body._replace(fields=fields), to, steps)

    def _written(self, body: Body, to: Destination, steps: Steps, *, rejoins: bool = False) -> bytes:
        say, fields = partial(_log_change, self._notices, to), body.fields
        history = self._histories.fit(memoryview(body.raw)[body.start : body.end], steps, rejoins=rejoins)
        for change in sorted(history.changes):
            say(change)
        if history.effects:
            fields = parameters.fitted(messages.with_effects(fields, history.effects), to.fits.all, say)
        if to.crosses and not to.translates:
            fields = _anonymous(fields, to)
        if row := _row(to):
            given, fields = fields, messages.without_features(fields, row)
            for path, loss in _LOSSES.items():
                if jsonio.at(given, path) and not jsonio.at(fields, path):
                    say(f"without {loss}")
        outside = jsonio.dumps(fields)
        start = bodies.locate(outside, DIALECTS[steps.dialect].history_paths)
        return outside if start is None else b"".join((outside[:start], *history.pieces, outside[start:]))


def header_changes(headers: Mapping[str, str], to: Destination) -> dict[str, str | None]:
    """By lower-case name. None removes a header."""
    changes: dict[str, str | None] = {}
    if to.crosses:
        changes = {name: None for name in headers if name not in CROSS_HOST.request_headers}
    patterns = [row.drops_betas] if (row := _row(to)) else []
    patterns += [CROSS_HOST.private_betas] if to.crosses else []
    refused = tuple(fit.subject for fit in to.fits.all if fit.action == "beta")
    if _BETAS in headers and (patterns or any(name in headers[_BETAS] for name in refused)):
        betas = (beta for beta in map(str.strip, headers[_BETAS].split(",")) if not beta.startswith(refused))
        changes[_BETAS] = ",".join(b for b in betas if not any(pattern.search(b) for pattern in patterns)) or None
    return changes


def _row(to: Destination) -> AdaptationRow | None:
    must_fold = any(fit.action == "fold" for fit in to.fits.learnt)
    return adaptation_row(to.adaptation, to.author.dialect) or (
        adaptation_row("previous-2", to.author.dialect) if must_fold else None
    )


def _steps(to: Destination) -> Steps:
    fits = to.fits.all
    roles = sorted((fit.subject, str(fit.values[0])) for fit in fits if fit.action == "role")  # developer, then system
    return Steps(to.author.dialect, roles=tuple(roles), notes_images=any(fit.action == "images" for fit in fits))


def _log_change(notices: Notices, to: Destination, change: str) -> None:
    notices.warn(f"so that {to.author.model} accepts them, its requests go {change}")


def _anonymous(fields: Json, to: Destination) -> Json:
    fields = without(fields, *CROSS_HOST.private_fields, *(CROSS_HOST.own_host_fields if to.is_other_host else ()))
    if isinstance(system := fields.get("system"), list):
        fields["system"] = [block for block in system if not _text(block).startswith(CROSS_HOST.private_system)]
    if isinstance(tools := fields.get("tools"), list):
        fields["tools"] = [t for t in tools if not (isinstance(t, dict) and t.get("type") in CROSS_HOST.private_tools)]
    return fields


def _text(block: object) -> str:
    return jsonio.string(block, "text") if isinstance(block, dict) else ""
