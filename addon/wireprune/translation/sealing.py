"""Seals a target's own turn, and opens it again. The key comes from a call id that the session map never holds."""

import hmac
import json
import os
from collections.abc import Sequence
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wireprune.model.history import Author
from wireprune.model.sealed import SealedTurn
from wireprune.support import jsonio
from wireprune.translation.prompt import Call, Reasoning, Said, Text

# A stored format: these names, and the order of each part's fields, never change. A new field goes last.
_KINDS: dict[str, type[Said]] = {"text": Text, "reasoning": Reasoning, "call": Call}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_NONCE_BYTES = 12


class OwnTurn(NamedTuple):
    author: Author
    parts: Sequence[Said]
    minted: Sequence[str]  # the id that the agent was given for each call
    drops_earlier_reasoning: bool = False  # the target refused it, so none from before this turn goes back


def digest_of(minted: str) -> bytes:
    return _derived(minted, b"row")[:16]


def seal(turn: OwnTurn) -> SealedTurn:
    parts = [[_NAMES[type(part)], *part] for part in turn.parts]
    row = {"author": str(turn.author), "parts": parts, "minted": turn.minted, "unbinds": turn.drops_earlier_reasoning}
    first, nonce = turn.minted[0], os.urandom(_NONCE_BYTES)
    return SealedTurn(digest_of(first), nonce + AESGCM(_derived(first, b"key")).encrypt(nonce, jsonio.dumps(row), None))


def unseal(minted: str, box: bytes) -> OwnTurn | None:
    """None for a damaged row."""
    try:
        plain = json.loads(AESGCM(_derived(minted, b"key")).decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], None))
    except (InvalidTag, ValueError):
        return None
    parts = [_KINDS[name](*values) for name, *values in plain["parts"]]
    return OwnTurn(Author.parse(plain["author"]), parts, plain["minted"], plain["unbinds"])


def _derived(minted: str, purpose: bytes) -> bytes:
    """The id has 128 random bits, so one round of HMAC is enough."""
    return hmac.digest(minted.encode(), b"wireprune sealed turn: " + purpose, "sha256")
