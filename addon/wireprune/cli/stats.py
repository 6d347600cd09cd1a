import argparse
import json
import sys
import textwrap
from pathlib import Path

from wireprune.cli import common
from wireprune.reports import page, phrases, tables
from wireprune.reports.summary import Conversation, Summary
from wireprune.settings import prices
from wireprune.store import ledger, shifts
from wireprune.support import places
from wireprune.support.errors import UserError
from wireprune.support.terminal import Style, Styled, printable, show, table

_LISTED, _LATEST_EVENTS = 20, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("conversation", nargs="?", help="its id, or the start of it; default: all of them")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write them as one self-contained page")
    parser.add_argument(
        "--prices",
        type=Path,
        metavar="FILE",
        help="your own prices; default: shift.prices, or the prices.json beside the config",
    )
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    settings = common.settings_of(args)
    folder = settings.state_folder
    prices_file = places.typed_path(args.prices) if args.prices else common.prices_file(args, settings)
    is_named = args.prices or settings.shift.prices
    price_list = prices.load(prices_file) if is_named or prices_file.exists() else prices.Prices()
    summary = Summary(ledger.latest_first(folder, args.conversation), price_list, shifts.overview(folder).shifts)
    if not summary.conversations and args.conversation is not None:
        raise UserError(f"no request of conversation {args.conversation!r} is recorded in {folder}")
    if args.html:
        page.save(args.html, page.of_stats(summary))
    if args.json:
        print(json.dumps(summary.as_json(), indent=2))
    elif summary.conversations:
        _show_summary(summary, prices_file, in_full=args.conversation is not None)
    else:
        show(f"Nothing is recorded in {folder} yet. Start with: wireprune run -- claude")
    if args.html:
        print(printable(f"Wrote {args.html}"), file=sys.stderr)
    return 0


def _show_summary(summary: Summary, prices_file: Path, *, in_full: bool) -> None:
    totals, conversations = summary.totals, summary.conversations
    counts = (
        phrases.count(len(conversations), "conversation"),
        phrases.count(totals.requests, "request"),
        phrases.count(totals.switches, "switch", "switches"),
        f"{phrases.count(totals.results_trimmed, 'result')} trimmed",
        f"{phrases.count(totals.repairs, 'refusal')} repaired" if totals.repairs else "",
        phrases.removal(totals.tokens_removed),
    )
    show(Styled(", ".join(filter(None, counts)), Style.BOLD))
    _show_table("", tables.conversations(summary)[: _LISTED + 1], left=2)
    if len(conversations) > _LISTED:
        show(f"and {len(conversations) - _LISTED:,} older, which --json lists")
    _show_table("Tokens, as the providers reported them", tables.reported(summary))
    _show_table("Estimates", tables.estimated(summary))
    for caveat in totals.caveats():
        show(textwrap.fill(caveat, 100, break_on_hyphens=False))
    if totals.unpriced:
        show(f"To price them, put this in {prices_file}, with US dollars for a million tokens in place of each null:")
        show(summary.prices_to_fill_in())
    if summary.handoffs:
        _show_table("What the first replies after a switch did", tables.handoffs(summary), left=2)
    for conversation in conversations[:_LISTED]:
        if conversation.switches or conversation.moves or conversation.shifts:
            _show_events(conversation, in_full=in_full)


def _show_events(conversation: Conversation, *, in_full: bool) -> None:
    (head, *switches), moves = tables.switches(conversation), tables.moves(conversation)
    shown = slice(None if in_full else -_LATEST_EVENTS, None)
    show()
    show(Styled(f"Conversation {conversation.name}", Style.BOLD))
    if switches:
        show(table([head, *switches[shown]]))
    for shift in tables.shifts(conversation)[shown]:
        show(shift)
    for move in moves[shown] or ["Nothing broke the prompt cache."]:
        show(move)
    if not in_full and max(len(switches), len(moves), len(conversation.shifts)) > _LATEST_EVENTS:
        show(Styled("These are the latest. Give the conversation's id to see them all.", Style.DIM))


def _show_table(title: str, rows: tables.Rows, left: int = 1) -> None:
    show()
    if title:
        show(Styled(title, Style.BOLD))
    show(table(rows, left=left))
