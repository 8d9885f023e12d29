import itertools
import json
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from features.errors import InputError
from learners.model_file import write_model
from smt import Tagger
from smt.corpus import Corpus, read_corpus
from smt.morphology.spelling import spelling_facts
from smt.tagging.chunker import chunk_scores
from smt.templates import TemplateSet, hash_tables, with_old_padding
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary
from tests.smt.grammar import treebank


@pytest.fixture(scope="module")
def tagger():
    return Tagger().fit(treebank(300, chunks=True))


@pytest.fixture(scope="module")
def model(tagger, tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger") / "model"
    tagger.save(path)
    return path


def tags_of(tagger, line):
    return " ".join(tag for _, tag in tagger.predict([line])[0])


@pytest.mark.parametrize("learner", ["crf", "perceptron"])
def test_context_settles_what_the_word_alone_cannot(learner):
    trained, test = Tagger(learner=learner).fit(treebank(300, chunks=True)), treebank(50, 1, True)
    scores = trained.evaluate(test)
    assert (scores["tag"], scores["lemma"], scores["chunk_f1"]) == (100, 100, 100)
    assert Tagger(learner="unigram").fit(treebank(300, chunks=True)).evaluate(test)["tag"] < 100


def test_unknown_words_get_a_tag_and_a_lemma(tagger):
    assert tagger.predict(["the hares jump the fences ."])[0][1:3] == [
        ("hare", "NNS"),
        ("jump", "VBP"),
    ]


def test_unigram_tagger_marks_unseen_words():
    corpus = Corpus.of([["a", "a", "a"]], xpos=[["X", "Y", "Y"]])
    assert tags_of(Tagger(learner="unigram").fit(corpus), "a A b") == "Y Y <UNK>"


def test_moses_spelling_is_understood(tagger):
    assert (
        tags_of(tagger, "the books didn &apos;t walk the plants .") == "DT NNS VBD RB VB DT NNS ."
    )


def test_many_tags_and_universal_tags_need_no_language():
    forms = [[f"w{n}", f"w{(n + 1) % 90}"] for n in range(90)]
    tags = [[f"T:{word}" for word in each] for each in forms]
    trained = Tagger().fit(Corpus.of(forms, upos=tags))
    assert trained.annotate([["w7", "w8", "new"]])["upos"][:2] == ["T:w7", "T:w8"]


def test_training_repeats_and_survives_a_file(tagger, model, tmp_path):
    Tagger().fit(treebank(300, chunks=True)).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model.read_bytes()
    lines = ["the old hares fish", "", "?"]
    assert Tagger.load(model).annotate(lines).conllu() == tagger.annotate(lines).conllu()


def test_stored_models_rely_on_these_hashes():
    names = [f"f{at}" for at in range(12)]
    templates = TemplateSet(with_old_padding([" ".join(f"{name}[0]" for name in names)]))
    facts = np.ascontiguousarray(spelling_facts(["Żółw-42"]))
    hashes = hash_tables(templates.plan(names, ["0"]), facts, np.zeros((1, 1), np.int32))
    assert hashes.tolist() == [[1085155066]]


def test_threads_share_a_session_over_a_growing_vocabulary(tagger):
    batches = [[f"the new{n}s fish the old{n}s ."] * 20 for n in range(30)]
    session = tagger.bind(Vocabulary())

    def tag(lines):
        found = session.tag(Sentences.of(lines, session.vocabulary))
        return [(session.lemmas.words[a], tagger.tags[b]) for a, b in zip(found.lemmas, found.tags)]

    with ThreadPoolExecutor(4) as pool:
        for lines, found in zip(batches, pool.map(tag, batches)):
            assert found == tagger.predict(lines[:1])[0] * 20
    with pytest.raises(InputError, match="not in the vocabulary"):
        session.tag(Sentences(np.array([10**6]), np.array([0, 1])))


def test_a_very_long_line_is_one_sentence(tagger):
    assert tags_of(tagger, "the books walk the plants . " * 2000).split()[-3:] == ["DT", "NNS", "."]


def test_chunks_count_only_when_whole():
    gold, found = ["B-NP", "I-NP", "B-VP", "I-VP"], ["B-NP", "B-NP", "I-VP", "I-VP"]
    assert list(chunk_scores(found, gold, np.array([0, 4])).values()) == pytest.approx(
        [100 / 3, 50, 40]
    )
    assert chunk_scores(["B-VP", "I-VP"], ["B-VP", "B-VP"], np.array([0, 1, 2]))["chunk_f1"] == 100


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stored: stored._replace(kind="parser"), "kind 'parser'"),
        (lambda stored: stored._replace(parts={}), "malformed"),
        (lambda stored: stored._replace(settings={"version": 99}), "upgrade"),
    ],
)
def test_a_wrong_model_is_refused(tagger, tmp_path, spoil, message):
    write_model(tmp_path / "model", spoil(tagger.to_stored()))
    with pytest.raises(InputError, match=f"model: .*{message}"):
        Tagger.load(tmp_path / "model")


def test_commands_train_apply_and_evaluate(leveret_smt, tmp_path):
    corpus, model = tmp_path / "train.conllu", tmp_path / "model"
    corpus.write_text(treebank(250).conllu())
    assert "keeping epoch" in leveret_smt("tagger", "train", corpus, "-o", model).stderr
    assert json.loads(leveret_smt("tagger", "eval", model, corpus, "--json").stdout)["tag"] == 100
    text = "The books walk.\n\nthe plants\n"
    printed = leveret_smt("tagger", "apply", model, "-", "--format", "factors", stdin=text).stdout
    assert (
        printed == "The|the|DT books|book|NNS walk|walk|VBP .|.|.\n\nthe|the|DT plants|plant|NNS\n"
    )
    gold = read_corpus(corpus)
    hidden = gold.replace(lemma=gold["feats"], xpos=gold["feats"]).conllu()
    assert leveret_smt("tagger", "apply", model, "-", stdin=hidden).stdout == corpus.read_text()


def test_training_refuses_without_losing_anything(leveret_smt, tmp_path):
    corpus = tmp_path / "train.conllu"
    corpus.write_text(text := treebank(5).conllu())
    assert "an input" in leveret_smt("tagger", "train", corpus, "-o", corpus, status=1).stderr
    polish = leveret_smt("tagger", "train", corpus, "--lang", "PL", "-o", tmp_path / "m", status=1)
    assert "positional tags" in polish.stderr
    assert list(tmp_path.iterdir()) == [corpus] and corpus.read_text() == text


def test_only_polish_needs_morfeusz(model):
    program = f"""
import sys; sys.modules["morfeusz2"] = None
import smt, smt.corpus
print(smt.Tagger.load({str(model)!r}).predict(["the books"]))
smt.Tagger("pl").fit(smt.corpus.Corpus.of([["kot"]], xpos=[["subst:sg:nom:m2"]]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "NNS" in result.stdout and "Polish needs the morfeusz2 package" in result.stderr


def test_english_accuracy(shared_data):
    folder = shared_data / "english"
    trained = Tagger(epochs=3).fit(folder / "train.conllu.gz")
    assert trained.evaluate(folder / "dev.conllu.gz")["tag"] > 94


def test_an_error_in_piped_lists_names_standard_input(leveret_smt, model):
    refused = leveret_smt("tagger", "apply", model, "-", stdin="0 ||| a ||| x ||| 1\n", status=1)
    assert "<stdin>:1: 'x' in the scores" in refused.stderr


def accented(form):
    """A corpus with accents in every column, in one of Unicode's normal forms."""
    corpus, accents = treebank(40, chunks=True), str.maketrans("aeN", "ąéŃ")
    return corpus.replace(
        **{
            name: [unicodedata.normalize(form, word.translate(accents)) for word in corpus[name]]
            for name in ("form", "lemma", "xpos", "chunk")
        }
    )


@pytest.mark.parametrize("learner", ["crf", "unigram"])
def test_canonically_equal_corpora_are_equal_and_keep_their_forms(learner):
    corpora = accented("NFC"), accented("NFD")
    taggers = [Tagger(learner=learner, epochs=2).fit(corpus) for corpus in corpora]
    expected = taggers[0].annotate(corpora[0])
    for tagger, corpus in itertools.product(taggers, corpora):
        found = tagger.annotate(corpus)
        assert (found["lemma"], found["xpos"]) == (expected["lemma"], expected["xpos"])
        assert found["form"] == corpus["form"]
        assert tagger.evaluate(corpus) == taggers[0].evaluate(corpora[0])


def test_what_went_with_a_replaced_tag_goes(tagger):
    old = {"xpos": [["DT", "VBZ", "_"]], "upos": [["DET", "VERB", "VERB"]], "feats": [list("abc")]}
    found = tagger.annotate(Corpus.of([["the", "books", "walk"]], **old))
    assert found["xpos"] == ["DT", "NNS", "VBP"]
    assert (found["upos"], found["feats"]) == (["DET", "_", "VERB"], ["a", "_", "c"])


def test_a_failed_fit_changes_nothing():
    tagger = Tagger(epochs=1).fit(treebank(30))
    before = tagger.annotate(["the books walk"]).conllu()
    with pytest.raises(InputError, match="no tags in UPOS"):
        tagger.fit(Corpus.of([["a"]], upos=[["X"]]), treebank(3))
    assert tagger.annotate(["the books walk"]).conllu() == before


def test_words_that_the_corpus_keeps_whole_are_not_split(leveret_smt, tmp_path):
    words = ["т.е.", "из-за", "кота", "."]
    Tagger(epochs=1).fit(Corpus.of([words], xpos=[list("ABCD")])).save(tmp_path / "model")
    command = "tagger", "apply", tmp_path / "model", "-", "--format", "factors"
    printed = leveret_smt(*command, stdin="т.е. из-за кота.").stdout
    assert [token.partition("|")[0] for token in printed.split()] == words
