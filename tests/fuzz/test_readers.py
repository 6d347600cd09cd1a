"""Each finding of `make fuzz`, and a short seeded run that needs no atheris."""

import random
from pathlib import Path

import pytest

from tests.fuzz.inputs import reshaped, samples
from tests.fuzz.readers import READERS


@pytest.mark.parametrize("reader", READERS)
def test_nothing_raises(reader):
    rng, inputs = random.Random(1), list(samples(reader))
    for _ in range(3000):
        inputs += filter(None, [reshaped(rng.choice(inputs), rng)])
    inputs += map(Path.read_bytes, Path(__file__).parent.glob(f"findings/{reader}-*"))

    for data in inputs:
        READERS[reader](data)
    assert len(inputs) > 1000
