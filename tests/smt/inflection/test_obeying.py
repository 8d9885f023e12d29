"""Given categories are obeyed, the rest agree with them, and impossible ones are reported."""

import itertools
import json
import random

import pytest

from bench.suites.inflection import generated_corpus, inflected
from features.errors import InputError
from smt import Inflector
from smt.corpus import Corpus, read_corpus
from smt.morphology import CATEGORIES, Dictionary


@pytest.fixture(scope="module")
def inflector():
    """Any adjective goes with either number here, so only agreement tells it."""
    corpus, chance = generated_corpus(500, 0), random.Random(0)
    forms, lemmas = list(corpus["form"]), list(corpus["lemma"])
    for at, tag in enumerate(corpus["xpos"]):
        if tag.startswith("adj"):
            forms[at], lemmas[at], *_ = inflected(chance.choice(["mały", "nowy", "stary"]), tag)
    return Inflector(epochs=8).fit(corpus.replace(form=forms, lemma=lemmas))


def words(text):
    return [tuple(token.replace("~", " ").split("/")) for token in text.split()]


def said(inflector, text, **options):
    told = []
    (forms,) = inflector.predict([words(text)], report=told.append, **options)
    return " ".join(forms), " ".join(map(str, told))


@pytest.mark.parametrize("learner", ["ensemble", "crf", "perceptron", "ldf"])
def test_every_learner_gives_each_cell_that_is_asked_for(learner):
    trained = Inflector(learner, epochs=1).fit(generated_corpus(40, 0))
    cells = itertools.product(CATEGORIES["number"], CATEGORIES["case"])
    tags = [f"subst:{number}:{case}:f" for number, case in cells]
    usual = [entry for entry in Dictionary().paradigm("żaba") if not entry.qualifiers]
    found = trained.predict([[("przy", "prep"), ("żaba", tag)] for tag in tags])
    for (_, form), tag in zip(found, tags):
        assert form in [entry.text for entry in usual if tag in entry.tags]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mały/adj żaba/subst:pl znać/fin stary/adj dom/subst", "małe żaby znają stary dom"),
        ("mały/adj żaba/subst znać/fin:pl stary/adj dom/subst", "małe żaby znają stary dom"),
        ("mały/adj:pl żaba/subst znać/fin stary/adj dom/subst", "małe żaby znają stary dom"),
        ("znać/fin:pri:pl stary/adj dom/subst/Number=Plur", "znamy stare domy"),
        ("dobry/adj:sup:f:_:nom:sg", "najlepsza"),
        ("kot/NOUN/case=ins|number=plur", "kotami"),
        ("kot/SUBST:PL:gen.dat/Case=Dat", "kotom"),
        ("znać/VERB/Tense=Past|Gender=Fem|Number=Sing", "znała"),
        ("znać/fin:sg:sec/Tense=Past|Gender=Fem", "znałaś"),
        ("móc/praet:sg:pri/Gender=Masc", "mogłem"),
        ("móc/VERB/Mood=Cnd|Person=2|Number=Plur|Gender=Fem", "mogłybyście"),
        ("znać/praet:sg:f:imperf+aglt:sg:pri:imperf:nwok", "znałam"),
        ("znać/praet:sg:f:pri by/qub być/aglt:sg:nwok", "znała by m"),
        ("być/AUX/Tense=Fut|Person=1|Number=Plur", "będziemy"),
        ("znać/VERB/Mood=Imp|Number=Plur|Person=2", "znajcie"),
        ("nie/qub/Polarity=Neg 12/num:pl:gen:f", "nie 12"),
        ("kot/NOUN/CASE=INS|NUMBER=PLUR", "kotami"),
        ("pilot/NOUN/Animacy=Inan|Case=Acc|Number=Sing", "pilot"),
        ("pilot/NOUN/Animacy=Hum|Case=Acc|Number=Sing", "pilota"),
        ("nowy/adj:pos:pl:nom/Gender=Masc|SubGender=Masc1", "nowi"),
        ("znać/verb:past:sg:pri:f", "znałam"),
        ("znać/VERB/Gender=Fem|Number=Sing być/AUX/Number=Sing|Person=1|Variant=Short", "znała m"),
        ("profesor/NOUN/Abbr=Yes biały/ADJ/Hyph=Yes polski/ADJ/PrepCase=Pre", "prof biało polsku"),
        ("znać/fin:imp:pl:sec", "znajcie"),
        ("znać/VERB/Gender=Fem|Number=Sing", "znała"),
        ("znać/VERB/VerbForm=Part|Case=Gen|Gender=Fem|Number=Sing|Polarity=Pos", "znanej"),
        ("znać/VERB/Voice=Pass|Case=Nom|Gender=Fem|Number=Sing|Polarity=Pos", "znana"),
        ("znać/praet:sg:f/Mood=Cnd|Tense=Pres", "znałaby"),
        ("znać/praet:sg:f:cnd by/qub", "znała by"),
        ("znać/praet:sg:f:cnd:pri być/aglt:sg:nwok", "znałaby m"),
        ("ja/ppron12:nom:f nie/qub znać/praet", "ja nie znałam"),
        ("wy/ppron12:nom znać/praet:f:cnd", "wy znałybyście"),
        ("ty/ppron12:sg:nom:sec znać/fin", "ty znasz"),
        ("ja/ppron12:sg:nom:f znać/praet być/aglt:sg:pri:nwok", "ja znała m"),
        ("on/ppron3:pl:nom:f być/praet stary/adj:pos", "one były stare"),
        ("on/ppron3:pl:nom:m1 być/fin stary/adj:pos", "oni są starzy"),
    ],
)
def test_what_is_given_is_obeyed_and_the_rest_agrees(inflector, text, expected):
    assert said(inflector, text) == (expected, "")


@pytest.mark.parametrize(
    ("text", "form", "cause"),
    [
        ("nożyczki/subst:sg:inst", "nożyczkami", "'nożyczki': it cannot have number sg"),
        ("żaba/subst:pl:dat:n", "żabom", "it cannot have gender n"),
        ("znać/fin:sg:pri/Tense=Fut", "znam", "it cannot have tense fut"),
        ("znać/fin:sg:pri:gen", "znam", "it cannot have case gen"),
        ("znać/praet:sg:n:pri", "znało", "it cannot have person pri"),
        ("żaba/subst:sg:nom/Number=Plur", "żaba", "both as sg and as pl"),
        ("żaba/subst:sg:nom:plural", "żaba", "'plural' is no category"),
        ("żaba/subst:sg:nom/Case=Ine", "żaba", "'ine' is no case"),
        ("żaba/subst:sg:nom/Plur", "żaba", "lacks a value"),
        ("Xyzq/subst:gen", "Xyzq", "does not inflect it"),
        ("żaba/subst:sg/Case=Ins,Number=Plur", "żabą", "'number=plur' is no case"),
        ("żaba/subst:sg/Case=Ins|Case=Gen", "żabą", "both as Ins and as Gen"),
        ("wczoraj/ADV/Degree=Cmp", "wczoraj", "does not inflect it"),
        ("znać/praet:sg:f:pri być/aglt:sg:sec:nwok", "znała ś", "another person"),
        ("xqa~szkoła/subst:sg:gen", "xqa szkoły", "only its last word"),
    ],
)
def test_what_cannot_be_had_is_reported_and_the_rest_is_obeyed(inflector, text, form, cause):
    found, told = said(inflector, text)
    assert found == form and cause in told


def test_python_warns_by_default_and_takes_feats_by_name(inflector):
    with pytest.warns(UserWarning, match="sentence 2: 'drzwi': it cannot have number sg"):
        found = inflector.predict(
            [[("kot", "subst:nom", {"Number": "Plur"})], [("drzwi", "subst:sg:dat")]]
        )
    assert found == [["koty"], ["drzwiom"]]


def test_only_the_named_categories_are_read(inflector):
    text = "mały/adj:sup żaba/subst:pl:dat znać/fin:sg:pri/Tense=Past"
    assert said(inflector, text, given="none") == said(inflector, "mały/adj żaba/subst znać/fin")
    assert said(inflector, text, given="noun:number") == ("małe żaby znają", "")
    assert said(inflector, text, given="degree, subst:case+number")[0].split()[1] == "żabom"
    assert said(inflector, "znać/fin:pl:sec/Mood=Imp", given="mood,number,person")[0] == "znajcie"
    for given in ("numbre", "nuon:number", ""):
        with pytest.raises(InputError, match="one of"):
            said(inflector, text, given=given)


def test_evaluation_hides_the_gold_categories_unless_told(inflector):
    gold = generated_corpus(100, 7)
    bare = gold.replace(xpos=[tag.partition(":")[0] for tag in gold["xpos"]])
    assert inflector.evaluate(gold).correct == inflector.evaluate(bare, "all").correct
    assert (
        inflector.evaluate(gold).accuracy < inflector.evaluate(gold, "verb:number+person").accuracy
    )
    assert inflector.evaluate(gold, "all").accuracy == 100


def test_a_lemma_that_the_dictionary_lacks_inflects_as_a_like_one(inflector):
    assert said(inflector, "przy/prep nowy/adj megaszkoła/subst:sg") == (
        "przy nowej megaszkole",
        "",
    )


def test_a_verb_that_the_dictionary_lacks_gets_gerunds_and_participles(toy_corpus):
    tags = ["ger:sg:gen:n:imperf:aff", "ppas:sg:nom:f:imperf:aff"]
    verbs = Corpus.of([["czytania", "czytana"]], lemma=[["czytać", "czytać"]], xpos=[tags])
    trained = Inflector("ldf", epochs=1).fit(Corpus.joined([verbs, toy_corpus]))
    asked = "blorpytać/ger:sg:inst:aff blorpytać/ppas:sg:acc:f:aff"
    assert said(trained, asked) == ("blorpytaniem blorpytaną", "")


def test_a_guessed_verb_takes_endings_and_a_known_one_is_not_guessed_in_silence(toy_corpus):
    verbs = Corpus.of(
        [["czytała", "czytam"]],
        lemma=[["czytać", "czytać"]],
        xpos=[["praet:sg:f:imperf", "fin:sg:pri:imperf"]],
    )
    trained = Inflector("ldf", epochs=1).fit(Corpus.joined([verbs, toy_corpus]))
    assert said(trained, "blorpytać/praet:sg:f:pri") == ("blorpytałam", "")
    models = sorted([*trained.paradigms.precedents.lemmas, "pcon 0 " + "czytać"[::-1]])
    trained.paradigms.follow(trained.paradigms.precedents._replace(lemmas=models))
    assert "the dictionary has no pcon of this verb" in said(trained, "przeczytać/pcon")[1]


def test_an_abbreviation_is_spelled_as_in_the_corpus(toy_corpus):
    short = Corpus.of([["xq"]], lemma=[["xyzq"]], xpos=[["brev:pun"]])
    trained = Inflector("ldf", epochs=1).fit(Corpus.joined([short, toy_corpus]))
    assert Inflector.from_stored(trained.to_stored()).predict([[("xyzq", "brev")]]) == [["xq"]]


def test_the_command_names_the_line_and_keeps_the_feats_that_hold(inflector, leveret_smt, tmp_path):
    inflector.save(model := tmp_path / "model")
    rows = [("kot", "NOUN", "Case=Gen|Number=Plur"), ("drzwi", "NOUN", "Case=Dat|Number=Sing")]
    lemmas, upos, feats = ([list(column)] for column in zip(*rows))
    text = Corpus.of([["_"] * 2], lemma=lemmas, upos=upos, feats=feats).conllu()
    result = leveret_smt("inflect", "apply", model, "-", stdin=text)
    assert "warning: <stdin>:2: 'drzwi': it cannot have number sg" in result.stderr
    (tmp_path / "out").write_text(result.stdout)
    found = read_corpus(tmp_path / "out")
    assert (found["form"], found["feats"]) == (["kotów", "drzwiom"], [rows[0][2], "_"])
    assert not leveret_smt("inflect", "apply", model, "-", "--strict", stdin=text, status=1).stdout
    scores = leveret_smt("inflect", "eval", model, tmp_path / "out", "--given", "all", "--json")
    assert json.loads(scores.stdout)["accuracy"] == 100
