"""This module trains a ranker on extracted lists, and estimates its gain on new lists.

`METHODS` has the learners by name, each with the settings that did best on development data. The
epoch and the `DecisionRule` are chosen on development lists or by cross-validation.

The held-out score of the best of many models is too optimistic. So to estimate the gain, the choice
is made again on each of many bootstrap resamples, and is scored on the sentences that the resample
left out (Tsamardinos et al., 2018).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.threads import map_ahead
from learners.epochs import EarlyStopping, Log, silent
from learners.structured.ranking import (
    Listwise,
    Mert,
    Perceptron,
    Pro,
    RankerEnsemble,
    best_of_groups,
)
from learners.structured.ranking.gradient import SPARSE, GradientRanker
from smt.data.dataset import thread_count, usual_size
from smt.metrics.background import mira_epochs
from smt.metrics.bootstrap import SEED
from smt.metrics.metric import CorpusMetric
from smt.rerank.extraction import RankedChunk
from smt.rerank.selection import DecisionRule, scores_under

#: From examples, the number of weights, the metric and a seed, to the weights after each epoch.
Epochs: TypeAlias = Callable[[Sequence[RankedChunk], int, CorpusMetric, int], Iterator[Array]]

_PERCEPTRONS = 6
_DENSE_STEP, _LARGEST_STEP = 0.15, 0.5


class Method(NamedTuple):
    """A `Method` is a learner with its settings, and the decision rules to try with it."""

    run: Epochs
    epochs: int
    beta: float  # The weight of the decoder's scaled total while training.
    betas: Sequence[float]  # Tried on held-out lists, with each of the bonuses.
    bonuses: Sequence[float] = (0.0,)
    #: Only a learner whose scores are log probabilities can choose by minimum risk.
    sharpnesses: Sequence[float] = (0.0,)
    is_dense: bool = False  # Whether it can weigh dense features only.
    #: By how many standard errors it may trail the baseline on held-out lists, and still be kept.
    leeway: float = 0.0
    chooses_epoch: bool = True  # Otherwise the last is kept.

    def rules(self, minimum_risk: bool) -> list[DecisionRule]:
        sharpnesses = self.sharpnesses if minimum_risk else (0.0,)
        grid = itertools.product(sharpnesses, self.betas, self.bonuses)
        return [DecisionRule(None, beta, bonus, sharp) for sharp, beta, bonus in grid]


def _gradient_descent(
    make: Callable[[int, int], GradientRanker], growth: float, copies: int = 1
) -> Epochs:
    """Return a function that trains by gradient descent, and yields the weights after each epoch.

    The step size of sparse features starts small, and is multiplied by ``growth`` after each epoch,
    so stopping early regularizes those features more. ``make(number of weights, seed)`` builds a
    ranker. ``copies`` is how many rankers are trained; their weights are averaged.
    """

    def run(
        examples: Sequence[RankedChunk], size: int, _: CorpusMetric, seed: int
    ) -> Iterator[Array]:
        rankers = [make(size, seed) for _ in range(copies)]
        chunks = [example.candidates for example in examples]
        for weights in RankerEnsemble(rankers, chunks, seed, thread_count()):
            yield weights
            for ranker in rankers:
                ranker.steps[SPARSE] = min(ranker.steps[SPARSE] * growth, _LARGEST_STEP)

    return run


def _listwise(step: float, growth: float, copies: int = 1) -> Epochs:
    def make(size: int, _: int) -> Listwise:
        return Listwise(size, step, damping=1.0, dense_step=_DENSE_STEP)

    return _gradient_descent(make, growth, copies)


def _pro(size: int, seed: int) -> Pro:
    return Pro(size, 0.05, dense_step=_DENSE_STEP, seed=seed)


def _perceptron(
    examples: Sequence[RankedChunk], size: int, _: CorpusMetric, seed: int
) -> Iterator[Array]:
    """Train several perceptrons on the lists in different orders, and average their weights."""
    rankers = [Perceptron(size) for _ in range(_PERCEPTRONS)]
    chunks = [example.candidates for example in examples]
    return RankerEnsemble(rankers, chunks, seed, thread_count())


def _mira(
    examples: Sequence[RankedChunk], size: int, metric: CorpusMetric, seed: int
) -> Iterator[Array]:
    chunks = [example.candidates for example in examples]
    statistics = (example.statistics for example in examples)
    return mira_epochs(metric, size, 0.05, chunks, statistics, seed)


def _mert(
    examples: Sequence[RankedChunk], size: int, metric: CorpusMetric, seed: int
) -> Iterator[Array]:
    """Run one MERT search per epoch: first from the decoder's weights, then from random weights."""
    chunks, random = [example.candidates for example in examples], np.random.default_rng(seed)
    count = len(chunks[0].dense)
    starts = (random.uniform(-1, 1, count) * bool(turn) for turn in itertools.count())
    mert = Mert(chunks, [example.statistics for example in examples], metric.score)
    for dense, _ in mert.restarts((start, np.eye(count)) for start in starts):
        yield np.append(np.zeros(size - count), dense).astype(np.float32)


_BONUSES = (0.0, 0.2, 0.4)
METHODS = {
    "listwise": Method(
        _listwise(0.04, 1.4, copies=2),
        6,
        2.0,
        (2.0, 3.0, 1.2, 5.0),
        _BONUSES,
        sharpnesses=(0.0, 0.8),
    ),
    "mira": Method(_mira, 20, 1.0, (1.0,)),
    "perceptron": Method(_perceptron, 8, 3.0, (10.0, 14.0, 7.0, 3.0), (0.0, 0.5)),
    "mert": Method(_mert, 8, 1.0, (1.0,), is_dense=True),
    "pro": Method(_gradient_descent(_pro, 1.4), 8, 0.5, (0.5, 1.0), _BONUSES),
}
DEFAULT_LEARNER = "listwise"
#: This many held-out lists settle a choice. A training set of at most this many counts as few.
ENOUGH_LISTS = 2000
#: On few lists, sparse features must start smaller still.
_FOR_FEW = METHODS["listwise"]._replace(run=_listwise(0.02, 2.0), epochs=8)
#: The best system differs so much between documents that tuning on a few of them loses more than
#: it gains. Combining systems nearly always pays, so only clear evidence overrules it.
_FOR_FEW_MERGED = _FOR_FEW._replace(
    run=_listwise(0.02, 1.0, copies=4),
    epochs=3,
    betas=(3.0,),
    bonuses=(0.0,),
    sharpnesses=(0.8,),
    leeway=1.0,
    chooses_epoch=False,
)


def method_named(learner: str) -> Method:
    if learner not in METHODS:
        raise InputError(f"there is no learner '{learner}'; there are {', '.join(METHODS)}")
    return METHODS[learner]


def method_for(learner: str, list_count: int, is_merged: bool) -> Method:
    if learner != "listwise" or list_count > ENOUGH_LISTS:
        return method_named(learner)
    return _FOR_FEW_MERGED if is_merged else _FOR_FEW


_RESAMPLES = 400
#: Neighbouring sentences may share a document, and are drawn together if that leaves enough draws.
_MOST_TOGETHER, _FEWEST_BLOCKS = 20, 50


class Gain(NamedTuple):
    """A `Gain` is the expected gain over the baseline, with the ends of its 95% interval."""

    expected: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: Array) -> Gain:
        return cls(float(resampled.mean()), *np.percentile(resampled, [2.5, 97.5]).tolist())


class Trials(NamedTuple):
    """`Trials` holds the metric's statistics of the hypotheses picked for the held-out sentences.

    It has the baseline's picks, and those of every combination of an epoch and a `DecisionRule`.
    """

    baseline: Array  # Sentences by columns.
    models: Array  # Sentences by epochs by rules by columns.

    @classmethod
    def joined(cls, parts: list[Trials]) -> Trials:
        return cls(*map(np.concatenate, zip(*parts)))


def choose(scores: Array) -> tuple[int, int]:
    """Return the indices of the best epoch and the best `DecisionRule`. Ties go to the first.

    ``scores`` has a row for each epoch and a column for each rule. An epoch is judged by its mean
    over the rules, and a rule by its mean over the nearby epochs. That is steadier than taking the
    highest score.
    """
    epoch = int(scores.mean(axis=1).argmax())
    return epoch, int(scores[max(0, epoch - 2) : epoch + 3].mean(axis=0).argmax())


def gains_on_new_data(trials: Trials, score: Callable[[Array], Array]) -> Array:
    """Return bootstrap estimates of the gain in ``score`` over the baseline on unseen sentences.

    On each resample of the sentences, `choose` picks an epoch and a rule. Their gain is measured on
    the sentences that the resample left out.
    """
    count = len(trials.models)
    starts = np.arange(0, count, min(max(count // _FEWEST_BLOCKS, 1), _MOST_TOGETHER))
    baseline, models = (np.add.reduceat(statistics, starts, dtype=float) for statistics in trials)
    draws = np.random.default_rng(SEED).integers(len(starts), size=(_RESAMPLES, len(starts)))
    times = np.array([np.bincount(draw, minlength=len(starts)) for draw in draws], float)
    if count > 1:  # A lone sentence is never left out, and has to judge itself.
        times = times[(times == 0).any(axis=1)]
    is_left_out = (times == 0) | (count == 1)
    choices = map(choose, score(np.tensordot(times, models, 1)))
    chosen = np.stack([mask @ models[:, *at] for mask, at in zip(is_left_out, choices)])
    return score(chosen) - score(is_left_out @ baseline)


_FEWEST_BITS, _MOST_BITS = 18, 24


class TrainedRanker(NamedTuple):
    """A `TrainedRanker` holds the chosen decision rule, and how it did on held-out lists."""

    rule: DecisionRule
    dense_names: list[str]
    dense_scales: list[float]  # Each dense feature's usual distance from a list's first value.
    sparse_names: list[str]  # The decoder's sparse scores that training met.
    epoch: int  # 0 if no weights are kept.
    curve: list[float]  # The metric on held-out lists: the baseline's, then after each epoch.
    score: float  # The rule's score on held-out lists.
    gain: Gain | None = None  # The expected gain on new lists. Older models lack it.
    held_out: int = 0  # The number of sentences that the gain was estimated from.


class Development(NamedTuple):
    examples: Sequence[RankedChunk]
    gaps: Array  # The statistics of each sentence that has no list.


def _rescale(training: Sequence[RankedChunk], others: Sequence[RankedChunk]) -> tuple[Array, float]:
    """Divide the dense features and the decoder's totals by their typical sizes, in place.

    The sizes are measured on ``training``, and applied to ``others`` too. Return the divisor of
    each dense feature, and that of the totals.
    """
    squares = sum(
        np.einsum("ij,ij->i", *[chunk.candidates.dense] * 2, dtype=float) for chunk in training
    )
    priors = np.concatenate([example.candidates.priors for example in training])
    scales = np.sqrt(squares / len(priors)).astype(np.float32)
    scales[scales == 0] = 1
    prior_scale = usual_size(priors)
    for example in (*training, *others):
        example.candidates.dense[:] /= scales[:, None]
        example.candidates.priors[:] /= prior_scale
    return scales, prior_scale


def _slot_count(training: Sequence[RankedChunk]) -> int:
    features = sum(len(example.candidates.parts.hashes) for example in training)
    return 1 << min(max((features // 4).bit_length(), _FEWEST_BITS), _MOST_BITS) if features else 1


def _list_count(examples: Sequence[RankedChunk]) -> int:
    return sum(example.candidates.group_count for example in examples)


def _chosen_rows(example: RankedChunk, scores: Sequence[Array]) -> Array:
    """Return the metric's statistics of the hypothesis that each rule picks from each list.

    ``scores`` has an array for each `DecisionRule`. The result is indexed by list, then by rule.
    """
    picks = [best_of_groups(row, example.candidates.group_offsets) for row in scores]
    return example.statistics[np.array(picks).T]


class RerankerTraining(NamedTuple):
    """A `RerankerTraining` runs a learner's epochs, and chooses the epoch and the decision rule."""

    method: Method
    metric: CorpusMetric
    epochs: int
    rules: Sequence[DecisionRule]
    seed: int = 0
    log: Log = silent

    def run(
        self, folds: Sequence[Sequence[RankedChunk]], development: Development | None
    ) -> TrainedRanker:
        """Train on the ``folds``, and choose the epoch and the decision rule on held-out lists.

        Without ``development`` lists, the choice is by cross-validation. The chunks' dense features
        and totals are rescaled in place.
        """
        training = list(itertools.chain(*folds))
        held = development.examples if development else ()
        scales, prior_scale = _rescale(training, held)
        slots = 1 if self.method.is_dense else _slot_count(training)
        size = slots + len(scales)
        for example in training:
            example.candidates.costs[:] = 1 - self.metric.sentence_scores(example.statistics)
        if development:
            trials, weights = self._validate(training, development, size, self.log)
        else:
            trials, weights = self._cross_validate(folds, size)
        baseline, scores = (self.metric.score(statistics.sum(axis=0)) for statistics in trials)
        first = self._first_candidate
        epoch, at = choose(scores[first:])
        curve, rule = [float(baseline), *scores[:, at].tolist()], self.rules[at]
        eligible = trials._replace(models=trials.models[:, first:])
        gains = gains_on_new_data(eligible, self.metric.score)
        if gains.mean() + self.method.leeway * gains.std() > 0:
            epoch += first + 1
            self.log(f"keeping epoch {epoch}" + ", choosing by minimum risk" * bool(rule.sharpness))
            # A few dense weights gain nothing from a last fold of very many lists.
            if not development and (slots > 1 or _list_count(folds[0]) < ENOUGH_LISTS):
                self.log(f"training on all {_list_count(training)} lists")
                del weights
                weights = next(itertools.islice(self._epochs(training, size), epoch - 1, None))
            weights[slots:] /= scales
            rule = rule._replace(weights=weights, beta=rule.beta / prior_scale)
        else:
            epoch, rule, gains = 0, DecisionRule(None), np.zeros(1)
        sparse_names = sorted({name for example in training for name in example.sparse_names})
        names, estimate = training[0].dense_names, (Gain.of(gains), len(trials.models))
        return TrainedRanker(
            rule, names, scales.tolist(), sparse_names, epoch, curve, curve[epoch], *estimate
        )

    @property
    def _first_candidate(self) -> int:
        """Return the index of the first epoch whose weights may be chosen as the final model."""
        return 0 if self.method.chooses_epoch else self.epochs - 1

    def _epochs(self, examples: Sequence[RankedChunk], size: int) -> Iterator[Array]:
        beta = np.float32(self.method.beta)
        chunks = (
            example.candidates._replace(priors=example.candidates.priors * beta)
            for example in examples
        )
        weighted = [example._replace(candidates=chunk) for example, chunk in zip(examples, chunks)]
        return self.method.run(weighted, size, self.metric, self.seed)

    def _validate(
        self, training: Sequence[RankedChunk], development: Development, size: int, log: Log
    ) -> tuple[Trials, Array]:
        """Train on ``training``, and evaluate every epoch and decision rule on ``development``.

        Return the `Trials`, and the weights of the epoch with the best mean score over the rules.
        If the learner's `Method` does not choose an epoch, the weights are those of the last epoch.
        """
        metric, stopping, by_epoch = self.metric, EarlyStopping[Array](), []
        held, gaps = development
        baseline = np.concatenate([*(chunk.statistics[chunk.baseline] for chunk in held), gaps])
        log(f"at first: {metric.name} {metric.score(baseline.sum(axis=0)):.2f} on held-out data")
        learned = itertools.islice(self._epochs(training, size), self.epochs)
        # The next epoch is learned while this one is judged.
        epochs = map_ahead(lambda weights: weights, learned, int(thread_count() > 1))
        for epoch, weights in enumerate(epochs, 1):
            rows = [
                _chosen_rows(chunk, scores_under(self.rules, weights, chunk, metric))
                for chunk in held
            ]
            by_epoch.append(np.concatenate([*rows, gaps[:, None].repeat(len(self.rules), axis=1)]))
            score = metric.score(by_epoch[-1].sum(axis=0)).mean()
            log(f"epoch {epoch}: {metric.name} {score:.2f} on held-out data")
            if epoch > self._first_candidate:
                stopping.add(score, weights.view)
        assert stopping.best is not None
        return Trials(baseline, np.stack(by_epoch, axis=1)), stopping.best

    def _cross_validate(
        self, folds: Sequence[Sequence[RankedChunk]], size: int
    ) -> tuple[Trials, Array]:
        parts: list[Trials] = []
        for at, held in enumerate(folds):
            self.log(f"holding out fold {at + 1} of {len(folds)}: {_list_count(held)} lists")
            others = list(itertools.chain(*folds[:at], *folds[at + 1 :]))
            log = self.log if _list_count(held) >= ENOUGH_LISTS else silent
            no_gaps = held[0].statistics[:0]
            trials, weights = self._validate(others, Development(held, no_gaps), size, log)
            parts.append(trials)
            if sum(len(part.models) for part in parts) >= ENOUGH_LISTS:
                break
        return Trials.joined(parts), weights
