import argparse
from pathlib import Path

from wireprune import script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Use it as: mitmweb -s "$(wireprune script)", with a mitmproxy from the same Python environment.'


def main(args: argparse.Namespace) -> int:
    print(Path(script.__file__).with_name("main.py"))
    return 0
