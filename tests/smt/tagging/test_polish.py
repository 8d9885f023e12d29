import itertools
import unicodedata

import pytest

from smt import Tagger
from smt.corpus import Corpus, read_corpus
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

pytest.importorskip("morfeusz2")

NOUNS = ["dom", "stół", "las", "sklep", "ogród", "most", "zegar", "obraz"]


def corpus(particle="qub"):
    """The nouns look the same as subject and as object."""
    sentences = []
    for first, second in itertools.permutations(NOUNS, 2):
        subject = [("Nowy", "nowy", "adj:sg:nom:m3:pos"), (first, first, "subst:sg:nom:m3")]
        thing = [("stary", "stary", "adj:sg:acc:m3:pos"), (second, second, "subst:sg:acc:m3")]
        sentences.append([*subject, ("zasłania", "zasłaniać", "fin:sg:ter:imperf"), *thing])
        stem, mood = ("Miał", "mieć", "praet:sg:m1:imperf"), ("by", "by", particle)
        sentences.append([stem, ("em", "być", "aglt:sg:pri:imperf:wok"), *thing])
        sentences.append([stem, mood, ("m", "być", "aglt:sg:pri:imperf:nwok"), *thing])
    forms, lemmas, tags = ([[row[at] for row in each] for each in sentences] for at in range(3))
    return Corpus.of(forms, lemma=lemmas, xpos=tags)


@pytest.fixture(scope="module", params=["crf", "perceptron"])
def tagger(request):
    return Tagger.from_stored(Tagger("pl", request.param).fit(corpus()).to_stored())


def test_context_chooses_among_the_analyses_of_unseen_words(tagger):
    assert tagger.predict(["mały młyn zasłania duży samochód"])[0] == [
        ("mały", "adj:sg:nom:m3:pos"),
        ("młyn", "subst:sg:nom:m3"),
        ("zasłaniać", "fin:sg:ter:imperf"),
        ("duży", "adj:sg:acc:m3:pos"),
        ("samochód", "subst:sg:acc:m3"),
    ]


def test_words_that_the_corpus_splits_are_tagged_whole_or_in_pieces(tagger):
    whole, unseen, split = tagger.predict(
        ["miałem stary dom", "chciałybyście", "miał em stary dom"]
    )
    assert whole[0] == ("mieć", "praet:sg:m1:imperf+aglt:sg:pri:imperf:wok")
    assert unseen[0][0] == "chcieć" and unseen[0][1].endswith("+qub+aglt:pl:sec:imperf:nwok")
    assert split[1] == ("być", "aglt:sg:pri:imperf:wok")


def test_words_outside_the_dictionary_are_guessed(tagger):
    assert tagger.predict(["nowy dom zasłania stary grzmotolot"])[0][-1][1] == "subst:sg:acc:m3"


def test_decomposed_letters_change_nothing(tagger):
    line = "nowy stół zasłania stary ogród"
    assert tagger.predict([unicodedata.normalize("NFD", line)]) == tagger.predict([line])


def test_odd_tokens_are_tagged_like_any_other(tagger):
    tokens = ["", " ", "\0", "a b", "x" * 5000, "\ufffd", "İ", ":", "_", "🐇"]
    assert len(tagger.predict([tokens, []])[0]) == len(tokens)


def test_the_tagset_comes_from_the_corpus():
    (found,) = Tagger("pl").fit(corpus("part")).predict(["miałbym stary dom"])
    assert found[0][1] == "praet:sg:m1:imperf+part+aglt:sg:pri:imperf:nwok"


def test_accuracy_from_a_small_corpus(shared_data):
    trained = Tagger("pl", epochs=3).fit(
        *read_corpus(shared_data / "polish/pdb-dev.conllu.gz").set_aside()
    )
    scores = trained.evaluate(shared_data / "polish" / "pdb-test.conllu.gz")
    assert scores["tag"] > 88 and scores["lemma_ignoring_case"] > 97
    assert scores["upos"] > 96 and scores["feats"] > 87


@pytest.fixture(scope="module")
def with_network():
    """Its corpus is just large enough to get one."""
    trained = Tagger("pl", epochs=2).fit(Corpus.joined([corpus()] * 10), corpus())
    return Tagger.from_stored(trained.to_stored())


def test_the_network_can_be_left_out(with_network):
    trained, vocabulary = with_network, Vocabulary()
    sentences = Sentences.of(["mały młyn zasłania duży samochód"], vocabulary)
    both, alone = (
        trained.bind(vocabulary, use_network).tag(sentences) for use_network in (True, False)
    )
    assert both.tags.tolist() == alone.tags.tolist() and both.scores != alone.scores


def test_a_sentence_gets_the_same_tags_beside_others_that_start_or_end_like_it(with_network):
    lines = [
        f"nowy {a} zasłania {b}" for a, b in itertools.product(NOUNS[:3], ["las", "koty", "to"])
    ]
    bound = with_network.bind(Vocabulary())
    each = [bound.tag(Sentences.of([line], bound.vocabulary)) for line in lines]
    together = bound.tag(Sentences.of(lines, bound.vocabulary))
    assert together.tags.tolist() == [tag for tagged in each for tag in tagged.tags]
    assert together.scores == pytest.approx([tagged.scores[0] for tagged in each], abs=1e-4)


def test_the_dictionary_keeps_its_abbreviations_whole(leveret_smt, tmp_path):
    known = Corpus.of([["np", "."]], lemma=[["na przykład", "."]], xpos=[["brev:pun", "interp"]])
    Tagger("pl", epochs=1).fit(Corpus.joined([corpus(), known])).save(tmp_path / "model")
    command = "tagger", "apply", tmp_path / "model", "-", "--format", "factors"
    printed = leveret_smt(*command, stdin="Kupił m.in. chleb.").stdout.split()
    assert printed[1:3] == ["m.in|między_innymi|brev:pun", ".|.|interp"]
    assert [token.partition("|")[0] for token in printed[3:5]] == ["chleb", "."]
