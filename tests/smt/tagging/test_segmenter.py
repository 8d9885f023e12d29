"""The learned tokenizer splits text as its treebank does, and the text can be rebuilt."""

import json
import re
from pathlib import Path

import conllu
import numpy as np
import pytest

from features.errors import InputError
from smt import Parser, Tagger
from smt.corpus import Corpus, read_corpus
from smt.corpus.surface import Split, Surface
from smt.segmentation import inputs
from smt.segmentation.scores import conll_scores
from smt.text.vocabulary import Vocabulary

pytestmark = pytest.mark.usefixtures("here")

NOUNS = ["pain", "vin", "chat", "livre", "jardin", "lait", "café", "train"]
SPLITS = {"du": Split(("de", "le"), True), "au": Split(("à", "le"), True)}


def treebank(count, seed):
    """Return toy French, with multiword tokens, an abbreviation, elision and a spaced number."""
    rng, pairs, offsets = np.random.default_rng(seed), [], [0]
    for _ in range(count):
        name = [("Marie", " "), ("M.", " ")][: rng.integers(1, 3)][::-1]
        verb = [(str(rng.choice(["parle", "rêve", "revient"])), " ")]
        noun = str(rng.choice(NOUNS))
        middle = [("du", " ")], [("au", " ")], [("d'", ""), ("un", " ")], [("10 000", " ")]
        pairs += [
            *name,
            *verb,
            *middle[rng.integers(4)],
            (noun, ""),
            (str(rng.choice([*".!"])), " "),
        ]
        offsets.append(len(pairs))
    tokens, gaps = map(list, zip(*pairs))
    splits = {at: SPLITS[token] for at, token in enumerate(tokens) if token in SPLITS}
    corpus = Surface(tokens, gaps, np.array(offsets), splits).corpus(["#"] * count, "toy")
    heads = [str(int(at > 0)) for words in corpus.sentences() for at in range(len(words))]
    relations = ["root" if head == "0" else "dep" for head in heads]
    upos = ["NOUN" if form in NOUNS else "X" for form in corpus["form"]]
    return corpus.replace(upos=upos, head=heads, deprel=relations)


@pytest.fixture(scope="module")
def parser():
    return Parser(epochs=2).fit(treebank(150, 0))


def rebuilt(text):
    pieces = []
    for sentence in conllu.parse(text):
        covered = 0
        for token in sentence:
            if isinstance(token["id"], tuple) or token["id"] > covered:
                covered = token["id"][2] if isinstance(token["id"], tuple) else covered
                misc = token["misc"] or {}
                gap = misc.get("SpacesAfter", "" if "SpaceAfter" in misc else " ")
                pieces += token["form"], json.loads(f'"{gap}"'.replace("\\s", " "))
    return "".join(pieces)


def test_text_is_split_as_the_treebank_does(parser):
    assert parser.segment("M. Paul parle du thé. Anne rêve d'un\nvélo!\n\nAu lit").sentences() == [
        ["M.", "Paul", "parle", "de", "le", "thé", "."],
        ["Anne", "rêve", "d'", "un", "vélo", "!"],
        ["À", "le", "lit"],
    ]
    scores = parser.evaluate(treebank(50, 1), "paragraphs")
    assert [scores[name] for name in ("words", "sentences", "las")] == [100] * 3


def test_sentences_without_trees_do_not_change_the_scores_of_the_others(parser):
    gold = treebank(20, 1)
    first = gold.offsets[1]
    partial = gold.replace(head=["_"] * first + gold["head"][first:])
    for kind in "corpus", "raw", "paragraphs":
        assert parser.evaluate(partial, kind) == parser.evaluate(gold, kind)


def test_any_text_can_be_rebuilt(parser):
    rng = np.random.default_rng(0)
    pieces = [
        *"ab.'%d<#_|😀漢e\u0301",
        "du",
        "Au",
        "10",
        "000",
        " ",
        " ",
        "\n",
        "\n\n",
        "\t",
        "\xa0",
    ]
    for _ in range(100):
        text = "".join(["a", *rng.choice(pieces, rng.integers(40)), "\n"])
        assert rebuilt(parser.annotate(parser.segment(text)).conllu()) == text
    assert len(parser.segment(" \n")) == 0


def test_the_command_streams_paragraphs_and_splits_raw_lines(parser, leveret_smt, monkeypatch):
    parser.save("model")
    text = "Marie parle du vin.  Marie rêve\nau chat!\n\n  " * 3 + "Fin.\n"
    Path("text").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    printed = leveret_smt("parser", "apply", "model", "text", "--input", "paragraphs").stdout
    assert rebuilt(printed) == text and printed.count("# newpar") == 4
    monkeypatch.setattr("smt.text.lines.BLOCK_BYTES", 10)
    chunks = inputs.token_chunks("text", Vocabulary(), "paragraphs", segmenter=parser.segmenter_)
    assert rebuilt("".join(corpus.conllu() for corpus, _ in chunks)) == text
    Path("lines").write_text("Marie parle du vin. Voilà, %d.\n\nMarie parle du vin .\n", "utf-8")
    factors = leveret_smt("tagger", "apply", "model", "lines", "--format", "factors").stdout
    assert re.sub(r"\|\S+", "", factors).splitlines() == [
        "Marie parle de le vin . Voilà , %d .",
        "",
        "Marie parle du vin .",
    ]


def test_spacing_is_learned_from_text_comments_and_words_need_no_ranges():
    rows = "1\t{0}\t_\tV\n2\tem\t_\tA\n3\t.\t_\tP\n".replace("\n", "\t_" * 6 + "\n")
    verbs = ["był", "miał", "dał", "spał"] * 5
    Path("train").write_text(
        "".join(f"# text = {verb}em.\n{rows.format(verb)}\n" for verb in verbs), "utf-8"
    )
    found = Tagger().fit("train").segment("Czytałem.")
    assert (found["form"], found["misc"][0]) == (["Czytał", "em", "."], "SpaceAfter=No")


def test_a_corpus_without_spacing_teaches_no_sentences():
    tagger = Tagger().fit(Corpus.of([["a", "b"]], xpos=[["X", "Y"]]))
    with pytest.raises(InputError, match="has not learned where"):
        tagger.segment("a b")
    assert tagger.spans(tagger.bind(Vocabulary()))("%d.") == [(0, 2), (2, 3)]


def test_a_supplied_tagger_keeps_its_own_tokenizer(parser):
    tagger = Tagger().fit(Corpus.of([["a", "b"]], upos=[["X", "NOUN"]]))
    Parser(tagger=tagger, epochs=1).fit(treebank(30, 2)).save("model")
    assert Parser.load("model").segment("du pain")["form"] == ["de", "le", "pain"]
    assert tagger.segmenter_ is None


def test_the_measures_of_a_worked_example():
    def corpus(name, text):
        def row(line):
            number, form, head, relation = line.split()
            return f"{number}\t{form}\t_\tX\t_\t_\t{head}\t{relation}\t_\t_"

        lines = [row(line) if line.strip() else "" for line in text.split(",")]
        Path(name).write_text("\n".join([*lines, ""]))
        return read_corpus(name)

    gold = corpus(
        "gold", "1 va 0 root, 2-3 du _ _, 2 de 4 case, 3 le 4 det, 4 vin 1 obl:arg, 5 ab 1 obj"
    )
    found = corpus(
        "found", "1 va 0 root, 2-3 du _ _, 2 de 4 case, 3 la 4 det, 4 vin 1 obl, , 1 ab 0 root"
    )
    # Four of five words align, three are attached, and vin has lost one of its function words.
    expected = {"tokens": 100, "sentences": 0, "words": 80, "upos": 80, "uas": 60, "las": 60}
    expected |= {"clas": 200 / 3, "mlas": 100 / 3, "blex": 200 / 3}
    assert conll_scores(gold, found, ["upos", "head"]) == pytest.approx(expected)


def test_the_lines_of_nkjp1m_are_a_corpus():
    line = {
        "tokens": ["Mam", "kota", "."],
        "lemmas": ["mieć", "kot", "."],
        "nps": [False, False, True],
    }
    good = json.dumps(line | {"tags": ["fin:sg:pri:imperf", "subst:sg:acc:m2", "interp"]})
    Path("train").write_text(f"\ufeff{good}\r\n\r\n{good}", "utf-8")
    corpus = read_corpus("train")
    assert corpus.sentences("misc") == [["_", "SpaceAfter=No", "_"]] * 2
    assert (corpus["lemma"][1], corpus["xpos"][2]) == ("kot", "interp")
    for tags, cause in ([1, 2, 3], "tags are numbers"), (["a"], "not equally long"):
        Path("train").write_text(f"{good}\n{json.dumps(line | {'tags': tags})}\n")
        with pytest.raises(InputError, match=f"^train:2: .*{cause}"):
            read_corpus("train")
