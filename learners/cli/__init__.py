"""This package is the ``leveret`` command, for VW text, for tables and for serving.

Each kind of run is imported only when it is chosen, as start-up time counts.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NoReturn

from features.errors import InputError
from learners.console import release, run_command
from learners.options.flags import FlagOptions, help_lines, parse_flags
from learners.options.table import TABLES, Options


def main() -> NoReturn:
    run_command(lambda: run(sys.argv[1:]))


def run(words: Sequence[str]) -> None:
    """Run the ``leveret`` command, with ``words`` as its command-line arguments."""
    options = parse_flags(words)
    if options.help or options.version:
        print(*(help_lines() if options.help else [release()]), sep="\n")
        return
    from features.kernels.cache import notice

    notice.is_wanted = not options.quiet
    if not options.compile:
        _run_with(options)
    elif len(words) > 1 + options.quiet:
        raise InputError("--compile takes no data, and no other flag than --quiet")
    else:
        from learners.cli.precompiling import compile_usual_work

        compile_usual_work(options.quiet)


def _run_with(options: FlagOptions) -> None:
    is_search = options.sweep or options.tune
    if options.daemon and not is_search:
        from learners.cli.daemon import serve

        serve(options)
    elif _is_for_table(options):
        from learners.cli.tables import run_table

        run_table(options)
    elif options.csv:
        from learners.cli.vw_csv import run_vw_csv

        run_vw_csv(options)
    elif is_search:
        from learners.cli.sweeps import run_text_sweep

        run_text_sweep(options)
    else:
        from features.kernels.cache import compiling_alongside
        from learners.vw.session import Session, train_on_text

        session = Session(options)
        with compiling_alongside(session.bind_learner), session:
            train_on_text(session)


def _is_for_table(options: Options) -> bool:
    """Return whether the data is to be read as a table, with a `Schema`, and not as VW's input.

    VW's input is VW text, or under ``--csv`` VW's own kind of CSV.
    """
    from features.tables.suffixes import names_a_table
    from learners.vw.model_files import holds_table_model

    if options.given_in(TABLES):
        return True
    if options.json or options.dsjson:
        return False
    if options.csv:  # A model that has a schema uses it to read any CSV.
        return holds_table_model(options.initial_regressor)
    if options.encoding or options.csv_header or options.csv_no_file_header:
        return True
    if not options.data:
        return False
    if names_a_table(options.data):
        return True
    may_be_table = options.initial_regressor and names_a_table(options.data, is_expected=True)
    return bool(may_be_table) and holds_table_model(options.initial_regressor)
