"""`make fuzz ARGS="request 600"`: fuzzes one reader with atheris for some seconds. Findings land in findings/."""

import argparse
import logging
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wireprune"]):
    from tests.fuzz.readers import READERS

from tests.fuzz.inputs import captured_samples, reshaped, samples

HERE = Path(__file__).parent


def mutate(data, max_size, seed):
    rng = random.Random(seed)
    changed = reshaped(data, rng) if rng.random() < 0.85 else None
    return changed[:max_size] if changed else atheris.Mutate(data, max_size)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("reader", choices=READERS, nargs="?", default="request")
    parser.add_argument("seconds", type=int, nargs="?", default=60)
    args = parser.parse_args()
    logging.disable()
    (HERE / "findings").mkdir(exist_ok=True)
    corpus = Path(tempfile.mkdtemp())
    for number, sample in enumerate([*samples(args.reader), *captured_samples(args.reader)]):
        (corpus / str(number)).write_bytes(sample)
    flags = [f"-max_total_time={args.seconds}", "-max_len=30000", f"-artifact_prefix={HERE}/findings/{args.reader}-"]
    atheris.Setup([sys.argv[0], str(corpus), *flags, "-timeout=10"], READERS[args.reader], custom_mutator=mutate)
    atheris.Fuzz()


main()
