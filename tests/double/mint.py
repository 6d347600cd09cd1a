"""Ids, and seals: the signatures and ciphertexts that only their owner can open."""

import base64
import hmac
import random
import string

NONCE_SIZE = 18
MAC_SIZE = 32


class Mint:
    def __init__(self, seed=None):
        self._random = random.Random(seed)

    def id(self, prefix="", length=24):
        return prefix + "".join(self._random.choices(string.ascii_letters + string.digits, k=length))

    def token(self):
        """A word that survives any mangling of a call, by which the ledger knows who issued it."""
        return f"tok{self._random.getrandbits(64):016x}"

    def seal(self, owner, payload=b""):
        content = self._random.randbytes(NONCE_SIZE) + payload
        return base64.b64encode(content + _mac(owner, content)).decode()


def unseal(owner, seal):
    """The payload, or None unless `seal` was made for `owner` and is intact."""
    raw = from_base64(seal) or b""
    content, mac = raw[:-MAC_SIZE], raw[-MAC_SIZE:]
    return content[NONCE_SIZE:] if mac == _mac(owner, content) else None


def from_base64(text):
    """Takes either alphabet, because Google's SDK re-encodes signatures as URL-safe."""
    try:
        return base64.b64decode(
            text + "=" * (-len(text) % 4), altchars=b"-_" if {"-", "_"} & set(text) else None, validate=True
        )
    except (TypeError, ValueError):
        return None


def _mac(owner, content):
    return hmac.digest(owner.encode(), content, "sha256")
