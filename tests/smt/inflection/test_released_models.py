"""Releases trained these models on a few toy sentences, and made these predictions."""

import json
from pathlib import Path

import pytest

from smt import Inflector

pytestmark = pytest.mark.shipped
FOLDER = Path(__file__).parent / "formats"
RECORDED = json.loads((FOLDER / "predictions-1.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("learner", ["ensemble", "crf", "perceptron", "ldf"])
def test_inflectors_predict_as_they_did(learner, tmp_path):
    """The ensemble's network was given 8 units a layer, so that its file is small."""
    sentences = [[token.split("/") for token in line.split()] for line in RECORDED["lemmas"]]
    released = Inflector.load(FOLDER / f"inflector-{learner}-1.model.xz")
    released.save(tmp_path / "model")
    for inflector in (released, Inflector.load(tmp_path / "model")):
        assert list(map(" ".join, inflector.predict(sentences))) == RECORDED[learner]


def test_the_inflector_with_two_networks_predicts_as_it_did():
    then = json.loads((FOLDER / "predictions-2.json").read_text(encoding="utf-8"))["ensemble"]
    sentences = [[word.split("/") for word in line.split()] for line in then["lemmas"]]
    inflector = Inflector.load(FOLDER / "inflector-ensemble-2.model.xz")
    assert list(map(" ".join, inflector.predict(sentences))) == then["forms"]
