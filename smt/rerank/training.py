"""Epochs of a ranker over extracted lists, judged on development data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.threads import map_ahead
from learners.structured.ranking import Listwise, Mira, Perceptron
from smt.metrics.background import BACKGROUND_BLEU, Evidence
from smt.metrics.bleu import COLUMNS, sentence_bleu
from smt.rerank.decision import Decision, Development
from smt.rerank.extraction import Example
from smt.rerank.selection import thread_count


class Method(NamedTuple):
    """A learner with the settings that did best on development data."""

    make: Callable[[int], Any]
    epochs: int
    copies: int  # Rankers that see the lists in different orders, and whose weights are averaged.
    beta: float  # The weight of the decoder's scaled total while training.
    betas: Sequence[float]  # Tried on dev, with each of the bonuses.
    bonuses: Sequence[float] = (0.0,)
    #: Only a learner whose scores are log probabilities can choose by minimum risk.
    sharpnesses: Sequence[float] = ()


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
    ),
    "perceptron": Method(
        Perceptron, epochs=8, copies=6, beta=3.0, betas=(10.0, 14.0, 7.0, 3.0), bonuses=(0.0, 0.05)
    ),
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


class _Pupil:
    """A ranker with its own order of lists."""

    def __init__(
        self, ranker: Any, training: Sequence[Example], random: np.random.Generator
    ) -> None:
        self._ranker, self._random = ranker, random
        self._background = np.ones(COLUMNS)
        self._lessons = [self._lesson(example) for example in training]

    def _lesson(self, example: Example) -> tuple[Array, Callable[[], None]]:
        candidates = example.candidates
        if isinstance(self._ranker, Mira):
            evidence = Evidence.of(example.statistics, self._background)
            return self._ranker.lesson(candidates, evidence)
        order = np.arange(candidates.group_count)
        return order, functools.partial(self._ranker.learn, candidates, order)

    def run_epoch(self) -> Array:
        """Shuffle the chunks and the lists in each, learn, and return the averaged weights."""
        for chunk in self._random.permutation(len(self._lessons)):
            order, learn = self._lessons[chunk]
            order.sort()
            self._random.shuffle(order)
            learn()
        return self._ranker.weights.averaged()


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
    for example in training:
        example.candidates.priors[:] *= method.beta
        example.candidates.costs[:] = 1 - sentence_bleu(example.statistics)
    size = _slot_count(training) + len(scales)
    randoms = np.random.default_rng(seed).spawn(method.copies)
    pupils = [_Pupil(method.make(size), training, random) for random in randoms]
    threads = min(thread_count(), method.copies) if method.copies > 1 else 0

    best, best_epoch = Decision(None), 0
    curve = [development.judge(best)]
    log(f"decoder    dev BLEU {curve[0]:.2f}")
    for epoch in range(1, (epochs or method.epochs) + 1):
        weights = np.zeros(size, np.float32)
        for own in map_ahead(_Pupil.run_epoch, pupils, threads):
            weights += own
        weights /= method.copies
        result, decision = development.best_decision(weights, method.betas, method.bonuses)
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
