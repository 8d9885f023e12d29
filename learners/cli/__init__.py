"""The ``leveret`` command."""

from __future__ import annotations

import sys
from typing import NoReturn

from learners.console import announce_compiling, release, run_command
from learners.vw.flags import parse_flags
from learners.vw.flags.tables import is_for_table


def _run() -> None:
    flags = parse_flags(sys.argv[1:])
    if flags.version:
        print(release())
        return
    from features.kernels.cache import compile_alongside
    from learners.vw.opening import holds_table_model
    from learners.vw.session import Session

    if not flags.quiet:
        announce_compiling()
    if flags.daemon and not (flags.sweep or flags.tune):
        from learners.cli.daemon import serve

        return serve(flags)
    if is_for_table(flags, holds_table_model):
        from learners.cli.table_training import run_table

        return run_table(flags)
    if flags.csv:
        from learners.cli.vw_csv import run_vw_csv

        return run_vw_csv(flags)
    if (flags.sweep or flags.tune) and not flags.dry_run:
        from learners.cli.sweeps import run_sweep

        return run_sweep(flags)
    session = Session(flags)
    compile_alongside(session.bind_learner)
    session.run()


def main() -> NoReturn:
    run_command(_run)
