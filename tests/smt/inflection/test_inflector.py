import random
import re
import unicodedata
from unittest.mock import Mock

import numpy as np
import pytest

from bench.suites.inflection import generated_corpus
from features.errors import InputError
from learners.model_file import read_model, write_model
from smt import Inflector
from smt.corpus import Corpus, read_corpus
from smt.inflection import inflector as inflector_module
from smt.inflection.tagged_text import split_clitics
from smt.languages import POLISH
from smt.paradigms import choosers
from smt.paradigms.choices import LONGEST_SENTENCE, Choices


def pairs(text):
    return [tuple(token.split("/")) for token in text.split()]


@pytest.mark.parametrize("learner", ["ensemble", "crf", "perceptron", "ldf"])
def test_each_learner_inflects_unseen_lemmas_and_survives_saving(learner, toy_corpus, tmp_path):
    Inflector(learner, epochs=4).fit(toy_corpus).save(tmp_path / "model")
    loaded = Inflector.load(tmp_path / "model")
    assert loaded.evaluate(generated_corpus(200, 9)).accuracy > 93
    sentence = "mały/adj żaba/subst nie/qub znać/praet stary/adj zegar/subst"
    sentence += " przy/prep nowy/adj rzeka/subst ./interp"
    assert (
        " ".join(loaded.predict([pairs(sentence)])[0])
        == "mała żaba nie znała starego zegara przy nowej rzece ."
    )


def test_training_is_repeatable(toy_corpus, tmp_path):
    for name in "ab":
        Inflector(epochs=1).fit(toy_corpus).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("lemma", "form"),
    [
        ("Warszawa", "Warszawie"),
        ("Szkoła", "Szkole"),
        ("SZKOŁA", "SZKOLE"),
        (unicodedata.normalize("NFD", "szkoła"), "szkole"),
        ("Xyzq", "Xyzq"),
        ("12:30", "12:30"),
        ("a b", "a b"),
        ("", ""),
    ],
)
def test_letter_case_is_kept_and_unknown_lemmas_are_copied(inflector, lemma, form):
    assert (
        inflector.predict([[], [("przy", "prep"), ("nowy", "adj"), (lemma, "subst")]])[1][2] == form
    )


@pytest.mark.parametrize("learner", ["ensemble", "ldf"])
def test_no_gold_form_or_tag_reaches_the_features(learner, monkeypatch):
    """Scrambling all that is gold, of every token, leaves every feature of training as it was.

    The ensemble is given some categories on purpose, which is turned off here.
    """
    for share in ("_USUAL_SHARE", "_RANDOM_SHARE"):
        monkeypatch.setattr(inflector_module, share, 0)
    corpus, chance = generated_corpus(60, 3), random.Random(0)
    scrambled = corpus.replace(
        form=chance.sample(corpus["form"], corpus.token_count),
        xpos=[
            tag.partition(":")[0] + chance.choice([":pl:dat:f", ":sg", ""])
            for tag in corpus["xpos"]
        ],
        feats=["Case=Voc"] * corpus.token_count,
    )
    seen = []

    def recorded(method):
        def recording(*arguments):
            seen.append(result := method(*arguments))
            return result

        return recording

    for name in ("contexts", "option_features", "lattice"):
        monkeypatch.setattr(Choices, name, recorded(getattr(Choices, name)))
    monkeypatch.setattr(choosers, "_network_input", recorded(choosers._network_input))
    runs = []
    for each in (corpus, scrambled):
        Inflector(learner, epochs=1).fit(each, each)
        runs.append(
            [
                table
                for result in seen
                for table in (result if isinstance(result, tuple) else [result])
            ]
        )
        seen.clear()
    assert len(runs[0]) == len(runs[1]) > 0
    assert all(map(np.array_equal, *runs))


def test_predictions_do_not_depend_on_other_sentences_or_on_what_was_met_before(
    inflector, tmp_path
):
    corpus = generated_corpus(30, 4)
    sentences = list(map(list, map(zip, corpus.sentences("lemma"), corpus.sentences("xpos"))))
    inflector.save(tmp_path / "model")
    fresh = Inflector.load(tmp_path / "model")
    assert [fresh.predict([sentence])[0] for sentence in sentences[::-1]][
        ::-1
    ] == inflector.predict(sentences)


def test_errors_are_sorted_by_category(inflector):
    def phrase(form, tag):
        return [
            ("przy", "przy", "prep:loc"),
            ("nowej", "nowy", "adj:sg:loc:f:pos"),
            (form, "szkoła", tag),
        ]

    golds = [
        ("szkole", "subst:sg:loc:f"),
        ("szkołach", "subst:pl:loc:f"),
        ("szkół", "subst:pl:gen:f"),
        ("szkle", "subst:sg:loc:f"),
    ]
    forms, lemmas, tags = (
        [[token[at] for token in phrase(*gold)] for gold in golds] for at in range(3)
    )
    scores = inflector.evaluate(Corpus.of(forms, lemma=lemmas, xpos=tags))
    assert scores[:4] == (12, 9, 8, 5)
    assert {name: count for name, count in scores.errors.items() if count} == {
        "case": 1,
        "number": 2,
        "not in the dictionary": 1,
    }


def test_the_tagset_comes_from_the_corpus(toy_corpus):
    tags = [
        {"qub": "part"}.get(tag, re.sub(r"^(subst.*:n)$", r"\1:ncol", tag))
        for tag in toy_corpus["xpos"]
    ]
    model = Inflector(epochs=2).fit(toy_corpus.replace(xpos=tags))
    given = Corpus.of(
        [["_"] * 4], lemma=[["nie", "przy", "nowy", "okno"]], xpos=[["qub", "prep", "adj", "subst"]]
    )
    assert model.annotate(given)["xpos"][::3] == ["part", "subst:sg:loc:n:ncol"]


def test_tagged_text_is_split_as_corpora_are():
    whole = Corpus.of(
        [["Chciałbym", "kota"]],
        lemma=[["chcieć", "kot"]],
        xpos=[["praet:sg:m1:imperf+qub+aglt:sg:pri:imperf:nwok", "subst:sg:acc:m2"]],
    )
    parts, spans = split_clitics(whole, POLISH)
    assert (parts["form"], parts["lemma"]) == (
        ["Chciał", "by", "m", "kota"],
        ["chcieć", "by", "być", "kot"],
    )
    assert spans.tolist() == [0, 3, 4]


def test_bad_input_is_refused(inflector, tmp_path):
    english = Corpus.of([["hares"]], lemma=[["hare"]], xpos=[["NNS"]])
    inflector.save(tmp_path / "model")
    stored = read_model(tmp_path / "model")
    stored.settings["templates"]["forms"] = ["horoscope"]
    write_model(tmp_path / "model", stored)
    for action, cause in [
        (lambda: Inflector().fit(english), "are the lemmas Polish"),
        (lambda: Inflector().fit(english.replace(lemma=["_"])), "LEMMA column is empty"),
        (lambda: Inflector("oracle"), "not one of"),
        (lambda: Inflector().predict([[("kot", "subst")]]), "not fitted"),
        (lambda: Inflector(seed=-1), "seed"),
        (lambda: Inflector(epochs=0), "epoch"),
        (lambda: inflector.predict([["on", "ma"]]), "pairs"),
        (lambda: inflector.predict([[("kot", None)]]), "pairs"),
        (lambda: inflector.predict([[(".", "interp")] * (LONGEST_SENTENCE + 1)]), "the limit"),
        (lambda: Inflector.load(tmp_path / "model"), "malformed"),
    ]:
        with pytest.raises(InputError, match=cause):
            action()


def test_an_interrupted_look_up_does_no_harm(inflector, monkeypatch):
    sentence = pairs("przy/prep nowy/adj lampa/subst")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            inflector.paradigms.dictionary, "paradigm", Mock(side_effect=KeyboardInterrupt)
        )
        inflector.predict([sentence])
    assert inflector.predict([sentence]) == [["przy", "nowej", "lampie"]]


def test_real_sentences_beat_the_commonest_form(shared_data):
    model = Inflector(epochs=2).fit(shared_data / "polish/pdb-dev.conllu.gz")
    assert model.paradigms.dictionary.tagset == "morfeusz"
    assert model.evaluate(shared_data / "polish/dev.conllu.gz").accuracy > 72


def test_text_ranges_and_feats_follow_the_new_forms(inflector, tmp_path):
    (tmp_path / "old").write_text(
        "# text =\n\n# text = przy nowy szkoła.\n1\tprzy\tprzy\tADP\tprep:loc\tA=B\t_\t_\t_\t_\n"
        "2-3\tnowyszkoła\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No\n"
        "2\tnowy\tnowy\tADJ\tadj:sg:nom:m1:pos\tCase=Nom\t_\t_\t_\t_\n"
        "3\tszkoła\tszkoła\tNOUN\tsubst:sg:nom:f\tCase=Nom\t_\t_\t_\t_\n"
        "4\t.\t.\tPUNCT\tinterp\t_\t_\t_\t_\t_\n"
    )
    found = inflector.annotate(read_corpus(tmp_path / "old"), given="none")
    assert found.conllu().startswith("# text =\n\n# text = przy nowejszkole.\n1\tprzy\t")
    assert "\n2-3\tnowejszkole\t" in found.conllu()
    assert found["upos"] == ["ADP", "ADJ", "NOUN", "PUNCT"]
    assert found["feats"] == ["A=B", "_", "_", "_"]


def test_a_decomposed_lemma_has_the_same_forms(inflector):
    lemmas = [unicodedata.normalize(form, "żabA") for form in ("NFC", "NFD")]
    first, second = inflector.predict([[("przy", "prep"), (lemma, "subst")] for lemma in lemmas])
    assert first == second


def test_an_interrupted_fit_changes_nothing(toy_corpus):
    def interrupt(message):
        raise KeyboardInterrupt

    inflector = Inflector("ldf", epochs=1).fit(toy_corpus)
    before, inflector.log = inflector.evaluate(toy_corpus), interrupt
    with pytest.raises(KeyboardInterrupt):
        inflector.fit(toy_corpus.replace(form=toy_corpus["lemma"]))
    assert inflector.evaluate(toy_corpus) == before
