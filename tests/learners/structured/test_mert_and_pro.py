import itertools

import numpy as np
import pytest

from learners.structured.ranking import Candidates, Mert, Pro
from learners.structured.ranking.gradient import KEPT, LEAST_GAP, sample_pairs


def problem(seed, groups=12, largest=8):
    """Small whole numbers make parallel lines and shared crossings common."""
    random = np.random.default_rng(seed)
    offsets = np.cumsum([0, *random.integers(1, largest, groups)])
    count = offsets[-1]
    candidates = Candidates.plain([[0]] * count, random.random(count), offsets)
    dense = random.integers(-3, 4, (3, count)).astype(np.float32)
    priors = random.integers(-5, 5, count) + np.arange(count) * 2.0**-8
    rows = random.integers(1, 20, (count, 2))
    return candidates._replace(dense=dense, priors=priors.astype(np.float32)), rows


def ratio(sums):
    return sums[..., 0] / sums[..., 1]


@pytest.mark.parametrize("seed", range(20))
def test_the_line_search_finds_what_trying_every_stretch_does(seed):
    candidates, rows = problem(seed)
    scores, slopes = candidates.priors.astype(float), candidates.dense[0].astype(float)

    def measure(step):
        spans = itertools.pairwise(candidates.group_offsets)
        return ratio(sum(rows[a + (scores + step * slopes)[a:b].argmax()] for a, b in spans))

    rises = slopes[:, None] - slopes
    crossings = np.unique((scores - scores[:, None])[rises != 0] / rises[rises != 0])
    tries = [crossings[0] - 1, *(crossings[1:] + crossings[:-1]) / 2, crossings[-1] + 1]
    step, best = Mert([candidates], [rows], ratio).line_search(scores, slopes)
    assert best == pytest.approx(max(map(measure, tries))) == pytest.approx(measure(step))


def test_restarts_keep_the_best_on_any_number_of_threads():
    candidates, rows = problem(0, groups=60)
    mert, starts = Mert([candidates], [rows], ratio), np.random.default_rng(0).normal(size=(6, 3))
    tries = [(start, np.eye(3)) for start in starts]
    scores = [score for _, score in mert.restarts(tries)]
    assert scores == sorted(scores) == [score for _, score in mert.restarts(tries, threads=3)]
    weights, score = list(mert.restarts(tries))[-1]
    assert score == mert.score(weights) == max(mert.climb(*each)[1] for each in tries)


def test_pro_keeps_the_widest_pairs_with_the_better_first():
    candidates, _ = problem(1, largest=30)
    pairs = sample_pairs(candidates, np.random.default_rng(0))
    for own, (start, end) in zip(pairs, itertools.pairwise(candidates.group_offsets)):
        costs = candidates.costs[start:end]
        gaps, every = (
            costs[own[:, 1]] - costs[own[:, 0]],
            np.sort(costs - costs[:, None], axis=None),
        )
        if every[-1] <= LEAST_GAP:
            assert not own.any()
        else:
            assert gaps.min() >= max(LEAST_GAP, every[-KEPT:][0]) and gaps[0] == every[-1]


def test_pro_approaches_logistic_regression_on_its_pairs():
    linear_model = pytest.importorskip("sklearn.linear_model")
    candidates, _ = problem(2, groups=300, largest=20)
    candidates.costs[:] += np.float32([0.05, -0.03, 0]) @ candidates.dense
    candidates.priors[:] = 0
    pairs = (
        sample_pairs(candidates, np.random.default_rng(0))
        + candidates.group_offsets[:-1, None, None]
    )
    differences = (
        (candidates.dense[:, pairs[..., 0]] - candidates.dense[:, pairs[..., 1]]).reshape(3, -1).T
    )
    peer = linear_model.LogisticRegression(fit_intercept=False, C=1e6)
    peer.fit(np.vstack([differences, -differences]), np.repeat([1, 0], len(differences)))
    ranker = Pro(1 + 3, step=0.1, seed=0)
    ranker.learn(candidates, np.tile(np.arange(300), 60))
    assert ranker.weights.averaged()[1:] == pytest.approx(peer.coef_[0], abs=0.03)
