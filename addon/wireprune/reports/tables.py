"""The tables of `wireprune stats`, as rows of text that the terminal and the page share. The first row is the head."""

from wireprune.model.handoffs import ReplyKind
from wireprune.reports import phrases
from wireprune.reports.shifts import as_sentence
from wireprune.reports.summary import Conversation, Summary, Totals

type Rows = list[list[str]]

_ID_LENGTHS = (13, 18, 23)  # where the groups of a UUID end; any unique start names a conversation
_KIND_HEADS = {
    ReplyKind.REAL_CALL: "call",
    ReplyKind.TEXT_ANSWER: "text",
    ReplyKind.FRAME: "imitated",
    ReplyKind.CALL_AS_TEXT: "call as text",
    ReplyKind.REPEATED_CALL: "repeat",
}


def reported(summary: Summary) -> Rows:
    rows = [
        [name, f"{totals.requests:,}", *(f"{n:,}" for n in totals.reported.values()), phrases.percent(totals.hit_rate)]
        for name, totals in _by_model(summary)
    ]
    return [["model", "requests", "input", "cache read", "cache write", "output", "cache hits"], *rows]


def estimated(summary: Summary) -> Rows:
    rows = [
        [name, f"{totals.tokens_removed:,}", totals.shown_cost, totals.shown_saving]
        for name, totals in _by_model(summary)
    ]
    columns = None if any(totals.is_priced for totals in summary.models.values()) else 2
    return [row[:columns] for row in (["model", "tokens removed", "cost", "saving"], *rows)]


def handoffs(summary: Summary) -> Rows:
    rows = [
        [phrases.author(tally.target), tally.style, *(f"{n:,}" for n in counts)]
        for tally in summary.handoffs
        for counts in [(tally.switches, tally.replies, *(tally.kinds[kind] for kind in _KIND_HEADS))]
    ]
    return [["model", "style", "switches", "replies", *_KIND_HEADS.values()], *rows]


def conversations(summary: Summary) -> Rows:
    everyone = summary.conversations
    lengths = (n for n in _ID_LENGTHS if len({conversation.name[:n] for conversation in everyone}) == len(everyone))
    length = next(lengths, None)
    shows_cost = any(conversation.totals.is_priced for conversation in everyone)
    rows = [
        [
            conversation.name[:length],
            f"{conversation.last_used.astimezone():%Y-%m-%d %H:%M}",
            *(f"{n:,}" for n in (totals.requests, totals.switches, totals.results_trimmed, len(conversation.moves))),
            totals.shown_cost if shows_cost else f"{totals.tokens_removed:,}",
        ]
        for conversation in everyone
        for totals in [conversation.totals]
    ]
    last = "est. cost" if shows_cost else "tokens removed"
    return [["conversation", "last used", "requests", "switches", "trimmed", "cache breaks", last], *rows]


def switches(conversation: Conversation) -> Rows:
    rows = [
        [
            phrases.author(switch.first.request.target),
            str(switch.first.number),
            *map(phrases.percent, switch.hit_rates),
            str(switch.later),
        ]
        for switch in conversation.switches
    ]
    return [["switch to", "at request", "cache hits: first", "later", "later requests"], *rows]


def shifts(conversation: Conversation) -> list[str]:
    return [as_sentence(shift) for shift in conversation.shifts]


def moves(conversation: Conversation) -> list[str]:
    return [f"Request {line.number}, to {line.request.target.model}: {move}." for line, move in conversation.moves]


def _by_model(summary: Summary) -> list[tuple[str, Totals]]:
    """Each model's name and totals. A model that was reached through two APIs gets a row for each."""
    names = [phrases.author(target) for target in summary.models]
    rows = [
        (name if names.count(name) == 1 else f"{name[:-1]}, {target.dialect})", totals)
        for name, (target, totals) in zip(names, summary.models.items(), strict=True)
    ]
    return [*rows, ("total", summary.totals)]
