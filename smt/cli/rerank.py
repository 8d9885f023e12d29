"""``leveret-smt rerank``: train a model, apply it, choose without one, or hand weights to Moses."""

from __future__ import annotations

import argparse
import functools
import math
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from features.errors import InputError
from features.outputs import atomic_output, check_outputs
from learners.console import at_least
from smt.cli import options

if TYPE_CHECKING:
    from smt.rerank.reranker import Reranker
    from smt.rerank.selection import Scored

FEATURE_NAMES = (
    "dense, ngram, pos, seq-b, seq-c, cfg, head, vn, dn, allnum, noall, verbagr, morph, source, "
    "consensus"
)
#: The arguments of `add_training` that name inputs.
TRAINING_INPUTS = (
    *("lists", "ref", "source", "trees", "tagger", "parser"),
    *("dev", "dev_ref", "dev_source", "dev_trees"),
)


def add_training(parser: argparse.ArgumentParser) -> None:
    options.add_lists(parser, trees=True)
    options.add_references(parser)
    purpose = "development data (by default, some of the lists are set aside)"
    options.add_held_out(parser, "dev", purpose, trees=True)
    add = parser.add_argument
    learners = ("listwise", "mira", "perceptron")
    default = f"(default: {learners[0]})"
    add("--learner", type=str.lower, choices=learners, default=learners[0], help=default)
    add("--epochs", type=at_least(1), metavar="N", help="the best of them on dev is kept")
    add("--lang", type=str.lower, help="the target language; pl brings in the Polish dictionary")
    add("--tagger", metavar="MODEL", help="from 'tagger train'")
    add("--parser", metavar="MODEL", help="from 'parser train'")
    add("--no-mbr", action="store_true", help="never choose by minimum Bayes risk")
    add("--seed", type=int, default=0, metavar="N", help="(default: 0)")


def reranker_for(arguments: argparse.Namespace, features: str | None) -> Reranker:
    from smt.rerank.reranker import Reranker

    shared = {n: getattr(arguments, n) for n in ("learner", "epochs", "lang", "tagger", "parser")}
    seed, minimum_risk = arguments.seed % 2**64, not arguments.no_mbr
    return Reranker(features, **shared, minimum_risk=minimum_risk, seed=seed, log=options.note)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    action = functools.partial(options.add_action, actions)
    train = action("train", "learn from n-best lists and their references", _train)
    add_training(train)
    explanation = f"of {FEATURE_NAMES} (default: the best that the inputs allow)"
    train.add_argument("--features", metavar="A,B", action="append", help=explanation)
    train.add_argument("--dask", metavar="ADDRESS|local:N", help="extract features on a cluster")
    train.add_argument("-o", "--output", metavar="MODEL", required=True)

    apply = action("apply", "print the best hypothesis of each sentence", _apply)
    apply.add_argument("model", metavar="MODEL")
    options.add_lists(apply, trees=True)

    mbr = action("mbr", "choose by minimum Bayes risk, with no model", _choose_by_risk)
    options.add_lists(mbr)
    explanation = "the log odds of a list's best hypothesis over its median (default: 5)"
    mbr.add_argument("--sharpness", type=float, default=5.0, metavar="X", help=explanation)
    for subparser in (apply, mbr):
        subparser.add_argument("--nbest", action="store_true", help="print whole lists, reordered")

    export = action("export", "print a moses.ini with a 'dense' model's weights", _export)
    export.add_argument("model", metavar="MODEL")
    export.add_argument("ini", metavar="MOSES_INI", help="the one that decoded the training lists")
    export.add_argument("--weight-file", metavar="FILE", help="where to write sparse weights")


def _train(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.output], options.input_paths(arguments, TRAINING_INPUTS))
    reranker = reranker_for(arguments, arguments.features)
    dataset, held = options.open_lists(arguments), options.open_held_out(arguments, "dev")
    reranker.fit_dataset(dataset, held, arguments.dask).save(arguments.output)


def _print(chunks: Iterable[Scored], size: int, whole_lists: bool) -> None:
    from smt.rerank.selection import best_lines

    if not whole_lists:
        return options.print_lines(best_lines(chunks, size))
    for chunk in chunks:
        sys.stdout.buffer.write(b"\n".join([*chunk.reordered_lines(), b""]))


def _apply(arguments: argparse.Namespace) -> None:
    from smt.rerank.reranker import Reranker

    options.input_paths(arguments, ["model", "lists", "source", "trees"])
    reranker, dataset = Reranker.load(arguments.model), options.open_lists(arguments)
    if reranker.keeps_decoder_order:
        options.note("This model keeps the decoder's order: nothing beat it in training.")
    _print(reranker.scored(dataset), dataset.size, arguments.nbest)


def _choose_by_risk(arguments: argparse.Namespace) -> None:
    from smt.rerank.selection import minimum_risk_chunks

    if not (math.isfinite(arguments.sharpness) and arguments.sharpness >= 0):
        raise InputError("--sharpness must be a number from 0 up")
    options.input_paths(arguments, ["lists", "source"])
    dataset = options.open_lists(arguments)
    _print(minimum_risk_chunks(dataset, arguments.sharpness), dataset.size, arguments.nbest)


def _export(arguments: argparse.Namespace) -> None:
    from smt.rerank.moses import export_weights, weight_files_of
    from smt.rerank.reranker import Reranker
    from smt.text.sentences import read_text

    inputs = options.input_paths(arguments, ["model", "ini"])
    reranker, ini = Reranker.load(arguments.model), read_text(arguments.ini)
    check_outputs([arguments.weight_file], [*inputs, *weight_files_of(ini)])
    lines, sparse_lines = export_weights(reranker, ini, arguments.weight_file)
    if sparse_lines:
        with atomic_output(arguments.weight_file) as file:
            file.write("".join(f"{line}\n" for line in sparse_lines).encode())
    options.print_lines(lines)
