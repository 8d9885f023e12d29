"""Epochs of a ranker over extracted lists, judged on development data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.epochs import EarlyStopping, Log, best_epoch, silent
from learners.structured.ranking import Listwise, Mira, Perceptron, Ranker, RankerEnsemble
from smt.data.dataset import thread_count
from smt.metrics.background import BACKGROUND_BLEU, background_states
from smt.metrics.bleu import sentence_bleu
from smt.rerank.decision import DecisionRule, Development
from smt.rerank.extraction import Example


class Method(NamedTuple):
    """A learner with the settings that did best on development data."""

    make: Callable[[int], Ranker]
    epochs: int
    copies: int  # Rankers that see the lists in different orders, and whose weights are averaged.
    beta: float  # The weight of the decoder's scaled total while training.
    betas: Sequence[float]  # Tried on dev, with each of the bonuses.
    bonuses: Sequence[float] = (0.0,)
    #: Only a learner whose scores are log probabilities can choose by minimum risk.
    sharpnesses: Sequence[float] = ()
    #: From each chunk's BLEU statistics, the state that the ranker's metric reads.
    states: Callable[[list[Array]], Iterable[Any]] = lambda chunks: [None] * len(chunks)


METHODS = {
    "listwise": Method(
        functools.partial(Listwise, step=0.1, damping=1.0),
        epochs=6,
        copies=1,
        beta=2.0,
        betas=(2.0, 1.5, 3.0),
        bonuses=(0.0, 0.075, 0.15, 0.225),
        sharpnesses=(0.8,),
    ),
    "mira": Method(
        functools.partial(Mira, step=0.05, metric=BACKGROUND_BLEU),
        epochs=20,
        copies=1,
        beta=1.0,
        betas=(1.0,),
        states=background_states,
    ),
    "perceptron": Method(
        Perceptron, epochs=8, copies=6, beta=3.0, betas=(10.0, 14.0, 7.0, 3.0), bonuses=(0.0, 0.05)
    ),
}
DEFAULT_LEARNER = "listwise"
_FEWEST_BITS, _MOST_BITS = 18, 24


class TrainingResult(NamedTuple):
    rule: DecisionRule
    dense_names: list[str]
    dense_scales: list[float]  # Each dense feature's usual distance from a list's first value.
    sparse_names: list[str]  # The decoder's sparse scores that training met.
    epoch: int  # 0 if the decoder's order is kept.
    curve: list[float]  # BLEU on dev: the decoder's, then after each epoch.
    bleu: float  # Of the rule.


def method_named(learner: str) -> Method:
    if learner not in METHODS:
        raise InputError(f"there is no learner '{learner}'; there are {', '.join(METHODS)}")
    return METHODS[learner]


def _rescale(training: Sequence[Example], others: Sequence[Example]) -> tuple[Array, float]:
    """Bring dense features and totals to a spread of 1 in place, and return the divisors."""
    squares = sum(np.square(each.candidates.dense, dtype=float).sum(axis=1) for each in training)
    priors = np.abs(np.concatenate([each.candidates.priors for each in training]))
    scales = np.sqrt(squares / len(priors)).astype(np.float32)
    scales[scales == 0] = 1
    # A median, because a penalty for an unknown word dwarfs all other differences.
    prior_scale = float(np.median(priors[priors > 0])) if priors.any() else 1.0
    for example in (*training, *others):
        example.candidates.dense[:] /= scales[:, None]
        example.candidates.priors[:] /= prior_scale
    return scales, prior_scale


def _slot_count(training: Sequence[Example]) -> int:
    features = sum(len(example.candidates.parts.hashes) for example in training)
    return 1 << min(max((features // 4).bit_length(), _FEWEST_BITS), _MOST_BITS) if features else 1


def train(
    training: Sequence[Example],
    development: Development,
    learner: str,
    epochs: int | None = None,
    seed: int = 0,
    minimum_risk: bool = True,
    log: Log = silent,
) -> TrainingResult:
    """Train, keeping the epoch that does best on dev. The examples are used up."""
    method = method_named(learner)
    scales, prior_scale = _rescale(training, development.examples)
    for example in training:
        example.candidates.priors[:] *= method.beta
        example.candidates.costs[:] = 1 - sentence_bleu(example.statistics)
    size = _slot_count(training) + len(scales)
    ensemble = RankerEnsemble(
        [method.make(size) for _ in range(method.copies)],
        [example.candidates for example in training],
        seed,
        thread_count(),
        lambda: method.states([example.statistics for example in training]),
    )
    baseline = development.judge(DecisionRule(None))
    log(f"decoder: BLEU {baseline:.2f} on held-out data")
    stopping = EarlyStopping[tuple[float, DecisionRule]](baseline=baseline)
    _, tuned = best_epoch(
        epochs or method.epochs,
        ensemble.run_epoch,
        lambda: development.best_rule(ensemble.weights, method.betas, method.bonuses),
        operator.itemgetter(0),
        "BLEU",
        log,
        stopping,
    )
    epoch, bleu = stopping.best_epoch, stopping.best_score
    best = tuned if epoch else DecisionRule(None)
    for sharpness in method.sharpnesses if minimum_risk and epoch else ():
        score = development.judge(best._replace(sharpness=sharpness))
        log(f"choosing by minimum risk: BLEU {score:.2f} on held-out data")
        if score > bleu:
            best, bleu = best._replace(sharpness=sharpness), score
    if best.weights is not None:
        best.weights[len(best.weights) - len(scales) :] /= scales
        best = best._replace(beta=best.beta / prior_scale)
    sparse_names = sorted({name for example in training for name in example.sparse_names})
    dense_names, curve = training[0].dense_names, [baseline, *stopping.scores]
    return TrainingResult(best, dense_names, scales.tolist(), sparse_names, epoch, curve, bleu)
