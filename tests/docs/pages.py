"""Reads the Markdown pages into sections, and each section into its code blocks."""

import re
from typing import NamedTuple

from tests.rig import ROOT

GUIDES = [ROOT / "README.md", ROOT / "docs/manual.md"]
REFERENCE = sorted((ROOT / "docs/reference").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *(`{3,}|~{3,})(.*)\n((?s:.*?))^ *\1$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(text):
    return [Block(language, body) for _, language, body in FENCE.findall(text)]


def prose(text):
    return FENCE.sub("", text)


def sections(page):
    """The text under each heading of the first two levels."""
    _, *parts = re.split(r"^##? (.*)\n", read(page), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(read(page)), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def lines_missing_from(output, sample):
    """The sample's lines that the output lacks. `...` stands for any text, and a number for any number."""

    def pattern(line):
        pieces = re.split(r"(\.\.\.|\s+|(?<![\w.-])\d+(?:[.,]\d+)*)", line.strip())
        loose = (".*" if each == "..." else r"\s+" if each.isspace() else r"[\d.,]+" for each in pieces[1::2])
        return "".join(re.escape(text) + gap for text, gap in zip(pieces[::2], [*loose, ""], strict=True))

    return [line for line in sample.splitlines() if not re.search(rf"^\s*{pattern(line)}\s*$", output, re.MULTILINE)]
