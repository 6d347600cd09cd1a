"""One self-contained page. It has no script, and its policy forbids every request."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wireprune.model.history import Author
from wireprune.reports import changes, phrases, tables
from wireprune.reports.page.chart import Chart, Point
from wireprune.reports.summary import CHARTED, Line, Summary
from wireprune.support.errors import UserError
from wireprune.support.terminal import printable
from wireprune.wire.tokens import BYTES_PER_TOKEN

if TYPE_CHECKING:
    from wireprune.reports.replay import Played, Replay

_COLOURS = 8  # as many as style.css has
_MAX_ROWS, _MAX_REQUESTS = 60, 300
_MAX_REQUEST_CHARACTERS, _MAX_PAGE_CHARACTERS = 100_000, 1_000_000
_MARKUP_CHARACTERS = 100  # what a block costs besides its text


def of_stats(summary: Summary) -> str:
    charted = [(c, Chart([_reported_point(line) for line in c.lines])) for c in summary.conversations[:CHARTED]]
    return _render("stats.html", summary.models, summary=summary, charted=charted)


def of_replay(replay: "Replay") -> str:
    requests = replay.requests
    by_interest = sorted(requests, key=lambda request: not (request.blocks or request.moved))  # changed requests first
    listed = sorted(by_interest[:_MAX_REQUESTS], key=lambda request: request.number)
    return _render(
        "replay.html",
        (request.target for request in requests),
        replay=replay,
        chart=Chart([_estimated_point(request) for request in requests]),
        listed=list(_with_folded_blocks(listed)),
        first_changed=next((request for request in listed if request.blocks), None),
        fault=replay.capture.fault.replace(str(replay.capture.path), replay.capture.path.name, 1),
    )


def save(path: Path, html: str) -> None:
    """Writes the page, readable by this user alone, since a replay's page quotes the conversation."""
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(html)
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}") from None


def _reported_point(line: Line) -> Point:
    request, usage = line.request, line.request.usage
    cached, uncached = (usage.cache_read, usage.input + usage.cache_write) if usage else (0, 0)
    return Point(request.target, cached, uncached, line.tokens_removed, bool(request.move and request.answered))


def _estimated_point(request: "Played") -> Point:
    """A chart point estimated from bytes.

    The capture's usage figures count what was sent then, not what would be sent now.
    """
    sent, repeated = request.bytes_sent, request.bytes_repeated
    cached, uncached, removed = (
        size / BYTES_PER_TOKEN for size in (repeated, sent - repeated, request.bytes_given - sent)
    )
    return Point(request.target, cached, uncached, removed, request.moved)


def _with_folded_blocks(requests: list["Played"]) -> Iterator[tuple["Played", list[tuple[changes.Block, str, str]]]]:
    left = _MAX_PAGE_CHARACTERS
    for request in requests:
        rows, floor = [], max(0, left - _MAX_REQUEST_CHARACTERS)
        for block in request.blocks:
            if left <= floor:
                break
            before, after = ("\n".join(changes.folded(lines)) for lines in (block.before, block.after))
            rows.append((block, before, after))
            left -= len(before) + len(after) + _MARKUP_CHARACTERS
        yield request, rows


def _render(template: str, targets: Iterable[Author], **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # a macro's output is Markup
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colours = {target: f"m{index % _COLOURS}" for index, target in enumerate(dict.fromkeys(targets))}
    environment.globals.update(phrases=phrases, tables=tables, colours=colours, max_rows=_MAX_ROWS)
    return environment.get_template(template).render(values)
