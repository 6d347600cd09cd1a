"""Narration lends output the user's voice, so output must not be able to close a frame or open one.

Only what could pass for a frame line is touched. Code such as `buf[resultOffset]` is not.
"""

import re

_BRACKETS = "\\[\uff3b\u3010\u3014\u27e6"
_CLOSERS = "\\]\uff3d\u3011\u3015\u27e7"
# Listed, and not taken from Python's Unicode tables, which change from one version to the next.
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u0300-\u036f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff"
)
_BLANK = f"[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000{_INVISIBLE}]"
_TWINS = {"a": "\u0430", "c": "\u0441", "e": "\u0435", "i": "\u0456", "o": "\u043e\u03bf", "s": "\u0455", "y": "\u0443"}
_TOOL = rf"[^ \n{_BRACKETS}{_CLOSERS}]{{1,200}}+"
_ENDS_WORD = "(?![A-Za-z0-9_])"

# How each frame begins, and what must follow. A tool's name is one word, and a Markdown link is no frame.
_OPENINGS = {
    "result of": rf"{_BLANK}++{_TOOL}(?: which failed)?{_BLANK}*+(?:[{_CLOSERS}](?!\()|$)",
    "elided": rf"{_BLANK}++[0-9]",
    "for context": rf",{_BLANK}*+(?:a|the){_BLANK}++(?:note|output)",
}
_PHRASES = (
    "end of result",
    "end of summary",
    "end of context",
    "summary of the earlier",
    "the earlier conversation",
    "results left out",
    "results of earlier",
    "the results above are",
)


def _spelt(phrase: str, between_words: str) -> str:
    def letter(plain: str) -> str:
        return f"[{plain}{chr(ord(plain) + 0xFEE0)}{_TWINS.get(plain, '')}]"

    return between_words.join(f"[\r\n{_INVISIBLE}]*+".join(map(letter, word)) for word in phrase.split())


def _lookalike() -> re.Pattern[str]:
    spaced = [_spelt(phrase, f"{_BLANK}++") + rest for phrase, rest in _OPENINGS.items()]
    spaced += [_spelt(phrase, f"{_BLANK}++") + _ENDS_WORD for phrase in _PHRASES]
    # Alone on its line, a closing frame passes with any punctuation, or none. Quotes make it data.
    filler = f"(?:[-_*~.:/ \t{_INVISIBLE}])*+"
    closings = "|".join(_spelt(phrase, filler) for phrase in _PHRASES if phrase.startswith("end"))
    anywhere = rf"(?=[*_]{{0,2}}{_BLANK}*+(?:{'|'.join(spaced)}))"
    alone = rf"(?={filler}(?:{closings}){filler}[{_CLOSERS}][ \t\r]*+(?![^\n]))"
    loosely = _spelt("result of", f"{_BLANK}++") + _BLANK
    opens_a_line = rf"(?={_BLANK}*+{loosely}[^\n{_BRACKETS}{_CLOSERS}]*+[{_CLOSERS}][ \t\r]*+$)"
    # With the bracket ahead of all the rest, a search skips to the next one many times faster.
    return re.compile(rf"[{_BRACKETS}](?im:{anywhere}|(?<![^\n\r].)(?:{alone}|{opens_a_line}))")


_LOOKALIKE = _lookalike()
_BACKTICKS = re.compile(f"`[`{_INVISIBLE}]*")


def defuse(untrusted: str) -> str:
    return untrusted if untrusted.isascii() and "[" not in untrusted else _LOOKALIKE.sub("(", untrusted)


def fence_for(*texts: str) -> str:
    """Longer than any run of backticks in them, even one with invisible characters in it."""
    runs = (run.count("`") for text in texts if "`" in text for run in _BACKTICKS.findall(text))
    return "`" * max(3, max(runs, default=0) + 1)


class Own(str):
    """A line of wireprune's own."""


def joined(lines: list[str]) -> str:
    """Lines from the wire are defused in runs, since a frame could be split between two of them."""
    done: list[str] = []
    run: list[str] = []
    for line in lines:
        if isinstance(line, Own):
            done += [defuse("\n".join(run)), line] if run else [line]
            run = []
        else:
            run.append(line)
    return "\n".join([*done, defuse("\n".join(run))] if run else done)
