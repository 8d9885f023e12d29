"""Search, marginals and gradients against an enumeration of every path."""

import itertools

import numpy as np
import pytest

from features.errors import InputError
from learners.model_file import StoredModel, write_model
from learners.structured.sequence import (
    Beam,
    Labels,
    Lattice,
    SequenceLabeler,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)

BITS = 10


def random_problem(seed):
    random = np.random.default_rng(seed)

    def hashes(*shape):
        return random.integers(1, 2**32, shape) * (random.random(shape) < 0.8)

    attributes = [random.choice(20, random.integers(1, 4), replace=False) for _ in range(6)]
    labels = Labels.of(attributes, hashes(4, 4, 3), random.integers(0, 4, 6))
    sizes = random.integers(1, 5, random.integers(1, 6))
    offsets, count = np.cumsum([0, *sizes]), len(sizes)
    tables = hashes(count, 3), hashes(offsets[-1], 2), hashes(count, 2)
    lattice = Lattice.of([0, 0, count], offsets, random.integers(0, 6, offsets[-1]), *tables)
    return labels, lattice, random.normal(size=2**BITS + labels.width).astype(np.float32)


def slot(hashed):
    return (int(hashed) * 0x9E3779B97F4A7C15 % 2**64) >> (64 - BITS)


def every_path(labels, lattice):
    """The paths, and how often each of them uses each weight."""
    spans = list(itertools.starmap(range, itertools.pairwise(lattice.candidate_offsets)))
    paths = list(itertools.product(*spans))
    counts = np.zeros((len(paths), 2**BITS + labels.width))
    for row, path in zip(counts, paths):
        for position, candidate in enumerate(path):
            label = lattice.labels[candidate]
            if len(spans[position]) > 1:
                for context in filter(None, lattice.contexts[position]):
                    for attribute in set(labels.attributes[label]) - {labels.width}:
                        row[slot(context) + attribute] += 1
                for feature in filter(None, lattice.features[candidate]):
                    row[slot(feature)] += 1
            if position:
                left, right = labels.edge_classes[[lattice.labels[path[position - 1]], label]]
                first, second, plain = labels.edges[left, right].tolist()
                for feature, context in zip((first, second), lattice.edge_contexts[position]):
                    row[slot(feature * 16777619 % 2**32 ^ int(context))] += feature != 0
                row[slot(plain)] += plain != 0
    return np.array(paths), counts


def softmax(scores):
    return np.exp(scores - np.logaddexp.reduce(scores))


@pytest.mark.parametrize("seed", range(30))
def test_search_and_marginals_match_brute_force(seed):
    labels, lattice, weights = random_problem(seed)
    paths, counts = every_path(labels, lattice)
    scores = counts @ weights
    model = SequenceModel(weights, labels, Beam(4))
    found = model.decode(lattice)
    assert found.chosen.tolist() == paths[scores.argmax()].tolist()
    assert found.scores == pytest.approx([0, scores.max()], abs=1e-4)
    expected = [softmax(scores)[(paths == at).any(1)].sum() for at in range(len(lattice.labels))]
    assert model.marginals(lattice) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("beam", [Beam(1), Beam(2), Beam(4, 0.5)])
def test_a_narrow_beam_reports_the_true_score_of_its_path(seed, beam):
    labels, lattice, weights = random_problem(seed)
    paths, counts = every_path(labels, lattice)
    found = SequenceModel(weights, labels, beam).decode(lattice)
    (row,) = counts[(paths == found.chosen).all(1)]
    assert found.scores[1] == pytest.approx(row @ weights, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("name", ["perceptron", "crf"])
def test_a_step_is_the_brute_force_gradient(seed, name):
    labels, lattice, weights = random_problem(seed)
    paths, counts = every_path(labels, lattice)
    correct = np.random.default_rng(seed).random(len(lattice.labels)) < 0.4
    is_labelled = np.logical_or.reduceat(correct, lattice.candidate_offsets[:-1])
    errors = (~correct[paths] & is_labelled).sum(1)
    scores = counts @ weights
    gold = np.where(errors == 0, scores, -np.inf).argmax()
    scores += 0.5 * errors
    rival = softmax(scores) @ counts if name == "crf" else counts[scores.argmax()]

    training = UpdateOptions(rate=1, margin=0.5, adaptive=False, tolerance=0)
    learner = SequenceLearner(labels, name, BITS, Beam(4), training)
    learner.weights.current[:] = weights
    learner.learn(lattice, correct)
    assert learner.weights.current - weights == pytest.approx(counts[gold] - rival, abs=1e-4)


@pytest.mark.parametrize("name", ["perceptron", "crf"])
def test_labeler_learns_what_only_transitions_tell(name, tmp_path):
    def alternating(first, length):
        features = [[f"first={first}"]] + [[]] * (length - 1)
        return features, ["ab"[(first + at) % 2] for at in range(length)]

    X, y = zip(*[alternating(first, length) for first in (0, 1) for length in range(2, 8)])
    SequenceLabeler(name, epochs=30, bits=12).fit(X, y).save(tmp_path / "model")
    labeler = SequenceLabeler.load(tmp_path / "model")
    features, labels = alternating(1, 10_000)
    assert labeler.predict([features, []]) == [labels, []]
    assert labeler.predict_proba([features])[0].sum(1) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"labels": np.array([0, 2], np.int32)},
        {"candidate_offsets": np.array([0, 1])},
        {"sequence_offsets": np.array([0, 2])},
        {"contexts": np.zeros((0, 1), np.uint32)},
        {"edge_contexts": np.zeros((1, 2), np.uint32)},
    ],
)
def test_a_malformed_lattice_is_refused(change):
    lattice = Lattice.full([0, 1], np.ones((1, 1)), 2)._replace(**change)
    with pytest.raises(InputError):
        SequenceLearner(Labels.plain(2), bits=4).model().decode(lattice)


def test_priors_add_to_the_scores_of_paths():
    labels, lattice, weights = random_problem(3)
    paths, counts = every_path(labels, lattice)
    priors = np.random.default_rng(0).normal(0, 3, len(lattice.labels)).astype(np.float32)
    shares = softmax(counts @ weights + priors[paths].sum(axis=1))
    found = SequenceModel(weights, labels, Beam(4)).marginals(lattice._replace(priors=priors))
    expected = np.bincount(paths.ravel(), shares.repeat(paths.shape[1]))
    assert len(paths) > 1 and found == pytest.approx(expected, abs=1e-4)


def test_labeler_refuses_words_in_place_of_feature_lists():
    with pytest.raises(InputError, match="list of feature names"):
        SequenceLabeler().fit([["time", "flies"]], [["noun", "verb"]])


def test_a_labeler_refuses_to_save_untrained_and_to_load_a_malformed_file(tmp_path):
    with pytest.raises(InputError, match="not fitted"):
        SequenceLabeler().save(tmp_path / "model")
    write_model(tmp_path / "model", StoredModel("sequence labeler", {}, {}))
    with pytest.raises(InputError, match="model: the model is malformed"):
        SequenceLabeler.load(tmp_path / "model")


def test_a_failed_fit_leaves_the_labeler_as_it_was():
    X, y = [[["w=time"], ["w=flies"]]], [["noun", "verb"]]
    labeler = SequenceLabeler(bits=10).fit(X, y)
    with pytest.raises(InputError, match="list of feature names"):
        labeler.fit([["a", "b", "c"]], [["x", "y", "z"]])
    assert labeler.predict(X) == y
