"""How each value is stored. All of it is spelt out, so that no rename or reordering elsewhere can change it.

FROZEN, but for additions: a released value never changes its meaning. An addition needs a new version of the
schema, so that an older release refuses the map instead of misreading it.
"""

from functools import lru_cache
from typing import Any

import orjson

from wireprune.model.commits import NewTurn
from wireprune.model.decisions import VERBATIM, Cut, Decision, Format, KeptAsCall, Narrated, Unsigned, Verbatim
from wireprune.model.fingerprints import Fingerprint, Prompting, digest, spelled_out
from wireprune.model.handoffs import HandoffCounts, ReplyKind
from wireprune.model.history import Author
from wireprune.model.requests import Counts, LoggedRequest, PrefixMove, SideUsage, Usage
from wireprune.model.turns import Origin, StoredTurn
from wireprune.support import jsonio

ORIGINS = {Origin.REPLY: 0, Origin.UNFINISHED_REPLY: 1, Origin.UNREADABLE_REPLY: 2, Origin.HISTORY: 3}
CUTS = {Cut.WHOLE: "w", Cut.TRIMMED: "t", Cut.DROPPED: "d", Cut.INSTRUCTION: "i"}
_REPLY_KINDS = {
    ReplyKind.REAL_CALL: "c",
    ReplyKind.TEXT_ANSWER: "t",
    ReplyKind.FRAME: "f",
    ReplyKind.CALL_AS_TEXT: "w",
    ReplyKind.REPEATED_CALL: "r",
}
_ENDS_STRETCH, _UNSIGNED, _UNSIGNED_WHEN_OFF, _COMPACTION_LOST, _FITTED, _CONCLUDES = 1, 2, 4, 8, 16, 32
_RULES_ARE_REPAIR, _STYLE_IS_REPAIR = 64, 128
_ENDS_CUT, _HAS_REASONING, _ONLY_FILLS, _RESTORES_AFTER_PROMPT = 1024, 2048, 4096, 8192

_ORIGIN_OF = {number: origin for origin, number in ORIGINS.items()}
_CUT_OF = {letter: cut for cut, letter in CUTS.items()}

TURN_COLUMNS = (
    "id, conversation, parent, author, origin, session, cue, context, print, under_guess, led_to_guess, drops_reasoning"
)

author_of = lru_cache(256)(Author.parse)


def turn_of(row: Any) -> StoredTurn:
    id_, conversation, parent, author, origin, session, cue, whole, fingerprint, under_guess, led_to_guess, drops = row
    calls, names, text, length, opening, signed, identified = orjson.loads(fingerprint)
    return StoredTurn(
        id=id_,
        conversation=conversation,
        parent=parent,
        author=author_of(author) if author else None,
        origin=_ORIGIN_OF[origin],
        session=session,
        prompting=Prompting(cue=cue, whole=whole),
        fingerprint=Fingerprint(
            calls=calls, names=names, text=text, length=length, opening=opening, signed=signed, identified=identified
        ),
        is_under_guess=bool(under_guess),
        led_to_guess=bool(led_to_guess),
        drops_earlier_reasoning=bool(drops),
    )


def of_fingerprint(said: Fingerprint) -> bytes:
    return orjson.dumps((said.calls, said.names, said.text, said.length, said.opening, said.signed, said.identified))


def identity(turn: NewTurn, parent: int | None, author: Author | None, session: int) -> int:
    """The key by which saving a turn again, as a second replay does, adds nothing."""
    prompting, said = spelled_out(turn.prompting, turn.fingerprint)
    if turn.origin is Origin.HISTORY:
        return digest("history", parent, session, prompting, said, *sorted(turn.keys))
    return digest("reply", parent, str(author), session, prompting, said, turn.reply_id, *sorted(turn.keys))


@lru_cache(1024)
def decision_of(format_: str | None, cuts: str, flags: int) -> Decision:
    if not format_ and flags & _UNSIGNED:
        return Unsigned(
            even_when_off=bool(flags & _UNSIGNED_WHEN_OFF),
            is_fitted=bool(flags & _FITTED),
            only_fills=bool(flags & _ONLY_FILLS),
        )
    if not format_:
        return Verbatim(has_reasoning=True) if flags & _HAS_REASONING else VERBATIM
    shared: dict[str, Any] = {
        "format": _format_of(format_),
        "cuts": tuple(_CUT_OF[letter] for letter in cuts.lower()),
        "ends_stretch": bool(flags & _ENDS_STRETCH),
        "compaction_lost": bool(flags & _COMPACTION_LOST),
        "concludes": bool(flags & _CONCLUDES),
        "rules_are_repair": bool(flags & _RULES_ARE_REPAIR),
        "style_is_repair": bool(flags & _STYLE_IS_REPAIR),
        "ends_cut": bool(flags & _ENDS_CUT),
        "restores_after_prompt": bool(flags & _RESTORES_AFTER_PROMPT),
    }
    kept = frozenset(place for place, letter in enumerate(cuts) if letter.isupper())
    return KeptAsCall(**shared, kept=kept) if kept else Narrated(**shared)


def of_decision(decision: Decision) -> tuple[str | None, str, int]:
    """Its format, cuts and flags. The cut of a call that stays real is a capital."""
    match decision:
        case Verbatim():
            return None, "", _HAS_REASONING * decision.has_reasoning
        case Unsigned():
            flags = _UNSIGNED | _UNSIGNED_WHEN_OFF * decision.even_when_off | _FITTED * decision.is_fitted
            return None, "", flags | _ONLY_FILLS * decision.only_fills
        case Narrated() | KeptAsCall():
            kept = decision.kept if isinstance(decision, KeptAsCall) else frozenset()
            cuts = (CUTS[cut].upper() if place in kept else CUTS[cut] for place, cut in enumerate(decision.cuts))
            flags = _ENDS_STRETCH * decision.ends_stretch | _COMPACTION_LOST * decision.compaction_lost
            flags |= _CONCLUDES * decision.concludes | _ENDS_CUT * decision.ends_cut
            flags |= _RESTORES_AFTER_PROMPT * decision.restores_after_prompt
            flags |= _RULES_ARE_REPAIR * decision.rules_are_repair | _STYLE_IS_REPAIR * decision.style_is_repair
            return _of_format(decision.format), "".join(cuts), flags


def _format_of(text: str) -> Format:
    stored = orjson.loads(text)
    return Format(
        version=stored["version"],
        style=stored["style"],
        threshold=stored["threshold"],
        head=stored["head"],
        tail=stored["tail"],
        recall_folder=stored["recall_folder"],
        reasoning_field=stored["reasoning_field"],
        strict_order=stored["strict_order"],
        call_ids=stored.get("call_ids", "short"),
        signs_calls=stored.get("signs_calls", False),
        media=stored.get("media", True),
        cites=stored.get("cites"),
    )


@lru_cache(64)
def _of_format(format_: Format) -> str:
    stored: dict[str, Any] = {
        "version": format_.version,
        "style": format_.style,
        "threshold": format_.threshold,
        "head": format_.head,
        "tail": format_.tail,
        "recall_folder": format_.recall_folder,
        "reasoning_field": format_.reasoning_field,
        "strict_order": format_.strict_order,
    }
    if format_.version > 1:
        stored |= {"call_ids": format_.call_ids, "signs_calls": format_.signs_calls}
        stored |= {"media": format_.media, "cites": format_.cites}
    return orjson.dumps(stored).decode()


def of_request(request: LoggedRequest) -> dict[str, Any]:
    """By column. Those that are left out are NULL."""
    counts, usage, move = request.counts, request.usage, request.move
    row: dict[str, Any] = {
        "time": request.time,
        "target": str(request.target),
        "status": request.status,
        "switched": request.switched,
        "bytes_given": request.bytes_given,
        "bytes_sent": request.bytes_sent,
        "foreign_turns": counts.foreign_turns,
        "calls_removed": counts.calls_removed,
        "results_whole": counts.results_whole,
        "results_trimmed": counts.results_trimmed,
        "results_dropped": counts.results_dropped,
        "holds_turns": request.holds_turns,
        "cure": request.repair_steps or None,
    }
    if usage:
        row |= of_usage(usage)
    if request.side_usage:
        row["side_usage"] = jsonio.dumps(
            [{"model": model, **of_usage(used)} for model, used in request.side_usage]
        ).decode()
    if handoff_counts := request.handoff_counts:
        kinds = "".join(letter for kind, letter in _REPLY_KINDS.items() if kind in handoff_counts.kinds)
        row |= {"handoff_style": handoff_counts.style, "handoff_place": handoff_counts.place, "handoff_deeds": kinds}
    if move:
        row |= {"moved_by": move.by, "moved_at": move.at}
    return row


def request_of(row: dict[str, Any]) -> LoggedRequest:
    counts = Counts(
        foreign_turns=row["foreign_turns"],
        calls_removed=row["calls_removed"],
        results_whole=row["results_whole"],
        results_trimmed=row["results_trimmed"],
        results_dropped=row["results_dropped"],
    )
    sides = jsonio.loads(row["side_usage"]) if row.get("side_usage") else ()
    return LoggedRequest(
        time=row["time"],
        target=author_of(row["target"]),
        status=row["status"],
        switched=bool(row["switched"]),
        bytes_given=row["bytes_given"],
        bytes_sent=row["bytes_sent"],
        counts=counts,
        move=PrefixMove(by=row["moved_by"], at=row["moved_at"]) if row["moved_by"] else None,
        usage=None if row["input"] is None else _usage_of(row),
        repair_steps=row.get("cure") or "",
        holds_turns=bool(row.get("holds_turns", True)),  # a map that is only read may be at version 1
        side_usage=tuple(SideUsage(side["model"], _usage_of(side)) for side in sides),
        handoff_counts=_handoff_counts_of(row) if row.get("handoff_style") else None,
    )


def of_usage(usage: Usage) -> dict[str, int]:
    return {
        "input": usage.input,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "output": usage.output,
        "cache_write_1h": usage.cache_write_1h,
    }


def _usage_of(row: dict[str, Any]) -> Usage:
    return Usage(
        input=row["input"],
        cache_read=row["cache_read"],
        cache_write=row["cache_write"],
        output=row["output"],
        cache_write_1h=row["cache_write_1h"],
    )


def _handoff_counts_of(row: dict[str, Any]) -> HandoffCounts:
    kinds = frozenset(kind for kind, letter in _REPLY_KINDS.items() if letter in row["handoff_deeds"])
    return HandoffCounts(style=row["handoff_style"], place=row["handoff_place"], kinds=kinds)
