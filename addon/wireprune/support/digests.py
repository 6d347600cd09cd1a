"""Tells whether bytes were seen before, without keeping them. A digest is valid only within one process."""

from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# GMAC is several times as fast as SHA-256. Nobody can aim at a collision, since neither key nor tags leave memory.
_GMAC, _NONCE = AESGCM(AESGCM.generate_key(128)), bytes(12)
_ENDING = 96


class ByteDigest(NamedTuple):
    start: int
    end: int
    ending: bytes
    digest: bytes

    @classmethod
    def of(cls, data: memoryview, start: int, end: int) -> "ByteDigest":
        piece = data[start:end]
        return cls(start, end, bytes(piece[-_ENDING:]), _GMAC.encrypt(_NONCE, b"", piece))

    def within(self, data: memoryview) -> memoryview:
        return data[self.start : self.end]

    def is_in(self, data: memoryview) -> bool:
        return _GMAC.encrypt(_NONCE, b"", data[self.start : self.end]) == self.digest
