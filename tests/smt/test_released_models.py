"""Models that a release wrote, from tiny made-up data, must predict what they did then.

``formats/predictions*.json`` have the answers for each format. Never write these files again: a
later format gets files of its own. Networks were given few units, so that their files are small.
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
RELEASED = json.loads((FORMATS / "predictions.json").read_text("utf-8")) | {
    f"{name}-2": then
    for name, then in json.loads((FORMATS / "predictions-2.json").read_text("utf-8")).items()
}


def released(name):
    return FORMATS / f"{name}.model.xz", RELEASED[name]


@pytest.mark.parametrize("name", ["tagger-1", "polish-tagger-1", "tagger-2", "polish-tagger-2"])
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


@pytest.mark.parametrize("name", ["reranker-1", "reranker-2", "systems-reranker-2"])
def test_a_reranker(name):
    """Between them, these have every feature set."""
    path, then = released(name)
    reranker, outside = smt.Reranker.load(path), then.get("outside")
    assert reranker.predict(then["lists"], then["sources"], scores=outside) == then["best"]
    (chunk,) = reranker.scored(open_dataset(then["lists"], source=then["sources"], scores=outside))
    assert chunk.scores == pytest.approx(then["scores"], abs=1e-4)


def test_a_sequence_labeler():
    path, then = released("labeler-1")
    (probabilities,) = SequenceLabeler.load(path).predict_proba([then["features"]])
    assert probabilities.ravel() == pytest.approx(then["probabilities"], abs=1e-5)
