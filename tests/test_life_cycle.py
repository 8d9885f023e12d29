"""Finds every class of model, and holds each to the same life cycle."""

import copy
import functools
import importlib
import pickle
import pkgutil

import numpy as np
import pytest

import learners
import smt
from bench.suites.inflection import generated_corpus, generated_lists
from features import InputError
from learners.model import Model, NotFittedError
from learners.model_file import read_model, write_model

WORDS = [["good", "tea"], ["bad", "tea"], ["good", "jam"], ["stale", "jam"]]
GROUPS, COSTS = [WORDS[:2], WORDS[2:]], [[0, 1], [0, 2]]
TREES = (
    "1\tcats\tcat\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n2\tsleep\tsleep\tVERB\tVBP\t_\t0\troot\t_\t_\n\n"
)


@functools.cache
def corpus():
    return generated_corpus(150, 0)


@functools.cache
def lists():
    return generated_lists(60, 1)[:2]


@functools.cache
def tagger():
    return smt.Tagger("pl", epochs=1).fit(corpus())


def trees():
    with open("trees.conllu", "w") as file:
        file.write(TREES * 20)
    return ("trees.conllu",)


def scores(X):
    return lambda model: np.hstack(getattr(model, "decision_function", model.predict)(X)).tolist()


#: For each class: its parameters, what to fit it on, and how to get some answers from it.
EXAMPLES = {
    "LinearRegressor": ({"l2": 1e-4}, lambda: (WORDS, [1, 2, 3, 4]), scores(WORDS)),
    "LogisticRegression": ({"update": "coin"}, lambda: (WORDS, list("abab")), scores(WORDS)),
    "OneAgainstAll": ({"ngrams": 2}, lambda: (WORDS, list("abca")), scores(WORDS)),
    "CostSensitiveOneAgainstAll": ({"bits": 12}, lambda: (WORDS, COSTS * 2), scores(WORDS)),
    "MultiLabelClassifier": (
        {"hidden_units": 2},
        lambda: (WORDS, [["a"], [], ["a", "b"], ["b"]]),
        scores(WORDS),
    ),
    "LDFClassifier": ({"mode": "m"}, lambda: (GROUPS, COSTS), scores(GROUPS)),
    "StructuredPerceptron": ({"passes": 2}, lambda: (GROUPS, COSTS), scores(GROUPS)),
    "SequenceLabeler": (
        {"epochs": 2},
        lambda: (GROUPS, [["a", "b"]] * 2),
        lambda model: model.predict(GROUPS),
    ),
    "Tagger": ({"epochs": 1}, lambda: (corpus(),), lambda model: model.predict(["Widzę kota."])),
    "Parser": ({"epochs": 1}, trees, lambda model: model.predict(["cats sleep"])),
    "Reranker": ({"epochs": 2}, lists, lambda model: list(model.predict(lists()[0]))),
    "Inflector": (
        {"learner": "crf"},
        lambda: (corpus(),),
        lambda model: model.annotate(corpus()).conllu(),
    ),
    "PostEditor": ({"tagger": tagger}, lists, lambda model: list(model.predict(lists()[1]))),
}


def concrete(kind):
    for subclass in kind.__subclasses__():
        is_ours = subclass.__module__.split(".")[0] in ("learners", "smt")
        is_ours &= subclass.__module__ != "learners.sklearn"  # Those are only other names.
        yield from [subclass] * (is_ours and hasattr(subclass, "fit")) + [*concrete(subclass)]


for package in (learners, smt):
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.endswith("__main__"):
            importlib.import_module(found.name)
KINDS = sorted(set(concrete(Model)), key=lambda kind: kind.__name__)


def test_every_exported_class_that_fits_is_a_model():
    exports = [getattr(package, name) for package in (learners, smt) for name in package.__all__]
    assert {export for export in exports if hasattr(export, "fit")} == set(KINDS)


@pytest.mark.parametrize("kind", KINDS, ids=lambda model_class: model_class.__name__)
def test_the_life_cycle(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    parameters, given, answers = EXAMPLES[kind.__name__]
    model = kind(
        **{
            name: setting() if callable(setting) else setting
            for name, setting in parameters.items()
        }
    )
    for unfitted in (model, pickle.loads(pickle.dumps(model))):
        for use in (answers, lambda estimator: estimator.save("model")):
            with pytest.raises(NotFittedError):
                use(unfitted)

    assert model.fit(*given()) is model
    expected = answers(model)
    with pytest.raises(InputError):
        model.fit(*(["missing file"] * len(given())))
    model.save("model")
    loaded = kind.load("model")
    for other in (model, loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert type(other) is kind and answers(other) == expected
        for name, value in parameters.items():
            assert callable(value) or other.get_params()[name] == value
    loaded.save("again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()

    stored = read_model("model")
    assert (stored.kind, stored.settings["version"]) == (kind.kind, kind.version)
    for changed, cause in (
        (stored._replace(kind="other"), "kind 'other'"),
        (stored._replace(settings=stored.settings | {"version": 99}), "later release"),
        (stored._replace(arrays={}, parts={}), "malformed"),
    ):
        write_model("changed", changed)
        with pytest.raises(InputError, match=f"^changed: .*{cause}"):
            kind.load("changed")
