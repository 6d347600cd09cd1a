"""Flaws in a call's own fields: its arguments, its name and its id."""

import re
from typing import Any

from wireprune.catalog.endpoints import facts_of
from wireprune.catalog.flaws import CALLS
from wireprune.model.flaws import FlawKind
from wireprune.model.history import Entry, Kind, Part, Round
from wireprune.pruning.flaws.inspection import Inspection
from wireprune.pruning.rendering.formats import call_rewriter_for
from wireprune.support.jsonio import Json
from wireprune.wire.call_fields import has_bare_constant
from wireprune.wire.dialects.base import parse_arguments

_NO_NAME = "unnamed_tool"
_PLAIN_NAME = re.compile(f"{CALLS.name_characters}{{1,{CALLS.longest_name}}}")
_PLAIN_ID = re.compile(f"{CALLS.id_characters}+")
_ODD_IN_NAME = re.compile(f"(?!{CALLS.name_characters}).", re.DOTALL)


class CallRepairer:
    def __init__(self, inspection: Inspection) -> None:
        self._inspection, self._fields = inspection, inspection.fields
        self._first_uses: dict[str, tuple[int, int]] = {}
        self._place = -1, 0  # of the latest call: its piece's start, and its number there

    def repair(self, round_: Round) -> dict[Part, Part]:
        """Each call and result that changes, with what it becomes."""
        changed: dict[Part, Part] = {}
        ids: set[str] = set()
        for entry in round_.said:
            for call in entry.parts:
                if call.kind is Kind.CALL and is_ordinary(call, entry, self._inspection):
                    if (new := self._repaired(call, entry, ids)) is not call:
                        changed[call] = new
                    ids.add(call.id)
        for pair in round_.call_results:
            if pair.result and pair.call in changed:
                changed[pair.result] = self._fields.following(pair.result, pair.call, changed[pair.call])
        return changed

    def _repaired(self, call: Part, entry: Entry, ids: set[str]) -> Part:
        inspection, fields = self._inspection, self._fields
        start, number = self._place
        self._place = (start, number + 1) if start == inspection.start else (inspection.start, 0)
        if not fields.has_sound_arguments(call) and inspection.repairs(FlawKind.ARGUMENTS, entry):
            call = fields.with_arguments(call, _as_object(call.arguments, fields.arguments_of(call)))
        name = fields.name_of(call)
        if (kind := self._flaw_of_name(name)) and inspection.repairs(kind, entry):
            call = fields.with_name(call, _ODD_IN_NAME.sub("_", name)[: CALLS.longest_name] or _NO_NAME)
        if not call.stays_open and self._needs_new_id(call, entry, ids):
            naming = call_rewriter_for(inspection.format, inspection.dialect).name(call, *self._place, is_first=False)
            call = fields.with_id(call, naming.id)
        return call

    def _flaw_of_name(self, name: str) -> FlawKind | None:
        if _PLAIN_NAME.fullmatch(name):
            return None
        names = self._inspection.dialect.call_names
        is_allowed = 0 < len(name) <= names.longest and not re.search(names.forbidden, name)
        return FlawKind.ODD_NAME if is_allowed else FlawKind.BAD_NAME

    def _needs_new_id(self, call: Part, entry: Entry, ids: set[str]) -> bool:
        inspection = self._inspection
        if not call.id:
            is_optional = facts_of(inspection.policy.target.dialect).ids_optional
            return not is_optional and inspection.repairs(FlawKind.NO_ID, entry)
        is_named = inspection.format.call_ids == "named" and CALLS.named_id.fullmatch(call.id)
        if not (is_named or _PLAIN_ID.fullmatch(call.id)) and inspection.repairs(FlawKind.ODD_ID, entry):
            return True
        if not is_named and len(call.id) > CALLS.longest_id and inspection.repairs(FlawKind.LONG_ID, entry):
            return True
        if call.id in ids and inspection.repairs(FlawKind.REPEATED_ID, entry):
            return True
        return self._repairs_reuse(call, entry, ids)

    def _repairs_reuse(self, call: Part, entry: Entry, ids: set[str]) -> bool:
        """Whether the call needs a new id because an earlier turn used the same. The first use keeps the id.

        A checkpoint may hide that use, so the repair has two keys: one for the id, and one for the place that keeps it.
        """
        inspection, reused = self._inspection, FlawKind.REUSED_ID
        first = self._first_uses.setdefault(call.id, self._place)
        if first != self._place and call.id not in ids:
            inspection.note(reused, entry, reused.key(call.id), reused.key(call.id, *first))
        return reused.key(call.id) in inspection.keys and reused.key(call.id, *self._place) not in inspection.keys


def is_ordinary(call: Part, entry: Entry, inspection: Inspection) -> bool:
    """Whether the agent answers it by its id. Chat's legacy `function_call` has none."""
    return inspection.fields.covers(call) and call.node is not (entry.node or {}).get("function_call")


def _as_object(arguments: Any, on_wire: Any) -> Json:
    """Wraps arguments that are no JSON object in one, so that the model still sees what it wrote."""
    if isinstance(on_wire, str) and has_bare_constant(on_wire):
        return {"invalid_arguments": on_wire}
    if isinstance(parsed := parse_arguments(arguments), dict):
        return parsed
    return {} if arguments in (None, "") else {"invalid_arguments": arguments}
