"""Models that a release wrote, from tiny made-up data, must predict what they did then.

``formats/predictions.json`` has that release's answers. Never write these files again: a later
format gets files of its own.
"""

import json
from pathlib import Path

import pytest

import smt
from learners import SequenceLabeler
from smt.data.dataset import open_dataset
from smt.nbest import Sentences, Vocabulary

pytestmark = pytest.mark.shipped
FORMATS = Path(__file__).parent / "formats"
RELEASED = json.loads((FORMATS / "predictions.json").read_text("utf-8"))


def released(name):
    return FORMATS / f"{name}.model.xz", RELEASED[name]


@pytest.mark.parametrize("name", ["tagger-1", "polish-tagger-1"])
def test_a_tagger(name):
    if "polish" in name:
        pytest.importorskip("morfeusz2")
    path, then = released(name)
    tagger = smt.Tagger.load(path)
    assert tagger.annotate(then["lines"]).conllu().splitlines() == then["conllu"]
    session = tagger.bind(Vocabulary())
    scores = session.tag(Sentences.of(then["lines"], session.vocabulary)).scores
    assert scores == pytest.approx(then["scores"], abs=1e-4)


def test_a_parser():
    path, then = released("parser-1")
    lines = smt.Parser.load(path).annotate(then["lines"]).conllu().splitlines()
    for line, old_line in zip(lines, then["conllu"], strict=True):
        cells, old = line.split("\t"), old_line.split("\t")
        if line and (old[6] == "0") != (old[7] == "root"):  # Invalid CoNLL-U, which is mended.
            assert (cells[6] == "0") == (cells[7] == "root")
            old[7] = cells[7]
        assert cells == old


def test_a_reranker_with_every_feature_set():
    path, then = released("reranker-1")
    reranker = smt.Reranker.load(path)
    assert reranker.predict(then["lists"], then["sources"]) == then["best"]
    (chunk,) = reranker.scored(open_dataset(then["lists"], source=then["sources"]))
    assert chunk.scores == pytest.approx(then["scores"], abs=1e-4)


def test_a_sequence_labeler():
    path, then = released("labeler-1")
    (probabilities,) = SequenceLabeler.load(path).predict_proba([then["features"]])
    assert probabilities.ravel() == pytest.approx(then["probabilities"], abs=1e-5)
