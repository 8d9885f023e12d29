import itertools
import os
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

from features.errors import InputError
from features.kernels import kernel
from smt.corpus import read_corpus
from smt.languages.polish_forms import with_clitics
from smt.morphology import (
    Dictionary,
    agreement,
    convert_tag,
    detect_tagset,
    grammar_table,
    parse_tag,
)

morfeusz2 = pytest.importorskip("morfeusz2")

TAGS = [
    "adj:sg:acc:f:pos",
    "subst:pl:acc:f",
    "fin:sg:ter:perf",
    "praet:pl:m1:perf+aglt:pl:pri:imperf:nwok",
    "interp",
    "prep:gen",
]


@kernel
def _agree_all(grammars, table):
    for left in range(len(grammars)):
        for right in range(len(grammars)):
            table[left, right] = agreement(grammars[left], grammars[right])


def test_agreement_in_a_kernel_and_on_arrays_is_the_naive_one():
    grammars, table = grammar_table(TAGS), np.zeros((len(TAGS), len(TAGS)), np.int64)
    _agree_all(grammars, table)
    assert (table == agreement(grammars[:, None], grammars)).all()
    for (i, left), (j, right) in itertools.product(enumerate(map(parse_tag, TAGS)), repeat=2):
        for place, name in enumerate(["number", "case", "gender", "person"]):
            a, b = getattr(left, name), getattr(right, name)
            assert table[i, j] >> 2 * place & 3 == (0 if not (a and b) else 1 if a == b else 2)


@pytest.mark.parametrize(
    ("morfeusz", "nkjp"),
    [
        ("part", "qub"),
        ("frag", "burk"),
        ("adjp:dat", "adjp"),
        ("subst:pl:gen:n:pt", "subst:pl:gen:n"),
        ("num:pl:nom:n:rec:ncol", "num:pl:nom:n:rec"),
    ],
)
def test_tagsets(morfeusz, nkjp):
    assert convert_tag(morfeusz, "nkjp") == nkjp
    assert convert_tag(morfeusz, "morfeusz") == morfeusz
    assert (detect_tagset([morfeusz, "interp"]), detect_tagset([nkjp])) == ("morfeusz", "nkjp")


@pytest.mark.parametrize("word", ["zamek", "Polsce", "dwoje", "go", ":", "XIV"])
def test_analyses_are_those_of_the_bindings(word):
    expected = {
        (lemma if lemma == ":" else lemma.split(":")[0], tag)
        for _, _, (text, lemma, tag, _, _) in morfeusz2.Morfeusz(expand_tags=True).analyse(word)
        if text == word
    }
    whole = [
        analysis for analysis in Dictionary("morfeusz").analyses(word) if "+" not in analysis.tag
    ]
    assert {analysis[:2] for analysis in whole} == expected


def test_awkward_words():
    polish = Dictionary()
    assert polish.analyses(unicodedata.normalize("NFD", "żółć")) == polish.analyses("żółć") != []
    assert polish.analyses("np")[0][:2] == ("na przykład", "brev:pun")
    assert "np" in [form.text for form in polish.paradigm("na przykład")]
    for word in [
        "",
        "xyzq",
        "ala ma",
        "kot\0",
        "kot\ufffd",
        "\ud800",
        "ko" * 10_000,
        "biało-czerwony",
    ]:
        assert polish.analyses(word) == polish.paradigm(word) == []
    with pytest.raises(InputError, match="tagset"):
        Dictionary("penn")


@pytest.mark.parametrize("lemma", ["móc", "być", "iść", "nieść", "wziąć", "powinien", "żeby"])
def test_words_made_with_clitics_analyse_back_to_their_tags(lemma):
    polish = Dictionary()
    words = [word for form in polish.paradigm(lemma) for word in with_clitics(form, "nkjp")]
    glued = [word for word in words if "+" in word.tags[0]]
    assert len(glued) >= 4
    for word in glued:
        assert {(lemma, tag) for tag in word.tags} <= {
            analysis[:2] for analysis in polish.analyses(word.text)
        }
    assert "mogł" not in [word.text for word in words]


def test_without_morfeusz_only_the_dictionary_fails_and_says_why(tmp_path):
    (tmp_path / "morfeusz2.py").write_text("raise ImportError")
    program = "import smt.morphology as m; print(m.parse_tag('subst:sg').number)"
    program += "; m.Dictionary().analyses('a')"
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    result = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert result.stdout == "sg\n"
    assert "InputError: Polish needs the morfeusz2 package" in result.stderr


def test_most_gold_tags_are_among_the_analyses(shared_data):
    corpus, polish = read_corpus(shared_data / "polish/dev.conllu.gz"), Dictionary()
    known = {
        form: {analysis[:2] for analysis in polish.analyses(form)} for form in set(corpus["form"])
    }
    rows = zip(corpus["form"], corpus["lemma"], corpus["xpos"])
    assert np.mean([(lemma, tag) in known[form] for form, lemma, tag in rows]) > 0.95
