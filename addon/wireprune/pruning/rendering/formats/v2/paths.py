"""The paths in the part of an argument that is elided."""

import re
from collections.abc import Iterator

# Where a patch or a nested argument names a file, which may have spaces in its name.
_HEADER = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |rename (?:from|to) |(?:\+\+\+|---) (?:[ab]/|(?=\S+$))"
    r"|[\w.]*(?:[Pp]ath|file): )(.{1,400})$",
    re.MULTILINE | re.ASCII,
)
_WORD = r"""(?:"[^"\n]{1,300}"|'[^'\n]{1,300}'|[^\s"'<>|;&()]{1,300})"""
_REDIRECTED = re.compile(rf"\b(?:cat|echo|printf)\b[^\n>]{{0,200}}>>? *({_WORD})", re.ASCII)
_COMMAND = re.compile(
    rf"(?:^|[;&|] *)(?:(?:tee|touch|rm|mv|cp|mkdir|git (?:add|mv|rm))((?: {_WORD}){{1,50}})"
    rf"|sed -i\S*(?: ({_WORD})){{1,50}})",
    re.MULTILINE | re.ASCII,
)
_ESCAPED_LINE_END = re.compile(r"""\\n(?=[-+*@ "'`\\]|cat |sed )""")  # a patch or a script inside a string
_TOKEN = re.compile(r"""[^\x00- "'`<>|&;(){}\[\],=*$#!?+]+""")
_ENDINGS = (
    "c cc cfg conf cpp cs css csv env go gradle h hpp html ini java js json jsx kt lock lua md mjs php proto py rb rs "
    "rst scss sh sql svelte swift tf toml ts tsx txt vue xml yaml yml"
)
_PATH = re.compile(rf"[^:]*[^:./]\.(?:{_ENDINGS.replace(' ', '|')})|[^:]*[^:/]/[^:/]*[A-Za-z_][^:/]*/?|\.git\w+")
_MAX_PATH, _MAX_RANDOM, _MAX_MENTIONED = 300, 40, 4000


def paths_lost(whole: str, *kept: str) -> list[str]:
    """Every file that it changes, and as many as fit of those that it only mentions."""
    whole, *kept_parts = (_ESCAPED_LINE_END.sub("\n", text) for text in (whole, *kept))
    shown = {path for text in kept_parts for path in (*_changed(text), *_mentioned(text))}
    lost = dict.fromkeys(path for path in _changed(whole) if path not in shown)
    mentioned = [path for path in dict.fromkeys(_mentioned(whole)) if path not in shown and path not in lost]
    listed, room = list(lost), _MAX_MENTIONED
    for count, path in enumerate(mentioned):
        if (room := room - len(path)) < 0:
            return [*listed, f"and {len(mentioned) - count} more that it only mentions"]
        listed.append(path)
    return listed


def _changed(text: str) -> Iterator[str]:
    yield from (name.strip() for name in _HEADER.findall(text))
    words = [word for found in _COMMAND.findall(text) for word in re.findall(_WORD, " ".join(found), re.ASCII)]
    yield from (word.strip("\"'") for word in (*_REDIRECTED.findall(text), *words) if not word.startswith("-"))


def _mentioned(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(_HEADER.sub("", text)):
        path = token.rstrip(".:").lstrip("-")
        is_random = len(path) > _MAX_RANDOM and not any(mark in path for mark in "._-")  # a line of base64
        if len(path) <= _MAX_PATH and not is_random and _PATH.fullmatch(path):
            yield path
