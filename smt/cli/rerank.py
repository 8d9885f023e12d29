"""This module has the commands ``leveret-smt rerank``, ``ablate`` and ``oracle``."""

from __future__ import annotations

import argparse
import functools
import math
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from features.errors import InputError
from features.outputs import atomic_output, check_outputs
from smt.cli import options

if TYPE_CHECKING:
    from smt.rerank.reranker import Reranker
    from smt.rerank.selection import Scored

FEATURE_NAMES = (
    "dense, ngram, pos, seq-b, seq-c, cfg, head, vn, dn, allnum, noall, verbagr, morph, source, "
    "consensus, context, lexicon, references, lm, systems, scores"
)


def _add_metric(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metric", type=str.lower, default="bleu", help="bleu (the default) or chrf"
    )
    options.add_tokenize(parser)


def _add_training(parser: argparse.ArgumentParser) -> None:
    options.add_lists(parser, trees=True)
    options.add_references(parser)
    purpose = "development data (by default, cross-validation on the lists)"
    options.add_held_out(parser, "dev", purpose, trees=True)
    add = parser.add_argument
    learners = ("listwise", "mira", "perceptron", "mert", "pro")
    default = f"(default: {learners[0]})"
    add("--learner", type=str.lower, choices=learners, default=learners[0], help=default)
    options.add_epochs(parser, "the best is kept; for mert, starts")
    _add_metric(parser)
    add("--mono", metavar="TEXT", help="target-language text, a sentence a line")
    add("--lang", help="the target language; pl brings in the Polish dictionary")
    add("--tagger", metavar="MODEL", help="from 'tagger train'")
    add("--parser", metavar="MODEL", help="from 'parser train'")
    add("--no-mbr", action="store_true", help="never choose by minimum Bayes risk")
    options.add_seed(parser)


def _reranker_for(arguments: argparse.Namespace, features: str | None) -> Reranker:
    from smt.rerank.reranker import Reranker

    names = ("learner", "epochs", "lang", "tagger", "parser", "metric", "tokenize", "seed")
    settings = options.settings_of(arguments, *names)
    return Reranker(features, **settings, minimum_risk=not arguments.no_mbr)


def add_rerank(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    action = functools.partial(options.add_action, actions)
    train = action("train", "learn from n-best lists and their references", _train)
    _add_training(train)
    explanation = f"of {FEATURE_NAMES} (default: the best that the inputs allow)"
    train.add_argument("--features", metavar="A,B", action="append", help=explanation)
    train.add_argument("--dask", metavar="ADDRESS|local:N", help="extract features on a cluster")
    options.add_output(train)

    apply = action("apply", "print the best hypothesis of each sentence", _apply)
    apply.add_argument("model", metavar="MODEL")
    options.add_lists(apply, trees=True)

    mbr = action("mbr", "choose by minimum Bayes risk, with no model", _choose_by_risk)
    options.add_lists(mbr)
    _add_metric(mbr)
    explanation = (
        "the log odds of a list's best hypothesis over its median (default: 5; 0 for lists "
        "without scores; merged systems count by their votes)"
    )
    mbr.add_argument("--sharpness", type=float, metavar="X", help=explanation)
    for subparser in (apply, mbr):
        subparser.add_argument("--nbest", action="store_true", help="print whole lists, reordered")

    export = action("export", "print a moses.ini with a 'dense' model's weights", _export)
    export.add_argument("model", metavar="MODEL")
    export.add_argument("ini", metavar="MOSES_INI", help="the one that decoded the training lists")
    export.add_argument("--weight-file", metavar="FILE", help="where to write sparse weights")


def _train(arguments: argparse.Namespace) -> None:
    reranker = _reranker_for(arguments, arguments.features)
    dataset, held = options.open_lists(arguments), options.open_held_out(arguments, "dev")
    reranker.fit_dataset(dataset, held, arguments.dask, arguments.mono).save(arguments.output)


def _print(chunks: Iterable[Scored], size: int, whole_lists: bool) -> None:
    from smt.rerank.selection import best_lines

    if not whole_lists:
        # A hypothesis that came in JSON may hold line breaks.
        lines = (line.replace("\n", " ").replace("\r", " ") for line in best_lines(chunks, size))
        return options.print_lines(lines)
    for chunk in chunks:
        sys.stdout.buffer.write(b"\n".join([*chunk.reordered_lines(), b""]))


def _apply(arguments: argparse.Namespace) -> None:
    from smt.rerank.reranker import Reranker

    reranker, dataset = Reranker.load(arguments.model), options.open_lists(arguments)
    if reranker.keeps_decoder_order:
        options.note(
            f"This model keeps {reranker.config_.baseline}'s order: nothing beat it in training."
        )
    _print(reranker.scored(dataset), dataset.size, arguments.nbest)


def _choose_by_risk(arguments: argparse.Namespace) -> None:
    from smt.rerank.selection import minimum_risk_chunks

    if not 0 <= (arguments.sharpness or 0) < math.inf:
        raise InputError("--sharpness must be a number from 0 up")
    dataset = options.open_lists(arguments)
    scoring = dataset.scoring(arguments.metric, arguments.tokenize)
    chunks = minimum_risk_chunks(dataset, scoring, arguments.sharpness)
    _print(chunks, dataset.size, arguments.nbest)


def _export(arguments: argparse.Namespace) -> None:
    from smt.rerank.moses import export_weights, weight_files_of
    from smt.rerank.reranker import Reranker
    from smt.text.sentences import read_text

    reranker, ini = Reranker.load(arguments.model), read_text(arguments.ini)
    check_outputs([arguments.weight_file], [arguments.model, arguments.ini, *weight_files_of(ini)])
    lines, sparse_lines = export_weights(reranker, ini, arguments.weight_file)
    if sparse_lines:
        with atomic_output(arguments.weight_file) as file:
            file.write("".join(f"{line}\n" for line in sparse_lines).encode())
    options.print_lines(lines)


def add_ablate(parser: argparse.ArgumentParser) -> None:
    _add_training(parser)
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
    options.add_report(parser)
    parser.set_defaults(run=_ablate)


def _ablate(arguments: argparse.Namespace) -> None:
    from smt.rerank.ablation import ablate, default_rows

    reranker, dataset = _reranker_for(arguments, None), options.open_lists(arguments)
    held, test = (options.open_held_out(arguments, name) for name in ("dev", "test"))
    asked = arguments.features or default_rows(reranker, dataset, bool(arguments.mono))
    rows, details = ",".join(asked).strip(",").split(","), bool(arguments.report)
    report = ablate(reranker, rows, dataset, held, test, details, arguments.base, arguments.mono)
    options.show_report(report, arguments.report)


def add_oracle(parser: argparse.ArgumentParser) -> None:
    options.add_lists(parser)
    options.add_references(parser)
    _add_metric(parser)
    parser.set_defaults(run=_oracle)


def _oracle(arguments: argparse.Namespace) -> None:
    import numpy as np

    from smt.rerank.selection import oracle_chunks

    dataset = options.open_lists(arguments)
    scoring = dataset.scoring(arguments.metric, arguments.tokenize)
    totals = np.stack([dataset.gap_statistics(scoring).sum(axis=0)] * 2)
    _print(oracle_chunks(dataset, scoring, totals), dataset.size, whole_lists=False)
    name, (first, best) = scoring.metric.name, scoring.metric.score(totals)
    options.note(f"{name} of the decoder's first choices {first:.2f}, of the oracle {best:.2f}")
