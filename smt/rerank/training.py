"""Epochs of a ranker over extracted lists, judged on development data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.structured.ranking import Listwise, Mira, Perceptron
from smt.metrics.background import BACKGROUND_BLEU, Evidence
from smt.metrics.bleu import COLUMNS, sentence_bleu
from smt.rerank.decision import Decision, Development
from smt.rerank.extraction import Example


class Method(NamedTuple):
    """A learner with the settings that did best on development data."""

    make: Callable[[int], Any]
    epochs: int
    #: The weight of the decoder's scaled total while training, then others to try on dev.
    betas: tuple[float, ...]
    #: Only a learner whose scores are log probabilities can choose by minimum risk.
    sharpnesses: tuple[float, ...] = ()


METHODS = {
    "listwise": Method(functools.partial(Listwise, step=0.2, damping=1.0), 6, (2, 1.5, 3), (1.0,)),
    "mira": Method(functools.partial(Mira, step=0.1, metric=BACKGROUND_BLEU), 10, (1,)),
    "perceptron": Method(Perceptron, 6, (10, 7, 14, 20, 28, 40)),
}
DEFAULT_LEARNER = "listwise"
_FEWEST_BITS, _MOST_BITS = 18, 24


class Outcome(NamedTuple):
    decision: Decision
    dense_names: list[str]
    dense_scales: list[float]  # Each dense feature's usual distance from a list's first value.
    sparse_names: list[str]  # The decoder's sparse scores that training met.
    epoch: int  # 0 if the decoder's order is kept.
    curve: list[float]  # BLEU on dev: the decoder's, then after each epoch.
    bleu: float  # Of the decision.


def method_named(learner: str) -> Method:
    if learner not in METHODS:
        raise InputError(f"there is no learner '{learner}'; there are {', '.join(METHODS)}")
    return METHODS[learner]


def _rescale(training: Sequence[Example], others: Sequence[Example]) -> tuple[Array, float]:
    """Bring dense features and totals to a spread of 1 in place, and return the divisors."""
    squares = sum(
        np.square(each.candidates.dense, dtype=np.float64).sum(axis=1) for each in training
    )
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
    log: Callable[[str], object] = lambda _: None,
) -> Outcome:
    """Train, keeping the epoch that does best on dev. The examples are used up."""
    method = method_named(learner)
    scales, prior_scale = _rescale(training, development.examples)
    ranker = method.make(_slot_count(training) + len(scales))
    background, lessons = np.ones(COLUMNS), []
    for example in training:
        candidates = example.candidates
        candidates.priors[:] *= method.betas[0]
        candidates.costs[:] = 1 - sentence_bleu(example.statistics)
        evidence = [Evidence.of(example.statistics, background)] if learner == "mira" else []
        lessons.append((candidates, evidence))

    best, best_epoch, random = Decision(None), 0, np.random.default_rng(seed)
    curve = [development.judge(best)]
    log(f"decoder    dev BLEU {curve[0]:.2f}")
    for epoch in range(1, (epochs or method.epochs) + 1):
        for chunk in random.permutation(len(lessons)):
            candidates, evidence = lessons[chunk]
            ranker.learn(candidates, random.permutation(candidates.group_count), *evidence)
        result, decision = development.best_beta(ranker.weights.averaged(), method.betas)
        log(f"epoch {epoch:<4} dev BLEU {result:.2f}  beta {decision.beta / prior_scale:.3g}")
        if result > max(curve):
            best, best_epoch = decision, epoch
        curve.append(result)

    best_result = max(curve)
    for sharpness in method.sharpnesses if minimum_risk and best_epoch else ():
        result = development.judge(best._replace(sharpness=sharpness))
        log(f"epoch {best_epoch:<4} dev BLEU {result:.2f}  choosing by minimum risk")
        if result > best_result:
            best, best_result = best._replace(sharpness=sharpness), result
    if best.weights is not None:
        best.weights[len(best.weights) - len(scales) :] /= scales
        best = best._replace(beta=best.beta / prior_scale)
    sparse_names = sorted({name for example in training for name in example.sparse_names})
    return Outcome(
        best, training[0].dense_names, scales.tolist(), sparse_names, best_epoch, curve, best_result
    )
