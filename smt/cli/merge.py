"""``leveret-smt merge`` joins several systems' outputs or lists into one set of lists."""

from __future__ import annotations

import argparse
import os

from features.errors import InputError
from smt.cli import options


def add_merge(parser: argparse.ArgumentParser) -> None:
    explanation = (
        "a translation a line, or n-best lists. A system is named after what sets its path apart, "
        "and needs the same name in training and in use"
    )
    parser.add_argument("file", metavar="[NAME=]FILE", nargs="+", help=explanation)
    options.add_clip_inf(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from smt.data.translations import merge, system_names

    named_paths = [
        ("", file) if os.path.exists(file) or "=" not in file else options.named_file(file)
        for file in arguments.file
    ]
    paths = [path for _, path in named_paths]
    options.refuse_second_stdin(paths)
    guesses = iter(system_names([path for name, path in named_paths if not name] or [""]))
    names = [name or next(guesses) for name, _ in named_paths]
    for name, path in zip(names, paths):
        if names.count(name) > 1:
            raise InputError("two systems would have one name: give each as NAME=FILE", path)
    options.print_lines(merge(dict(zip(names, paths)), clip_infinity=arguments.clip_inf))
    options.note(f"Merged the systems {', '.join(names)}")
