import argparse
import os
import shlex

from wireprune.cli import common
from wireprune.onboarding.first_config import Entry, config_text, found_entries
from wireprune.settings.loading import FALLBACK
from wireprune.settings.shift import ShiftSettings
from wireprune.support.errors import UserError
from wireprune.support.terminal import one_line, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It never writes a key, and never overwrites a config. With --fallback it writes those targets."
    common.add_settings(parser)


def main(args: argparse.Namespace) -> int:
    given = common.assignments_of(args)
    path = given.config_file
    if unused := [*given.others, *(name for name in given.overrides if name not in (FALLBACK, "state"))]:
        raise UserError(f"`init` writes only a fallback. Leave out {unused[0].partition('=')[0]}, and add it by hand")
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and was left as it is. Edit it, or name another file with --config")
    entries = [_chosen(name) for name in given.overrides.get(FALLBACK, ())] or found_entries()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(config_text(entries))
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}. Name another file with --config") from None
    config = f" --config {shlex.quote(str(path))}" if given.config else ""
    if used := [entry for entry in entries if entry.is_used]:
        show(f"Wrote {path}. When your agent's model fails, the conversation is sent to these, in order:")
        for entry in used:
            show(one_line(f"  {entry.name} ({entry.remark})"))
        show(f"Remove any that you don't want. Then try them with `wireprune doctor --probe{config}`.")
    else:
        show(f"Wrote {path}, with no fallback yet: no usable key or local model was found.")
        show(f"Name a model in that file. Then try it with `wireprune doctor --probe{config}`.")
    return 0


def _chosen(name: str) -> Entry:
    shift = ShiftSettings()
    if not (target := shift.target_named(name)):
        raise UserError(f"--fallback names {name!r}, {shift.name_problem(name)}")
    return Entry(name, f"with the key in {target.key_env}" if target.key_env else "on this machine")
