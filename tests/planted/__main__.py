"""`make planted`: plants each fault of faults.toml in turn, and says which check catches it."""

import argparse
import sys
import textwrap

from tests.planted.checks import judge
from tests.planted.faults import FAULTS, process_with


def main():
    parser = argparse.ArgumentParser(prog="make planted", description=__doc__)
    parser.add_argument("words", nargs="*", help="plant only the faults with one of these in their area or name")
    words = parser.parse_args().words or [""]
    faults = [each for each in FAULTS if any(word.lower() in f"{each.area} {each.fault}".lower() for word in words)]
    if not faults:
        parser.error("no fault has any of these words")
    caught = 0
    with process_with(None) as without:
        for fault in faults:
            verdict = judge(fault, without)
            caught += verdict.is_caught
            print(f"{fault.area}: {fault.fault}")
            said = textwrap.shorten(verdict.words, 200)
            print("    caught by" if verdict.is_caught else "    MISSED:", said, flush=True)
    print(f"{caught} of {len(faults)} faults were caught")
    return caught < len(faults)


if __name__ == "__main__":
    sys.exit(main())
