"""This module has ``mert``, ``kbmira`` and ``pro``, which find the next round's weights.

They learn from the `Pool` of all rounds' hypotheses. Weights are read and written in the formats of
Moses and ``mert-moses.pl``.
"""

from __future__ import annotations

import argparse
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from features.errors import InputError
from features.files import FilePath, read_bytes
from features.kernels import Array
from features.outputs import atomic_output
from learners.structured.ranking import (
    Candidates,
    Mert,
    Pro,
    RankerEnsemble,
    best_of_groups,
    score_candidates,
)
from smt.metrics import bleu
from smt.metrics.background import mira_epochs
from smt.metrics.metric import CorpusMetric, metric_named
from smt.text.lines import read_lines
from smt.tuning.folder import MERT_RESULT, PRO_HEADER
from smt.tuning.pool import Pool, read_pool

#: This matches the label of the word penalty, whose value is minus the length.
WORD_PENALTY = re.compile(r"WordPenalty\d*|w")


def decimal(value: float) -> str:
    """Format a number without an exponent, since ``mert-moses.pl`` would misread one."""
    return np.format_float_positional(value, 9, fractional=False, trim="-")


def numbers_of(words: list[str], path: FilePath, line: int) -> list[float]:
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise InputError("a weight is not a number", path, line)
    return numbers


def read_sparse_weights(path: FilePath) -> dict[str, float]:
    weights = {}
    for number, line in enumerate(read_lines(path), 1):
        # A name may hold a '#', so a comment starts a line or follows the value.
        words = re.sub(r"^\s*#.*|\s#.*", "", line).split()
        if len(words) not in (0, 2):
            raise InputError("a line of a weight file reads 'name value'", path, number)
        if words:
            (weights[words[0]],) = numbers_of(words[1:], path, number)
    return weights


def read_dense_weights(path: FilePath, count: int) -> list[list[float]]:
    """Read a file of dense weights, and return rows of ``count`` numbers each.

    A file of ``Name= value`` lines gives one row. In a file of bare numbers, such as Moses'
    ``init.opt``, each line is a row.
    """
    lines = [
        (number, line.split()) for number, line in enumerate(read_lines(path), 1) if line.strip()
    ]
    is_named = bool(lines) and lines[0][1][0].endswith("=")
    rows = [numbers_of(words[is_named:], path, number) for number, words in lines]
    rows = [[value for row in rows for value in row]] if is_named or not rows else rows
    for row in rows:
        if len(row) != count:
            raise InputError(f"has {len(row)} weights, but the lists have {count} scores", path)
    return rows


_PRO_EPOCHS, _PRO_STEP = 15, 0.2


def _open(arguments: argparse.Namespace) -> tuple[Pool, CorpusMetric]:
    pool, asked = read_pool(arguments.ffile, arguments.scfile), vars(arguments).get("sctype")
    if asked and asked.lower() != pool.metric:
        raise InputError(
            f"the statistics are of {pool.metric}, not of {asked}", arguments.scfile[0]
        )
    if not pool.dense_names:
        raise InputError("the lists have no dense scores", arguments.ffile[0])
    return pool, metric_named(pool.metric)


def _write(path: FilePath, text: str) -> None:
    with atomic_output(path) as file:
        file.write(text.encode())


def _table(pool: Pool, dense: Array, sparse: Mapping[str, float]) -> Array:
    weights = np.append(np.zeros(pool.slots), dense).astype(np.float32)
    weights[: len(pool.sparse_names)] = [sparse.get(name, 0.0) for name in pool.sparse_names]
    return weights


def _weight_lines(pool: Pool, weights: Array, earlier: Mapping[str, float]) -> str:
    """Return the text of a weight file, with a ``name value`` line for each weight.

    Sparse features that do not occur in the pool keep their weights from ``earlier``.
    """
    if not np.isfinite(weights).all() or not weights[pool.slots :].any():
        raise InputError("no weights can be learned: no hypothesis is better than its rivals")
    dense = {f"F{at}": value for at, value in enumerate(weights[pool.slots :].tolist())}
    sparse = {**earlier, **dict(zip(pool.sparse_names, weights.tolist()))}
    named = dense | {name: value for name, value in sparse.items() if value}
    return "".join(f"{name} {decimal(value)}\n" for name, value in named.items())


def _judge(pool: Pool, candidates: Candidates, metric: CorpusMetric) -> Callable[[Array], float]:
    def judge(weights: Array) -> float:
        best = best_of_groups(score_candidates(weights, candidates), candidates.group_offsets)
        return float(metric.score(pool.statistics[best].sum(axis=0)))

    return judge


def _spreads(candidates: Candidates) -> Array:
    """Return the scale of each dense score: the root mean square of its differences within lists.

    The differences are from each list's first hypothesis. A scale of 0 is replaced by 1.
    """
    spreads = np.sqrt(np.square(candidates.dense, dtype=float).mean(axis=1))
    return np.where(spreads > 0, spreads, 1)


def mert(arguments: argparse.Namespace) -> None:
    """Run MERT from the given weights and from random weights, and report the best point."""
    pool, metric = _open(arguments)
    candidates, names = pool.candidates(), pool.dense_names
    if arguments.pdim != len(names):
        raise InputError(f"-d is {arguments.pdim}, but the lists have {len(names)} dense scores")
    if arguments.sparse_weights:
        weights = _table(pool, np.zeros(len(names)), read_sparse_weights(arguments.sparse_weights))
        dense = np.vstack([candidates.dense, score_candidates(weights, candidates)])
        candidates, names = candidates._replace(dense=dense), [*names, "sparse"]
    if unknown := [name for name in arguments.optimize or () if name not in names]:
        raise InputError(f"there is no weight '{unknown[0]}'; there are {', '.join(names)}")
    is_tuned = np.isin(names, arguments.optimize or names)
    files = [np.array(read_dense_weights(path, len(names))) for path in arguments.ifile]
    if len(files[0]) != 3:
        raise InputError("needs three lines: weights, minima and maxima", arguments.ifile[0])
    random, (_, lowest, highest) = np.random.default_rng(arguments.seed), files[0]
    # The present weights come first and so win a tie. Unchanged weights tell the driver to stop.
    starts = [rows[0] for rows in reversed(files)]
    drawn = lowest + (highest - lowest) * random.random((arguments.ntry, len(names)))
    starts += list(np.where(is_tuned, drawn, starts[0]))
    slanted = random.normal(size=(len(starts), arguments.nrandom, len(names))) * is_tuned
    axes = np.eye(len(names))[is_tuned & (arguments.type == "powell" or not arguments.nrandom)]
    tries = zip(
        starts, (np.vstack([axes, directions / _spreads(candidates)]) for directions in slanted)
    )
    search = Mert([candidates], [pool.statistics], metric.score)
    *_, (best, score) = search.restarts(tries, arguments.threads)
    if is_tuned.all() and best.any():
        best = best / np.abs(best).sum()
    point = " ".join(map(decimal, best))
    _write(MERT_RESULT, f"{point}\n")
    print(f"Best point: {point} => {score / 100:.6f}", file=sys.stderr)


def kbmira(arguments: argparse.Namespace) -> None:
    """Run MIRA and, as Moses does, write the averaged weights that score best on the pool."""
    pool, metric = _open(arguments)
    if arguments.decay > 1:
        raise InputError("--decay must be at most 1")
    count, path = len(pool.dense_names), arguments.dense_init
    dense = np.array(read_dense_weights(path, count)[0]) if path else np.zeros(count)
    sparse = read_sparse_weights(arguments.sparse_init) if arguments.sparse_init else {}
    candidates, start = pool.candidates(), _table(pool, dense, sparse)
    candidates.costs[:] = 1 - metric.sentence_scores(pool.statistics)
    judge = _judge(pool, candidates, metric)
    chunks = [candidates._replace(priors=score_candidates(start, candidates))]
    step, seed, decay = arguments.cparam, arguments.seed, arguments.decay
    changes = mira_epochs(metric, len(start), step, chunks, [pool.statistics], seed, decay)
    best = max((start + change for change in islice(changes, arguments.iters)), key=judge)
    _write(arguments.output_file, _weight_lines(pool, best, sparse))
    print(f"Best BLEU = {judge(best) / 100:.6f}", file=sys.stderr)


def _length_correction(
    pool: Pool, candidates: Candidates, weights: Array, metric: CorpusMetric
) -> Array:
    """Return a change to the dense weights that retunes only the word penalty, by a line search.

    The change makes up for sentence BLEU's bias towards short output (Nakov et al., 2012).
    """
    words = [at for at, name in enumerate(pool.dense_names) if WORD_PENALTY.fullmatch(name[:-2])]
    scored = candidates._replace(priors=score_candidates(weights, candidates))
    axes = np.eye(len(pool.dense_names))
    return Mert([scored], [pool.statistics], metric.score).climb(0 * axes[0], axes[words[:1]])[0]


def pro(arguments: argparse.Namespace) -> None:
    """Run PRO (pairwise ranking optimization), and write the weights that it learns.

    Moses' ``pro`` only samples pairs, and leaves the classifier to MegaM. This function fits the
    classifier too, so our stand-in for MegaM, `megam`, only prints the weights.
    """
    pool, metric = _open(arguments)
    candidates, rows = pool.candidates(), pool.statistics.copy()
    if arguments.smooth_brevity_penalty and metric is bleu.METRIC:
        rows[:, bleu.REFERENCE_LENGTH] += 1
    candidates.costs[:] = 1 - metric.sentence_scores(rows)
    spreads = _spreads(candidates).astype(np.float32)
    candidates.dense[:] /= spreads[:, None]
    ranker = Pro(pool.slots + len(spreads), _PRO_STEP, seed=arguments.seed)
    epochs = RankerEnsemble([ranker], [candidates], arguments.seed)
    weights = next(islice(epochs, _PRO_EPOCHS - 1, None))
    weights[pool.slots :] += _length_correction(pool, candidates, weights, metric)
    weights[pool.slots :] /= spreads
    _write(arguments.output_file, PRO_HEADER + _weight_lines(pool, weights, {}))


def megam(arguments: argparse.Namespace) -> None:
    text = read_bytes(arguments.file).decode() if os.path.exists(arguments.file) else ""
    if not text.startswith(PRO_HEADER):
        raise InputError("Leveret's pro did not write this: see its message before", arguments.file)
    print(text.removeprefix(PRO_HEADER), end="")
