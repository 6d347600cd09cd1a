"""A translated turn as its author wrote it, sealed under a call id that only the conversation holds."""

import re
import secrets
from typing import NamedTuple

# Letters and digits alone, and under 40, so that it survives agents that clean or cut ids. They may add to it.
_MINTED = re.compile(r"wp[0-9a-f]{32}")


class SealedTurn(NamedTuple):
    digest: bytes  # of the turn's first minted id
    box: bytes


def mint_id() -> str:
    return f"wp{secrets.token_hex(16)}"


def minted_in(echoed: str) -> str:
    """The minted id inside an id that an agent sent back, or nothing."""
    found = _MINTED.search(echoed)
    return found[0] if found else ""
