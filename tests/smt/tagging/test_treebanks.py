"""Every column of a treebank, in languages that have no file of their own."""

import itertools
import json
import random

import pytest

import smt
from features.errors import InputError
from smt import Tagger
from smt.corpus import Corpus, read_corpus
from smt.morphology import WITH_FEATS, agreement, grammar
from smt.morphology.spelling import EditRule
from smt.morphology.tags import AGREES, CLASHES
from smt.tagging import Tagset
from smt.tagging.tagset import TAG_COLUMNS
from tests.smt.agglutinating import treebank

COLUMNS = ("lemma", "upos", "xpos", "feats")


def only(corpus, *names):
    return Corpus({name: corpus[name] for name in ("form", *names)}, corpus.offsets)


@pytest.fixture(scope="module")
def tagger():
    return Tagger.from_stored(Tagger().fit(treebank(150)).to_stored())


def test_unknown_words_get_every_column_from_their_endings(tagger):
    scores = tagger.evaluate(treebank(60, 1))
    assert min(scores[name] for name in (*COLUMNS, "all_tags")) > 99
    assert sorted(tagger.tags) == ["A", "N", "Punct", "V"]


@pytest.mark.parametrize(
    "names", [("upos",), ("upos", "feats"), ("xpos", "feats", "lemma"), ("upos", "xpos")]
)
def test_it_fills_and_scores_just_the_columns_of_its_corpus(names):
    trained, gold = Tagger(epochs=3).fit(only(treebank(150), *names)), treebank(5, 1)
    found = trained.annotate(only(gold))
    assert {*filter(found.has, COLUMNS)} == {*names} == trained.evaluate(gold).keys() & {*COLUMNS}
    assert all(found[name] == gold[name] for name in names)
    assert trained.annotate(gold).conllu() == gold.conllu()


def test_feats_come_out_sorted_however_the_corpus_has_them(tagger):
    def jumbled(corpus):
        return corpus.replace(feats=["|".join(feats.split("|")[::-1]) for feats in corpus["feats"]])

    gold = treebank(5, 1)
    assert jumbled(gold)["feats"] != gold["feats"]
    assert Tagger(epochs=3).fit(jumbled(treebank(150))).annotate(gold)["feats"] == gold["feats"]
    assert tagger.evaluate(jumbled(gold)) == tagger.evaluate(gold)


def test_lemmas_follow_the_turkish_capitals():
    dotless = "\N{LATIN SMALL LETTER DOTLESS I}"
    forms, lemmas = ["İpler", "Irklar", "Evler"], ["ip", f"{dotless}rk", "ev"]
    corpus = Corpus.of([forms], lemma=[lemmas], upos=[["NOUN"] * 3])
    found = Tagger(epochs=1).fit(corpus).annotate([["İzler", "Irmaklar"]])
    assert found["lemma"] == ["iz", f"{dotless}rmak"]


def test_a_corpus_without_tags_is_told_both_columns():
    with pytest.raises(InputError, match="no tags in XPOS or UPOS"):
        Tagger().fit(only(treebank(3), "lemma", "feats"))


def test_dev_and_test_may_have_fewer_columns():
    lines = []
    trained = Tagger(epochs=2, log=lines.append).fit(treebank(150), only(treebank(9, 1), "xpos"))
    assert "epoch 2: tag accuracy 100.00 on held-out data" in lines
    assert trained.evaluate(only(treebank(9, 2), "upos")) == dict.fromkeys(
        ("tokens", "sentences", "words", "upos"), 100
    )


def test_the_unigram_tagger_gives_unseen_words_a_valid_upos():
    found = Tagger(learner="unigram").fit(treebank(9)).annotate([["zzz", "."]])
    assert [found[column] for column in TAG_COLUMNS] == [
        ["<UNK>", "Punct"],
        ["X", "PUNCT"],
        ["_", "_"],
    ]


def test_commands_write_conllu_that_reads_back(tagger, leveret_smt, tmp_path):
    gold, model = treebank(4, 3), tmp_path / "model"
    tagger.save(model)
    text = "".join(f"{' '.join(words[:-1])}.\n" for words in gold.sentences())
    (tmp_path / "out").write_text(leveret_smt("tagger", "apply", model, "-", stdin=text).stdout)
    assert all(read_corpus(tmp_path / "out")[name] == gold[name] for name in COLUMNS)
    scores = json.loads(leveret_smt("tagger", "eval", model, tmp_path / "out", "--json").stdout)
    assert [scores[name] for name in COLUMNS] == [100] * 4


@pytest.mark.parametrize("column", ["feats", "xpos"])
def test_thousands_of_tags(column):
    cells = list(itertools.product(range(15), repeat=3))
    random.Random(0).shuffle(cells)
    forms = [[f"w{a}x{b}y{c}"] for a, b, c in cells]
    tags = [[f"A=V{a}|B=V{b}|C=V{c}"] for a, b, c in cells]
    corpus = Corpus.of(forms * 2, upos=[["X"]] * 2 * len(cells), **{column: tags * 2})
    trained = Tagger(epochs=1).fit(corpus, corpus.take(corpus.offsets[:9]))
    assert len(trained.tagset) == 3375
    assert trained.annotate(forms[:50]).sentences(column) == tags[:50]


def test_swapped_columns_are_refused():
    with pytest.raises(InputError, match="columns in the right order"):
        Tagger().fit(Corpus.of([["N"] * 3000], xpos=[[f"word{n}" for n in range(3000)]]))


def test_rules_take_off_prefixes_and_refuse_words_that_do_not_fit():
    rule = EditRule.between("gemacht", "machen")
    assert [rule.apply(form) for form in ("gesagt", "sagt", "get")] == ["sagen", None, None]
    assert EditRule.between("went", "go") is None


def test_feats_agree_in_any_case():
    def agrees(left, right):
        return agreement(*(grammar(f"X{WITH_FEATS}{feats}") for feats in (left, right)))

    assert agrees("Case=Ine|Number=Dual", "Case=Ine|Number=Plur") == CLASHES | AGREES << 2
    assert agrees("Case=Ine", "Case=Ela") == CLASHES << 2 == agrees("Case=Tem", "Case=Nom")
    assert agrees("Gender=Fem,Neut", "Gender=Neut") == AGREES << 4
    assert agrees("Gender=Masc|Animacy=Inan", "Gender=Masc|Animacy=Anim") == CLASHES << 4


def test_the_reranker_learns_agreement_from_feats(tagger):
    """The hypotheses differ only in whether a new adjective has the case of its new noun."""

    def lists(seed):
        chance, lines, references = random.Random(seed), [], []
        gold = treebank(150, seed)
        for number, (words, lemmas) in enumerate(zip(gold.sentences(), gold.sentences("lemma"))):
            other = words[3][len(lemmas[3]) :].startswith("j") * "j" + "lle"
            other = other if not words[3].endswith("lle") else other[:-3] + "ssa"
            both = [words, [*words[:3], lemmas[3] + other, *words[4:]]]
            chance.shuffle(both)
            lines += [f"{number} ||| {' '.join(hypothesis)} ||| LM= 0 ||| 0" for hypothesis in both]
            references.append(" ".join(words))
        return lines, references

    (lines, references), wrong = lists(5), []
    for each in (tagger, Tagger().fit(only(treebank(150), "xpos"))):
        reranker = smt.Reranker(features=["morph"], tagger=each).fit(*lists(4))
        wrong.append(sum(map(str.__ne__, reranker.predict(lines), references)))
    assert wrong[0] < 8 and wrong[1] > 50


def test_tags_that_only_a_dictionary_has_are_given_fitting_feats():
    cases, numbers = {"nom": "Nom", "gen": "Gen", "dat": "Dat"}, {"sg": "Sing", "pl": "Plur"}
    names = [
        f"subst:{number}:{case}\tNOUN\tCase={cases[case]}|Number={numbers[number]}"
        for number, case in itertools.product(numbers, cases)
    ]
    others = ["praet:pl\tVERB\tNumber=Plur", "aglt:pl:pri\tAUX\tClitic=Yes|Number=Plur|Person=1"]
    tagset = Tagset([*names[:-1], *others], TAG_COLUMNS, is_positional=True)
    assert tagset.completed(["subst:pl:dat", "praet:pl+aglt:pl:pri"]) == [
        names[-1],
        "praet:pl+aglt:pl:pri\tVERB\tNumber=Plur|Person=1",
    ]


def test_a_small_treebank_beats_udpipe(shared_data):
    trained = Tagger(epochs=4).fit(
        *read_corpus(shared_data / "ud/ru_gsd-train.conllu.gz").set_aside()
    )
    scores = trained.evaluate(shared_data / "ud/ru_gsd-test.conllu.gz")
    udpipe = {"upos": 91.22, "xpos": 90.37, "feats": 76.42, "lemma": 84.09}
    assert all(scores[name] > theirs for name, theirs in udpipe.items())
