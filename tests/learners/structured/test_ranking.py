"""Each ranker against a naive NumPy version on dense matrices."""

import numpy as np
import pytest

from features.batch import Batch
from learners.structured.ranking import (
    Candidates,
    Listwise,
    Mira,
    Perceptron,
    best_of_groups,
    score_candidates,
)

SLOTS, DENSE = 16, 3
SIZE = SLOTS + DENSE


def offsets(sizes):
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def problem(seed, groups=30):
    """Candidates with repeated parts and colliding hashes, and the matrix that they stand for."""
    random = np.random.default_rng(seed)
    part_counts, sizes = random.integers(1, 6, groups), random.integers(1, 7, groups)
    rows = offsets(random.integers(0, 4, part_counts.sum()))
    hashes, values = random.integers(2**32, size=rows[-1]), random.normal(size=rows[-1])
    parts = Batch.of(hashes, values, rows, offsets(part_counts))
    vectors = np.zeros((parts.row_count, SLOTS))
    np.add.at(vectors, (np.repeat(range(parts.row_count), np.diff(rows)), hashes % SLOTS), values)
    owners = np.repeat(range(groups), sizes)
    members = [random.integers(part_counts[group], size=random.integers(5)) for group in owners]
    dense = random.normal(size=(DENSE, len(owners))).astype(np.float32)
    sparse = [vectors[parts.group_offsets[g] + own].sum(axis=0) for g, own in zip(owners, members)]
    candidates = Candidates(
        parts,
        np.concatenate(members).astype(np.int32),
        offsets(list(map(len, members))),
        offsets(sizes),
        dense,
        random.normal(size=len(owners)).astype(np.float32),
        (random.integers(4, size=len(owners)) / 4).astype(np.float32),
    )
    return candidates, np.hstack([sparse, dense.T])


def perceptron_step(features, scores, costs, _):
    pick, oracle = scores.argmax(), np.lexsort((-scores, costs))[0]
    return (features[oracle] - features[pick]) * (costs[pick] > costs[oracle])


def mira_step(features, scores, costs, _):
    hope, fear = (scores - costs).argmax(), (scores + costs).argmax()
    difference = features[hope] - features[fear]
    loss = costs[fear] - costs[hope] - (scores[hope] - scores[fear])
    if costs[hope] >= costs[fear] or loss <= 0:
        return 0
    return min(0.05, loss / (difference @ difference)) * difference


def listwise_step(features, scores, costs, squares):
    believed, wanted = np.exp(scores), np.exp(scores - 4 * costs)
    descent = (wanted / wanted.sum() - believed / believed.sum()) @ features
    squares += descent**2
    return 0.2 * descent / np.sqrt(squares + 0.5)


RANKERS = {
    "perceptron": (lambda: Perceptron(SIZE), perceptron_step),
    "mira": (lambda: Mira(SIZE, step=0.05), mira_step),
    "listwise": (lambda: Listwise(SIZE, step=0.2, sharpness=4, damping=0.5), listwise_step),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", RANKERS)
def test_averaged_weights_equal_a_naive_version(name, seed):
    (make, step), (candidates, matrix) = RANKERS[name], problem(seed)
    ranker, order = make(), np.random.default_rng(seed).integers(30, size=80)
    ranker.learn(candidates, order[:50])
    ranker.learn(candidates, order[50:])
    weights, squares, history = np.zeros(SIZE), np.zeros(SIZE), []
    for group in order:
        rows = slice(*candidates.group_offsets[group : group + 2])
        scores = matrix[rows] @ weights + candidates.priors[rows]
        weights = weights + step(matrix[rows], scores, candidates.costs[rows], squares)
        history.append(weights)
    assert np.abs(weights).max() > 0.02
    np.testing.assert_allclose(ranker.weights.averaged(), np.mean(history, axis=0), atol=5e-4)


def test_scores_are_a_matrix_product():
    candidates, matrix = problem(7)
    weights = np.random.default_rng(0).normal(size=SIZE).astype(np.float32)
    expected = matrix @ weights + candidates.priors
    np.testing.assert_allclose(score_candidates(weights, candidates), expected, atol=1e-4)


def test_a_batch_becomes_candidates_without_its_shared_rows():
    batch = Batch.of([9, 1, 2, 2, 1], np.ones(5), range(6), [0, 3, 5], [0, 1, 0, 0, 1])
    batch.labels["is_shared"][0] = True
    candidates, ranker = Candidates.of(batch), Perceptron(16)
    ranker.learn(candidates)
    scores = score_candidates(ranker.weights.averaged(), candidates)
    assert best_of_groups(scores, candidates.group_offsets).tolist() == [1, 2]
    assert ranker.weights.current[9] == 0


def test_tables_and_orders_that_would_leave_bounds_are_refused():
    candidates, _ = problem(0)
    with pytest.raises(ValueError, match="power of two"):
        Perceptron(SIZE + 1).learn(candidates)
    with pytest.raises(IndexError, match="does not exist"):
        Perceptron(SIZE).learn(candidates, [30])
