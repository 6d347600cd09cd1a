import json
import random

from wireprune.wire.braces import Braces


def test_an_object_closes_in_its_last_piece_wherever_it_is_cut():
    rng = random.Random(1)
    for _ in range(300):
        strings = ["".join(rng.choices('{}"\\\x01\xffa', k=rng.randrange(6))) for _ in range(3)]
        raw = json.dumps({strings[0]: [{}, {strings[1]: strings[2]}]}, ensure_ascii=False).encode()
        for size in (1, 2, 3, 7, len(raw)):
            braces = Braces()
            closes = [braces.close_in(raw[start : start + size]) for start in range(0, len(raw), size)]
            assert closes.index(True) == len(closes) - 1


def test_an_object_can_close_in_the_middle_of_a_piece():
    assert Braces().close_in(b'[{"a":1},{"b":')
