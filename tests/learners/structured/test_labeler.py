"""The sequence labeler takes python-crfsuite's features, and agrees with it."""

from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from features.errors import InputError
from learners import SequenceLabeler
from learners.structured.sequence import UpdateOptions
from learners.structured.sequence.named_features import NamedFeatures
from learners.structured.sequence.spans import labelled_spans


def sequences(count, seed):
    """Return sequences in which a noisy size tells whether a position is inside a span."""
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        is_inside = rng.random(rng.integers(1, 9)) < 0.5
        sizes = is_inside * 2 - 1 + rng.normal(0, 0.7, len(is_inside))
        X.append([{"size": size, "word": f"w{rng.integers(300)}", "on": True} for size in sizes])
        marks = zip(is_inside, [False, *is_inside])
        y.append(["O" if not now else "I-X" if before else "B-X" for now, before in marks])
    return X, y


def test_features_mean_what_they_mean_to_crfsuite():
    pycrfsuite = pytest.importorskip("pycrfsuite")
    position = {"a": "x", "b": 2.5, "c": True, "d": False, "e": {"f": "y", "g": 3}, "h": ["i", "j"]}
    features = NamedFeatures.of([[position]])
    found = {features.names[at]: value for at, value in zip(features.ids, features.values)}
    assert [found] == pycrfsuite.ItemSequence([position]).items()


def test_the_penalties_give_crfsuites_probabilities(tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    X, y = sequences(300, 0)
    every = {"feature.possible_states": True, "feature.possible_transitions": True}
    trainer = pycrfsuite.Trainer(params={"c1": 1, "c2": 3, **every}, verbose=False)
    for positions, labels in zip(X, y):
        trainer.append(positions, labels)
    trainer.train(str(tmp_path / "theirs"))
    labeler = SequenceLabeler(epochs=100, training=UpdateOptions(0.2, margin=0), l1=1, l2=3).fit(
        X, y
    )
    peer, gaps = pycrfsuite.Tagger(), []
    with peer.open(str(tmp_path / "theirs")):
        for positions, table in zip(X, labeler.predict_proba(X)):
            peer.set(positions)
            gaps += [peer.marginal("O", at) - row[-1] for at, row in enumerate(table)]
    assert np.abs(gaps).mean() < 0.02


def test_the_unit_of_a_value_does_not_matter():
    X, y = sequences(200, 0)
    large = [[one | {"size": one["size"] * 2**20} for one in positions] for positions in X]
    labeler = SequenceLabeler(l1=0, l2=0)
    assert labeler.fit(X, y).predict(X) == labeler.fit(large, y).predict(large)


def test_l1_keeps_only_the_features_that_matter(tmp_path):
    (X, y), held = sequences(500, 0), sequences(200, 1)
    sizes = []
    for l1 in 0, 3:
        labeler = SequenceLabeler(l1=l1).fit(X, y)
        labeler.save(tmp_path / "model")
        sizes.append(Path(tmp_path / "model").stat().st_size)
    loaded = SequenceLabeler.load(tmp_path / "model")
    assert sizes[1] < sizes[0] / 3 and loaded.top_features() == labeler.top_features()
    assert (
        loaded.top_features(1, label="O")[0][0] == "size"
        and loaded.top_features(1)[0][0] == "size[O]"
    )
    is_right = np.equal([*chain(*loaded.predict(held[0]))], [*chain(*held[1])])
    assert loaded.score(*held) == is_right.mean() > loaded.span_f1(*held) > 0.7


def test_a_grid_search_finds_the_better_penalty():
    selection = pytest.importorskip("sklearn.model_selection")
    for scoring in None, SequenceLabeler.span_f1:
        search = selection.GridSearchCV(SequenceLabeler(), {"l1": [1e4, 1]}, scoring=scoring, cv=2)
        assert search.fit(*sequences(100, 0)).best_params_ == {"l1": 1}


def test_every_scheme_marks_the_same_spans():
    for labels in (
        "B-a I-a B-a O B-b",
        "B-a E-a S-a O S-b",
        "B-a L-a U-a O U-b",
        "I-a I-a B-a O I-b",
    ):
        assert [*labelled_spans(labels.split(), np.array([0, 5]))] == [
            (0, 2, "a"),
            (2, 3, "a"),
            (4, 5, "b"),
        ]


@pytest.mark.parametrize("value", [None, np.nan, 1e30, [0.5, 2]])
def test_a_value_that_is_no_number_is_refused(value):
    with pytest.raises(InputError, match="the feature 'size'"):
        SequenceLabeler().fit([[{"size": value}]], [["O"]])
