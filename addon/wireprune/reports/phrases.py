"""Figures as every report writes them."""

from wireprune.model.history import Author
from wireprune.model.requests import Counts


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def author(target: Author) -> str:
    return f"{target.model} ({target.provider})"


def tokens(number: float) -> str:
    if abs(number) < 1000:
        return f"{number:,.0f}"
    return f"{number / 1e3:.3g}k" if abs(number) < 999_500 else f"{number / 1e6:.3g}M"


def removal(number: int) -> str:
    """Says how many tokens were removed or added. Empty for zero."""
    return f"{tokens(abs(number))} tokens {'removed' if number > 0 else 'added'}" if number else ""


def size(byte_count: int) -> str:
    if abs(byte_count) < 1000:
        return f"{byte_count} B"
    return f"{byte_count / 1e3:.1f} kB" if abs(byte_count) < 999_950 else f"{byte_count / 1e6:.1f} MB"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "no price"
    return f"{'-' if amount < 0 else ''}${abs(amount):,.{2 if abs(amount) >= 1 else 4}f}"


def changes(counts: Counts) -> str:
    """Lists what was done to calls and results. Empty if none was touched."""
    done = (
        (counts.calls_removed, "call", "removed"),
        (counts.results_trimmed, "result", "trimmed"),
        (counts.results_dropped, "result", "dropped"),
    )
    return ", ".join(f"{count(number, noun)} {verb}" for number, noun, verb in done if number)
