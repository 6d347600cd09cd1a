import argparse
import textwrap
from itertools import groupby

from wireprune.reports import phrases
from wireprune.reports.demo.shifts import ASKED, BUDGET, walk_with_shifts
from wireprune.reports.demo.story import CLAUDE, GPT
from wireprune.reports.demo.translation import CONDITION, walk_in_translation
from wireprune.reports.demo.walk import Stop, walk
from wireprune.shifting.rules import NoLibrary
from wireprune.support.terminal import Style, Styled, show

_MODEL_STYLES = {CLAUDE: Style.YELLOW, GPT: Style.CYAN}
_PREFIXES = {None: Styled("new", Style.DIM), True: Styled("kept", Style.GREEN), False: Styled("BROKEN", Style.RED)}
_ROW = "{:>4}  {:<36}{:>9}{:>10}{:>7}   "
_LEG = "{:>4}  {:<19}{:<31}{:<17}"
_WIDTH = 76


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The demo takes no settings, so that everyone sees the same output."""


def main(args: argparse.Namespace) -> int:
    stops = walk()
    show(Styled("One conversation, from Claude to GPT and back, through wireprune.", Style.BOLD))
    show("The replies are scripted, and the addon is the real one. Nothing is sent.")
    show()
    show(Styled(_ROW.format("#", "what wireprune did", "before", "after", "size") + "cache", Style.DIM))
    for number, stop in enumerate(stops, 1):
        _show_request(number, stop)
    _show_narration(next(stop for stop in stops if stop.counts.results_trimmed))
    checked = [stop.prefix_held for stop in stops if stop.prefix_held is not None]
    before, after = sum(stop.before for stop in stops), sum(stop.after for stop in stops)
    show()
    show(
        Styled(f"{phrases.size(before)} became {phrases.size(after)}.", Style.BOLD),
        " Each model kept its own calls whole.",
    )
    show(
        Styled(f"The cache was kept {sum(checked)} times of {len(checked)}:", Style.BOLD),
        " the request began with all of that model's",
    )
    show("last one, which is what a provider's prompt cache needs.")
    _show_shifts()
    came_back = _show_translation()
    show()
    show("Now with your own agent:  ", Styled("wireprune run -- claude", Style.BOLD))
    return 0 if all(checked) and came_back else 1


def _show_shifts() -> None:
    attempts, has_rule = walk_with_shifts()
    show()
    show(Styled(f"Again, with shifts. The agent asks for {ASKED} throughout.", Style.BOLD))
    if has_rule:
        show(f"There is a budget rule, `{BUDGET}`, and a fallback for an overload.")
    else:
        show("The budget rule is skipped: it needs `pip install 'wireprune[shift]'`.")
    for (model, status), run in groupby(attempts, lambda attempt: (attempt.model, attempt.status)):
        same = list(run)
        for news in (news for attempt in same for news in attempt.news):
            show(Styled(textwrap.fill(news, _WIDTH, initial_indent=" " * 8, subsequent_indent=" " * 8), Style.MAGENTA))
        numbers = "-".join(dict.fromkeys((str(same[0].number), str(same[-1].number))))
        outcome = (
            Styled("answered", Style.GREEN) if status == 200 else Styled(f"{status}, inside a tool loop", Style.RED)
        )
        show(f"{numbers:>6}  {model:<20}", outcome)


def _show_translation() -> bool:
    """Returns False if a prefix moved, or GPT's reasoning reached the agent."""
    show()
    show(Styled("Again, in translation. The agent speaks only Anthropic's API.", Style.BOLD))
    try:
        trip = walk_in_translation()
    except NoLibrary:
        show("This is skipped too, since it uses a rule.")
        return True
    show(f"A rule, `{CONDITION}`, gives the second prompt to {GPT}, and then reverts.")
    show(Styled(_LEG.format("#", "model", "sent to", "GPT's reasoning") + "cache", Style.DIM))
    for number, leg in enumerate(trip.legs, 1):
        reasoning = f"{leg.reasoning_sent} given back" if leg.reasoning_sent else ""
        show(_LEG.format(number, leg.model, leg.url.removeprefix("https://"), reasoning), _PREFIXES[leg.prefix_held])
    show(f"The agent's history has {trip.reasoning_saved} of GPT's reasoning items, which Claude would refuse.")
    return not trip.reasoning_saved and all(leg.prefix_held is not False for leg in trip.legs)


def _show_request(number: int, stop: Stop) -> None:
    beat = stop.beat
    if beat.prompt:
        show(Styled(beat.model, _MODEL_STYLES[beat.model]), Styled(f'  "{beat.prompt}"', Style.DIM))
    change = f"{stop.after / stop.before - 1:+.0%}" if stop.after != stop.before else ""
    done = phrases.changes(stop.counts) or "nothing to change"
    show(
        _ROW.format(number, done, phrases.size(stop.before), phrases.size(stop.after), change),
        _PREFIXES[stop.prefix_held],
    )


def _show_narration(stop: Stop) -> None:
    """Prints an excerpt of a trimmed result: its start, its elision marker and its end."""
    lines = next(text for text in reversed(stop.narration) if "\n[elided" in text).splitlines()
    marker = next(index for index, line in enumerate(lines) if line.startswith("[elided"))
    show()
    show(Styled(f"{stop.beat.model} sees no call that it didn't make. It reads this, as user text:", Style.BOLD))
    for line in (*lines[:4], "...", lines[marker], "...", *lines[-3:]):
        style = Style.MAGENTA if line.startswith("[") else Style.DIM if line == "..." else Style.PLAIN
        for piece in textwrap.wrap(line, _WIDTH):
            show("    ", Styled(piece, style))
