"""``leveret-smt ablate``: which feature sets help, and by how much."""

from __future__ import annotations

import argparse

from features.outputs import check_outputs
from smt.cli import options
from smt.cli.rerank import FEATURE_NAMES, TRAINING_INPUTS, add_training, reranker_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_training(parser)
    options.add_held_out(parser, "test", "what the table is scored on (default: dev)", trees=True)
    parser.add_argument(
        "--features",
        metavar="A,B+C",
        action="extend",
        nargs="+",
        help=f"the rows, with + joining the sets of one: {FEATURE_NAMES} "
        "(default: each that the inputs allow, then the default combination)",
    )
    parser.add_argument(
        "--base", metavar="A+B", help="sets to add to every row, and to test it against"
    )
    parser.add_argument("--report", metavar="FILE", help="also write a self-contained HTML page")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from smt.report import require_libraries, write_report
    from smt.rerank.ablation import ablate, default_rows

    names = (*TRAINING_INPUTS, "test", "test_ref", "test_source", "test_trees")
    check_outputs([arguments.report], options.input_paths(arguments, names))
    if arguments.report:
        require_libraries()
    reranker, dataset = reranker_for(arguments, None), options.open_lists(arguments)
    held, test = (options.open_held_out(arguments, name) for name in ("dev", "test"))
    rows = ",".join(arguments.features or default_rows(reranker, dataset)).strip(",").split(",")
    report = ablate(reranker, rows, dataset, held, test, bool(arguments.report), arguments.base)
    print(report.table())
    for line in report.notes:
        options.note(line)
    if arguments.report:
        write_report(arguments.report, report)
