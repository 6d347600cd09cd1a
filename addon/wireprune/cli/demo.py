import argparse
import textwrap

from wireprune.reports import words
from wireprune.reports.demo.story import CLAUDE, GPT
from wireprune.reports.demo.walk import Stop, walk
from wireprune.support.terminal import Ink, Inked, show

_INKS = {CLAUDE: Ink.YELLOW, GPT: Ink.CYAN}
_PREFIXES = {None: Inked("first", Ink.DIM), True: Inked("held", Ink.GREEN), False: Inked("MOVED", Ink.RED)}
_ROW = "{:>4}  {:<36}{:>9}{:>10}{:>7}   "
_WIDTH = 76


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes no settings, so that everyone sees the same."""


def main(args: argparse.Namespace) -> int:
    stops = walk()
    show(Inked("One conversation, from Claude to GPT and back, through wireprune.", Ink.BOLD))
    show("The replies are scripted, and the addon is the real one. Nothing is sent.")
    show()
    show(Inked(_ROW.format("#", "what wireprune did", "before", "after", "size") + "prefix", Ink.DIM))
    for number, stop in enumerate(stops, 1):
        _show_request(number, stop)
    _show_narration(next(stop for stop in stops if stop.counts.results_trimmed))
    checked = [stop.prefix_held for stop in stops if stop.prefix_held is not None]
    before, after = sum(stop.before for stop in stops), sum(stop.after for stop in stops)
    show()
    show(Inked(f"{words.size(before)} became {words.size(after)}.", Ink.BOLD), " Each model kept its own calls whole.")
    show(
        Inked(f"The prefix held {sum(checked)} times of {len(checked)}:", Ink.BOLD),
        " the request began with all of that model's",
    )
    show("last one, which is what a provider's prompt cache needs.")
    show()
    show("Now with your own agent:  ", Inked("wireprune run -- claude", Ink.BOLD))
    return 0 if all(checked) else 1


def _show_request(number: int, stop: Stop) -> None:
    beat = stop.beat
    if beat.prompt:
        show(Inked(beat.model, _INKS[beat.model]), Inked(f'  "{beat.prompt}"', Ink.DIM))
    change = f"{stop.after / stop.before - 1:+.0%}" if stop.after != stop.before else ""
    done = words.changes(stop.counts) or "nothing foreign, nothing changed"
    show(
        _ROW.format(number, done, words.size(stop.before), words.size(stop.after), change), _PREFIXES[stop.prefix_held]
    )


def _show_narration(stop: Stop) -> None:
    """The frame and the marker, with a line of output on each side of each."""
    lines = next(told for told in reversed(stop.narration) if "\n[elided" in told).splitlines()
    marker = next(index for index, line in enumerate(lines) if line.startswith("[elided"))
    show()
    show(Inked(f"{stop.beat.model} sees no call that it didn't make. It reads this, as user text:", Ink.BOLD))
    for line in (*lines[:4], "...", lines[marker], "...", *lines[-3:]):
        ink = Ink.MAGENTA if line.startswith("[") else Ink.DIM if line == "..." else Ink.PLAIN
        for piece in textwrap.wrap(line, _WIDTH):
            show("    ", Inked(piece, ink))
