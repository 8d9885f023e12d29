"""``leveret-smt mertdir`` puts Leveret's optimisers inside Moses' own tuning loop."""

from __future__ import annotations

import argparse

from smt.cli import options


def add_mertdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a new one, or one that this wrote")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from smt.tuning.folder import write_programs

    options.note(f"Give mert-moses.pl: --mertdir {write_programs(arguments.folder)}")
