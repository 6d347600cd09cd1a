"""Tells when a JSON object that arrives in pieces may be whole, so that it is parsed once and not for each piece."""

from itertools import accumulate

_OTHER_BYTES = bytes(set(range(256)) - set(b'{}"'))
_STEPS = bytes.maketrans(b"{}", b"\x01\xff")  # as signed bytes, a change in depth of 1 and -1


class Braces:
    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escape = b""  # a backslash that ended the last piece

    def close_in(self, piece: bytes) -> bool:
        """Whether an outermost object ends in this piece, which follows the earlier ones."""
        if self._escape or b"\\" in piece:
            piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"__")
            self._escape = b"\\" if piece.endswith(b"\\") else b""
        runs = piece.translate(_STEPS, _OTHER_BYTES).replace(b'""', b"").split(b'"')
        steps = memoryview(b"".join(runs[self._in_string :: 2])).cast("b")
        self._in_string ^= len(runs) % 2 == 0
        depths = list(accumulate(steps, initial=self._depth))
        self._depth = depths[-1]
        return 0 in depths[1:]
