"""`export` reads a configuration as Moses does, and refuses one that did not decode the lists."""

import pytest

from features.errors import InputError
from smt import Reranker, read_nbest
from smt.rerank.moses import export_weights
from smt.text.sentences import Text

INI = """[feature] # all of them
KENLM name=LM0 # tuneable-components=0
WordPenalty
PhraseDictionaryMemory num-features=2
PhraseDictionaryMemory num-features=3 tuneable-components=n,y,Y
WordTranslationFeature name=wt
[weight]
LM0= 0.5 # note
PhraseDictionaryMemory0= 0.2 0.1
PhraseDictionaryMemory1= 0 0.3 0.1
[weight-file]
old # sparse
"""
WEIGHTS = {
    "LM0": [0.5],
    "WordPenalty0": [1.0],
    "PhraseDictionaryMemory0": [0.2, 0.1],
    "PhraseDictionaryMemory1": [0.3, 0.1],
    "wt_all": [0.25],
    "wt_a#b": [-2.0],
}


def total(weights, scores):
    return sum(w * x for name in scores for w, x in zip(weights[name], scores[name], strict=True))


@pytest.fixture(scope="module")
def lists(train):
    lines = []
    for at, each in enumerate(each for entries in read_nbest(train.lists) for each in entries):
        scores = {name: each.scores[name] for name in ("LM0", "WordPenalty0")} | {
            "PhraseDictionaryMemory0": [*each.scores["TranslationModel0"], at % 3],
            "PhraseDictionaryMemory1": [at % 5, at % 7],
            "wt_all": [1 + at % 2],
            **({} if at % 3 else {"wt_a#b": [1]}),
        }
        printed = " ".join(f"{name}= {' '.join(map(str, x))}" for name, x in scores.items())
        lines.append(f"{each.id} ||| {each.text} ||| {printed} ||| {total(WEIGHTS, scores):g}")
    return lines


@pytest.fixture(scope="module")
def model(lists, train, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model"
    Reranker("dense", "mira").fit(lists, train.references).save(path)
    return Reranker.load(path)


@pytest.fixture
def export(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").write_text("# tuned\nwt_all 0.25 # always\nwt_a#b -2\n")
    return lambda ini: export_weights(model, Text(ini.splitlines(), "ini"), "new")


def test_the_new_weights_choose_as_the_model_does(export, model, lists):
    lines, sparse = export(INI)
    assert lines[7].endswith(" # note")
    dense = [line.partition("#")[0] for line in lines if "= " in line]
    rows = map(str.split, dense + sparse)
    weights = {name.rstrip("="): list(map(float, values)) for name, *values in rows}
    assert weights["PhraseDictionaryMemory1"].pop(0) == 0
    best = [max(each, key=lambda h: total(weights, h.scores)).text for each in read_nbest(lists)]
    assert best == model.predict(lists)


def test_a_frozen_weight_stays(export):
    assert export(INI.replace("= 0 0.3", "= 0.7 0.3"))[0][9].split()[1] == "0.7"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.2 0.1", "0.2 0.1 0.4", "ini:9: .* has 3 weights here and 2 in the lists"),
        ("LM0= 0.5", "LM0= 0.45", "do not give the totals"),
        ("old # sparse", "", "do not give the totals"),
        ("LM0= 0.5", "LM0= nan", "ini:8: a weight is not a number"),
        ("n,y,Y", "n,y,ja", "ini:5: 'ja' is not one of"),
        ("[weight-file]", "[weight-overwrite]", "would override"),
    ],
)
def test_a_configuration_that_does_not_fit(export, old, new, cause):
    with pytest.raises(InputError, match=cause):
        export(INI.replace(old, new))
