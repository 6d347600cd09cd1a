import argparse
import sys
import textwrap
import time
from pathlib import Path

from wireprune.cli import common
from wireprune.reports import page, phrases
from wireprune.reports.capture import Capture
from wireprune.reports.changes import Block
from wireprune.reports.replay import Played, Replay
from wireprune.support.errors import UserError
from wireprune.support.terminal import Style, Styled, printable, show, table

_QUIET_S = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture", type=Path, help="a mitmproxy flow file or a HAR")
    parser.add_argument("--diff", action="store_true", help="show each change to the history")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one self-contained page")
    common.add_settings(parser, traffic=True)


class _Progress:
    """A progress line: redrawn in place on a terminal, and printed every few seconds otherwise."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._due, self._drawn = replay, time.monotonic() + _QUIET_S, False

    def update(self) -> None:
        if time.monotonic() >= self._due:
            self._drawn = sys.stderr.isatty()
            self._due = time.monotonic() + (0.1 if self._drawn else 5)
            requests = phrases.count(len(self._replay.requests), "request")
            line = f"Replaying: {self._replay.capture.progress:.0%}, {requests}"
            print(line, end="\r" if self._drawn else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def main(args: argparse.Namespace) -> int:
    if args.html and args.html.resolve() == args.capture.resolve():
        raise UserError(f"--html would overwrite the capture {args.capture}")
    capture = Capture(args.capture)
    replay = Replay(capture, common.settings_of(args), with_changes=bool(args.diff or args.html))
    progress = _Progress(replay)
    try:
        replay.run(progress.update)
    finally:
        progress.clear()
    if not replay.requests:
        empty = f"{args.capture} has no model request that can be read, in {phrases.count(replay.other_flows, 'flow')}"
        raise UserError("; ".join((capture.fault or empty, *replay.notes)))
    if args.html:
        page.save(args.html, page.of_replay(replay))  # saved before printing, which `| head` can cut short
    for request in replay.requests:
        _show_request(request, diff=args.diff)
    _show_totals(replay)
    sys.stdout.flush()
    if args.html:
        print(printable(f"Wrote {args.html}"), file=sys.stderr)
    if capture.fault:
        raise UserError(f"{capture.fault}; what could be read is shown")
    return 0


def _show_request(request: Played, *, diff: bool) -> None:
    heading = Styled(f"{request.number}. {phrases.author(request.target)}", Style.BOLD)
    show(heading, f"  {request.sizes}, {request.done}")
    if request.remarks:
        show("    ", Styled("; ".join(request.remarks), Style.YELLOW))
    if earlier := request.turn_count - len(request.verdicts):
        show("    ", Styled(f"{phrases.count(earlier, 'turn')} as before", Style.DIM))
    rows = [
        [
            f"turn {turn.number}",
            turn.writer,
            f"by {turn.recognised_by}" if turn.recognised_by else "not recorded",
            turn.done,
        ]
        for turn in request.verdicts
    ]
    if rows:
        show(textwrap.indent(table(rows, left=4), "    "))
    for block in request.blocks if diff else ():
        _show_block(block)


def _show_block(block: Block) -> None:
    if block.skipped:
        show("    ", Styled(f"@@ {phrases.count(block.skipped, 'line')} the same @@", Style.CYAN))
    sides = [("-", block.before, Style.RED), ("+", block.after, Style.GREEN)]
    for sign, lines, style in sides if block.changed else [(" ", block.before, Style.PLAIN)]:
        for line in lines:
            show("    ", Styled(f"{sign} {line}", style))


def _show_totals(replay: Replay) -> None:
    requests = phrases.count(len(replay.requests), "model request")
    sizes = f"{phrases.size(replay.bytes_given)} → {phrases.size(replay.bytes_sent)}"
    others = f" {phrases.count(replay.other_flows, 'other flow')} passed untouched." if replay.other_flows else ""
    show()
    show(Styled(f"{requests}, {replay.rewritten:,} rewritten: {sizes}.", Style.BOLD), others)
    for note in replay.notes:
        show(Styled("Note: ", Style.YELLOW), note)
