"""Digests that let a turn be recognised without keeping a word of it. No I/O.

Stored maps depend on every digest here: changing one needs a migration.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from wireprune.model.history import Entry, Kind, Part, Role, parts_of
from wireprune.support import jsonio

_RUNS = re.compile(r"[A-Za-z0-9]+")
_ID_WORDS = ("function", "functions", "chatcmpl", "srvtoolu", "mcptoolu", "toolcall", "tooluse")
_URL_SAFE = str.maketrans("-_", "+/", "=")
_PLACEHOLDERS = ("skip_thought_", "c2tpcF90aG91Z2h0", "context_engineering_", "Y29udGV4dF9lbmdpbmVlcmluZ")
_LONG_ID = 16
_ITEM_START = 32  # OpenAI's item ids in one conversation can share 26 characters, and agents cut ids to 40
_OPENING = 24
_DISTINCTIVE = 200  # characters after which a text is unlikely to be written twice


def digest(*values: int | str | bytes | None) -> int:
    data = "\0".join(map(str, values)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


class Fingerprint(NamedTuple):
    """What a turn said."""

    calls: list[int]
    names: list[int]
    text: int
    length: int
    opening: int
    signed: bool
    identified: bool  # a call has a long id; a short one may be the agent's hash of another id

    @property
    def content(self) -> int:
        return digest(*sorted(self.calls)) if self.calls else self.text

    @property
    def start(self) -> int:
        """What `content` would be if the turn ended after its first call."""
        return digest(self.calls[0]) if self.calls else self.text


class Prompting(NamedTuple):
    """What a turn answered."""

    cue: int  # a digest of the results before the turn, or else of the prompt
    whole: int  # a digest of the cue and the text around it, which agents change more freely


class Likeness(IntEnum):
    NONE = 0
    LOOSE = 4
    EXACT = 10


def squeeze(parts: Iterable[Part]) -> str:
    return "".join("".join([part.text for part in parts if part.kind is Kind.TEXT]).split())


def fingerprint_of(parts: list[Part], text: str) -> Fingerprint:
    calls = [part for part in parts if part.kind is Kind.CALL]
    return Fingerprint(
        calls=[digest(_name(call), jsonio.dumps(_plain(call.arguments or {}), sort_keys=True)) for call in calls],
        names=[_name_digest(call.name) for call in calls],
        text=digest(text),
        length=len(text),
        opening=digest(text[:_OPENING]),
        signed=any(_is_signature(signature) for part in parts for signature in part.signatures),
        identified=any(len("".join(_id_core(call))) >= _LONG_ID for call in calls),
    )


def prompting_of(entries: list[Entry]) -> Prompting:
    heard = _without_instructions(entries)
    texts = [part.text.strip() for part in heard if part.kind is Kind.TEXT]
    results = sorted([digest(part.text.strip()) for part in heard if part.kind is Kind.RESULT])
    cue = digest(*(results or texts[-1:]))
    return Prompting(cue, digest(cue, *texts))


def likeness(seen: Fingerprint, text: str, recorded: Fingerprint) -> Likeness:
    """How closely a turn in a history matches a recorded one.

    A loose match is needed because agents drop interrupted calls, correct arguments, put thinking before the text, and
    keep half a reply.
    """
    same_text = recorded.length > 0 and digest(text[-recorded.length :]) == recorded.text
    if seen.calls and set(seen.calls) <= set(recorded.calls):
        return Likeness.EXACT
    if seen.calls:
        alike = set(seen.calls) & set(recorded.calls) or set(seen.names) <= set(recorded.names) or same_text
    elif same_text and not recorded.calls:
        return Likeness.EXACT
    else:
        begins_alike = recorded.length > 0 and digest(text[: min(recorded.length, _OPENING)]) == recorded.opening
        alike = same_text or begins_alike or not (text or recorded.length)
    return Likeness.LOOSE if alike else Likeness.NONE


def sure_keys(part: Part, *, short_ids: bool = True) -> Iterator[int]:
    """Keys that name one turn among all conversations."""
    for signature in part.signatures:
        if _is_signature(signature):
            yield digest("signature", signature.translate(_URL_SAFE))
    if len(part.item_id) >= 20:
        yield digest("item", part.item_id)
    if part.kind is Kind.CALL and (runs := _id_core(part)):
        yield from (digest("id", start) for start in {runs[0][:20], "".join(runs)[:20]} if len(start) >= _LONG_ID)
        if short_ids and len(runs[0]) < _LONG_ID:
            yield digest("id", runs[0], _name(part))


def item_keys(parts: list[Part]) -> Iterator[int]:
    """Keys for each call's item id, which some agents send back as the call's id, however they clean or cut it."""
    for call, following in pairwise(parts):
        if call.kind is Kind.CALL and following.kind is Kind.SERVER_ID:
            yield from _item_start(following.item_id, call)


def swapped_keys(parts: list[Part]) -> Iterator[int]:
    """The keys of a turn whose calls came back with their two ids in each other's place."""
    for part in parts:
        if part.kind is Kind.CALL and part.id:
            yield digest("item", part.id)
            yield from _item_start(part.id, part)
        elif part.kind is Kind.SERVER_ID:
            yield from sure_keys(Part(Kind.CALL, id=part.item_id), short_ids=False)


@lru_cache(256)
def session_digest(session: str) -> int:
    return digest(session) if session else 0


def spelled_out(prompting: Prompting, said: Fingerprint) -> tuple[str, str]:
    """The text that a turn's identity is a digest of. Its words are part of the stored format."""
    return (
        f"Context(cue={prompting.cue}, whole={prompting.whole})",
        f"Print(calls={said.calls}, names={said.names}, text={said.text}, length={said.length}, "
        f"opening={said.opening}, signed={said.signed}, identified={said.identified})",
    )


def ciphertext_key(part: Part) -> int:
    """The key of an encrypted part on the user's side. Its `signatures` hold the ciphertext."""
    return digest("ciphertext", *part.signatures)


def reply_key(reply_id: str) -> int:
    return digest("reply", reply_id)


class Hints(NamedTuple):
    """Keys that suggest a turn where nothing names it: at a conversation's start, and after compaction."""

    placed: int  # the turn's content, with its cue and the previous turn's content
    cued: int  # the cue alone, for a turn with none before it
    paired: int  # the turn's content and the previous turn's
    paired_starts: int  # both turns' first calls, since an interrupted agent drops a turn's later calls
    in_session: int
    distinctive: int
    filler_after: int = 0  # see `filler_key`
    opening: int = 0  # see `opening_key`


def hints(
    said: Fingerprint, prompting: Prompting, previous: Fingerprint | None, session: str, opening: int = 0
) -> Hints:
    content, before = said.content, previous.content if previous else None
    has_later_calls = previous and max(len(previous.calls), len(said.calls)) > 1
    return Hints(
        placed=digest("placed", before, prompting.cue, content),
        cued=0 if previous else digest("cued", prompting.cue),
        paired=digest("paired", before, content) if previous else 0,
        paired_starts=digest("paired", previous.start, said.start) if previous and has_later_calls else 0,
        in_session=digest("session", session, content) if session else 0,
        distinctive=digest("text", said.text) if said.length >= _DISTINCTIVE else 0,
        opening=opening,
    )


def filler_key(previous: Fingerprint) -> int:
    """The hint of an agent's filler after a turn with calls. It links the turns on the filler's two sides."""
    return digest("filler after", previous.start)


def opening_key(heard: list[Entry]) -> int:
    """The hint of a first turn. Unlike its cue, it stays when an agent joins the prompts before it, or parts them."""
    return digest("opening", squeeze(_without_instructions(heard)))


def _without_instructions(entries: list[Entry]) -> list[Part]:
    """Instructions vary by model."""
    return parts_of([entry for entry in entries if entry.role is not Role.SYSTEM])


def _is_signature(signature: str) -> bool:
    return len(signature) >= 16 and not signature.startswith(_PLACEHOLDERS)


def _item_start(item_id: str, call: Part) -> list[int]:
    core = "".join(_id_core(Part(Kind.CALL, id=item_id, name=call.name)))
    return [digest("item start", core[:_ITEM_START])] if len(core) >= _LONG_ID else []


def _id_core(call: Part) -> list[str]:
    """The id from its first random-looking run on: agents add prefixes and suffixes, and change the punctuation."""
    if not call.id:
        return []
    runs, name = _RUNS.findall(call.id[:200]), _name(call)
    for index, run in enumerate(runs):
        is_word = run.lower() in _ID_WORDS or run.lower() in name
        if len(run) >= (_LONG_ID if run.isdigit() else 8) and len(set(run)) >= 5 and not is_word:
            return runs[index:]
    return []


def _name(call: Part) -> str:
    return _plain_name(call.name)


@lru_cache(256)
def _plain_name(name: str) -> str:
    return "".join(_RUNS.findall(name)).lower()


@lru_cache(256)
def _name_digest(name: str) -> int:
    return digest(_plain_name(name))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
