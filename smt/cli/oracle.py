"""``leveret-smt oracle``: the ceiling of any reranker."""

from __future__ import annotations

import argparse

from smt.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lists(parser)
    options.add_references(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from smt.metrics.bleu import COLUMNS, bleu
    from smt.rerank.selection import best_lines, oracle_chunks

    options.input_paths(arguments, ["lists", "ref", "source"])
    dataset, totals = options.open_lists(arguments), np.zeros((2, COLUMNS), np.int64)
    options.print_lines(best_lines(oracle_chunks(dataset, totals), dataset.size))
    first, best = bleu(totals)
    options.note(f"BLEU of the decoder's first choices {first:.2f}, of the oracle {best:.2f}")
