"""Trains a ranker on extracted lists, choosing on development data or by cross-validation."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.threads import map_ahead
from learners.epochs import EarlyStopping, Log, silent
from learners.structured.ranking import best_of_groups
from smt.data.dataset import thread_count
from smt.data.outside_scores import usual_size
from smt.metrics.metric import CorpusMetric
from smt.rerank.decision import DecisionRule, scores_under
from smt.rerank.extraction import RankedChunk
from smt.rerank.methods import ENOUGH_LISTS, Method
from smt.rerank.validation import Gain, Trials, choose, gains_on_new_data

_FEWEST_BITS, _MOST_BITS = 18, 24


class TrainingResult(NamedTuple):
    rule: DecisionRule
    dense_names: list[str]
    dense_scales: list[float]  # Each dense feature's usual distance from a list's first value.
    sparse_names: list[str]  # The decoder's sparse scores that training met.
    epoch: int  # 0 if no weights are kept.
    curve: list[float]  # The metric on held-out lists: the baseline's, then after each epoch.
    score: float  # Of the rule.
    gain: Gain | None = None  # To be expected on new lists. Older models do not say.
    held_out: int = 0  # The number of sentences behind that.


class Development(NamedTuple):
    examples: Sequence[RankedChunk]
    gaps: Array  # The statistics of each sentence that has no list.


def _rescale(training: Sequence[RankedChunk], others: Sequence[RankedChunk]) -> tuple[Array, float]:
    """Bring dense features and totals to a spread of 1 in place, and return the divisors."""
    squares = sum(np.einsum("ij,ij->i", *[it.candidates.dense] * 2, dtype=float) for it in training)
    priors = np.concatenate([each.candidates.priors for each in training])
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
    """Lists by rules by columns."""
    picks = [best_of_groups(own, example.candidates.group_offsets) for own in scores]
    return example.statistics[np.array(picks).T]


class RerankerTraining(NamedTuple):
    method: Method
    metric: CorpusMetric
    epochs: int
    rules: Sequence[DecisionRule]
    seed: int = 0
    log: Log = silent

    def run(
        self, folds: Sequence[Sequence[RankedChunk]], development: Development | None
    ) -> TrainingResult:
        """The examples are used up. Without development data, folds are held out."""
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
        baseline, scores = (self.metric.score(each.sum(axis=0)) for each in trials)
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
        return TrainingResult(
            rule, names, scales.tolist(), sparse_names, epoch, curve, curve[epoch], *estimate
        )

    @property
    def _first_candidate(self) -> int:
        """The number of epochs that come before any which may be kept."""
        return 0 if self.method.chooses_epoch else self.epochs - 1

    def _epochs(self, examples: Sequence[RankedChunk], size: int) -> Iterator[Array]:
        beta = np.float32(self.method.beta)
        chunks = (it.candidates._replace(priors=it.candidates.priors * beta) for it in examples)
        weighted = [it._replace(candidates=chunk) for it, chunk in zip(examples, chunks)]
        return self.method.run(weighted, size, self.metric, self.seed)

    def _validate(
        self, training: Sequence[RankedChunk], development: Development, size: int, log: Log
    ) -> tuple[Trials, Array]:
        """What each epoch makes of the held-out lists, and the weights that `choose` will pick."""
        metric, stopping, found = self.metric, EarlyStopping[Array](), []
        held, gaps = development
        baseline = np.concatenate([*(it.statistics[it.baseline] for it in held), gaps])
        log(f"at first: {metric.name} {metric.score(baseline.sum(axis=0)):.2f} on held-out data")
        learned = itertools.islice(self._epochs(training, size), self.epochs)
        # The next epoch is learned while this one is judged.
        epochs = map_ahead(lambda it: it, learned, int(thread_count() > 1))
        for epoch, weights in enumerate(epochs, 1):
            rows = [_chosen_rows(it, scores_under(self.rules, weights, it, metric)) for it in held]
            found.append(np.concatenate([*rows, gaps[:, None].repeat(len(self.rules), axis=1)]))
            score = metric.score(found[-1].sum(axis=0)).mean()
            log(f"epoch {epoch}: {metric.name} {score:.2f} on held-out data")
            if epoch > self._first_candidate:
                stopping.add(score, weights.view)
        assert stopping.best is not None
        return Trials(baseline, np.stack(found, axis=1)), stopping.best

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
