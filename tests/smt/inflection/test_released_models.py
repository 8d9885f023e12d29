"""The first release trained these models on a few toy sentences, and made these predictions."""

import json
from pathlib import Path

import pytest

from smt import Inflector, PostEditor

pytestmark = pytest.mark.shipped
FOLDER = Path(__file__).parent / "formats"
RECORDED = json.loads((FOLDER / "predictions-1.json").read_text(encoding="utf-8"))


def reopened(kind, name, tmp_path):
    """The stored model, and the same after saving it anew."""
    model = kind.load(FOLDER / f"{name}-1.model.xz")
    model.save(tmp_path / "model")
    return model, kind.load(tmp_path / "model")


@pytest.mark.parametrize("learner", ["crf", "perceptron", "ldf"])
def test_inflectors_predict_as_they_did(learner, tmp_path):
    sentences = [[it.split("/") for it in line.split()] for line in RECORDED["lemmas"]]
    for inflector in reopened(Inflector, f"inflector-{learner}", tmp_path):
        assert list(map(" ".join, inflector.predict(sentences))) == RECORDED[learner]


def test_the_post_editor_predicts_as_it_did(tmp_path):
    for editor in reopened(PostEditor, "posteditor", tmp_path):
        changes = editor.explain(RECORDED["lists"], RECORDED["sources"])
        assert [[it.line, it.word, it.after, it.confidence] for it in changes] == [
            [*place, pytest.approx(confidence, abs=1e-3)]
            for *place, confidence in RECORDED["changes"]
        ]
