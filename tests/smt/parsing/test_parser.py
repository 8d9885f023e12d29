import json
import pickle
import random

import conllu
import numpy as np
import pytest

from features.errors import InputError
from smt import Parser, Tagger
from smt.corpus import Corpus, read_corpus
from smt.parsing import read_trees
from smt.trees import parse_trees, read_heads
from tests.smt.grammar import STEMS, treebank

SKY = "( (S (NP-SBJ (DT The) (NN sky)) (VP (MD will) (NP (-NONE- *)) (VP (VB fall)))) )"


@pytest.fixture(scope="module")
def parser():
    return Parser(epochs=4).fit(treebank(200))


def projective_heads(rng, start, end, head=0):
    if start == end:
        return []
    top = rng.randrange(start, end)
    left = projective_heads(rng, start, top, top + 1)
    return [*left, head, *projective_heads(rng, top + 1, end, top + 1)]


def is_projective_tree(heads):
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    read_heads(Corpus.of([heads], head=[heads]))  # Raises on a cycle.
    return heads.count(0) == 1 and not any(a < c < b < d for a, b in arcs for c, d in arcs)


def test_it_learns_a_grammar_and_survives_a_file(parser, tmp_path):
    parser.save(tmp_path / "model")
    scores = Parser.load(tmp_path / "model").evaluate(treebank(50, seed=1))
    assert scores["uas"] == scores["las"] == 100


def test_the_oracle_reaches_any_projective_tree():
    rng = random.Random(0)
    heads = [projective_heads(rng, 0, rng.randrange(1, 9)) for _ in range(30)]
    forms = [[f"w{n}x{at}" for at in range(len(each))] for n, each in enumerate(heads)]
    corpus = Corpus.of(forms, head=heads, xpos=[["X"] * len(each) for each in heads])
    assert Parser(epochs=40).fit(corpus).evaluate(corpus)["uas"] == 100


def test_any_words_get_one_projective_tree_whatever_their_batch(parser):
    rng = random.Random(0)
    sentences = [rng.choices([*STEMS, "the", ".", "zz"], k=rng.randrange(25)) for _ in range(60)]
    for sentence, arcs in zip(sentences, parser.predict(sentences)):
        assert not sentence or is_projective_tree([head for head, _ in arcs])
        assert parser.predict([sentence]) == [arcs]


def test_a_very_long_line_is_one_tree(parser):
    corpus = parser.annotate(["the books walk the plants . " * 2000])
    assert np.count_nonzero(read_heads(corpus)[0] == 0) == 1


def test_the_view_as_phrases_and_chunks(parser):
    words = ["the", "books", "walk", "the", "plants", "."]
    trees = parser.trees([words, []])
    assert trees.bracketed(words, np.array([0, 6, 6])) == [
        "(VP (NP (DT the) (NNS books)) (VBP walk) (NP (DT the) (NNS plants)) (. .))",
        "",
    ]
    names, chunks = trees.chunks(6)
    assert [names[at] for at in chunks] == ["NP-b", "NP-c", "VP-b", "NP-b", "NP-c", "VP-b"]


def test_our_trees_read_back_the_same_from_both_formats(parser, tmp_path):
    corpus = treebank(20, seed=2)
    lines = parser.trees(corpus).bracketed(corpus["form"], corpus.offsets)
    for text in (parser.annotate(corpus).conllu(), "\n".join(lines), "\n\n".join(lines)):
        (tmp_path / "trees").write_text(text)
        found = read_trees(tmp_path / "trees")
        assert found.trees.bracketed(found.forms, found.offsets) == lines


@pytest.mark.parametrize("text", [SKY, SKY.replace(" (", "\r\n  (") + "\n\n"])
def test_treebank_trees_lose_traces_and_gain_heads(tmp_path, text):
    (tmp_path / "trees").write_text(text)
    tags, _, trees, forms, _ = read_trees(tmp_path / "trees")
    assert tags == ["DT", "NN", "MD", "VB"]
    heads = [(trees.names[a], forms[b]) for a, b in zip(trees.labels[4:], trees.anchors[4:])]
    assert heads == [("NP", "sky"), ("VP", "fall"), ("VP", "will"), ("S", "will"), ("ROOT", "will")]


def test_a_failed_parse_keeps_its_place():
    found = parse_trees(["(())", SKY, "null", ""], [1, 2, 3, 4], "f", False, np.array([2, 4, 1, 0]))
    assert found.trees.is_parsed.tolist() == [False, True, False, False]
    assert found.tags == ["<UNK>", "<UNK>", "DT", "NN", "MD", "VB", "<UNK>"]
    assert found.trees.bracketed(found.forms, found.offsets)[1].startswith("(ROOT (S (NP (DT The)")


@pytest.mark.parametrize(
    ("record", "is_conllu", "message"),
    [
        (SKY[:-1], False, "f:7: this is not one whole bracketed tree"),
        (SKY + ")", False, "f:7: this is not one whole"),
        ("The sky", False, "f:7: this is not one whole"),
        ("(NP (NN sky))", False, "f:7: the tree has 1 words, and its hypothesis 4"),
        (Corpus.of([["a", "b"]], head=[[2, 1]]).conllu(), True, "f:7: .* form a cycle"),
        (Corpus.of([["a", "b"]], head=[[0, 3]]).conllu(), True, "f:8: the head is '3'"),
    ],
)
def test_a_malformed_tree_is_refused_by_line(record, is_conllu, message):
    with pytest.raises(InputError, match=message):
        parse_trees([record], [7], "f", is_conllu, np.array([4]))


def test_training_needs_trees_and_a_tagger_of_the_language():
    with pytest.raises(InputError, match="no trees"):
        Parser().fit(Corpus.of([["a"]], xpos=[["X"]]))
    with pytest.raises(InputError, match="the tagger is for 'en'"):
        Parser("pl", Tagger("en"))


def test_commands_train_apply_and_evaluate(leveret_smt, parser, tmp_path):
    corpus, tagger, model = (tmp_path / name for name in ("corpus", "tagger", "model"))
    corpus.write_text(treebank(100).conllu())
    parser.tagger.save(tagger)
    training = leveret_smt("parser", "train", corpus, "--tagger", tagger, "-o", model)
    assert "tagging part 1" in training.stderr  # The tagger knows these words too well.
    assert json.loads(leveret_smt("parser", "eval", model, corpus, "--json").stdout)["las"] == 100
    printed = leveret_smt("parser", "apply", model, "-", stdin="The books walk the plants.").stdout
    assert "2\tbooks\tbook\t_\tNNS\t_\t3\tnsubj\t_\t_\n" in printed
    own, carried = (leveret_smt("tagger", "eval", path, corpus).stdout for path in (tagger, model))
    assert own == carried
    wrong = leveret_smt("parser", "apply", tagger, corpus, status=1)
    assert "kind 'tagger', where 'parser' is needed" in wrong.stderr


@pytest.mark.parametrize("root", ["root", "ROOT", "Pred"])
def test_exactly_the_words_without_a_head_are_roots(root):
    rng, corpus = random.Random(0), treebank(60)
    # Misplaced labels teach the model to give the root's to other words too.
    names = [rng.choice([name, root]).replace("root", root) for name in corpus["deprel"]]
    parser = Parser(epochs=1).fit(corpus.replace(deprel=names))
    sentences = [rng.choices([*STEMS, "the", "."], k=rng.randrange(1, 9)) for _ in range(100)]
    for head, name in (arc for arcs in parser.predict(sentences) for arc in arcs):
        assert name == "root" if head == 0 else name.lower() != "root"


def test_a_treebank_of_single_words_still_names_arcs():
    corpus = Corpus.of([["go"]], xpos=[["VB"]], head=[[0]], deprel=[["root"]])
    assert sorted(name for _, name in Parser().fit(corpus).predict(["go go"])[0]) == ["dep", "root"]


def test_the_old_enhanced_graph_goes(parser, tmp_path):
    (tmp_path / "old").write_text(
        "# text = thebooks\n1-2\tthebooks\t_\t_\t_\t_\t_\t_\t_\t_\n"
        "1\tthe\tthe\tDET\tDT\tA=B\t0\troot\t0:root\t_\n1.1\tgo\t_\t_\t_\t_\t_\t_\t1:conj\t_\n"
        "2\tbooks\tbook\tNOUN\tVBZ\tC=D\t1\tobj\t1.1:obj\t_\n"
    )
    (sentence,) = conllu.parse(parser.annotate(read_corpus(tmp_path / "old")).conllu())
    assert [word["id"] for word in sentence] == [(1, "-", 2), 1, 2]
    assert not any(word["deps"] for word in sentence) and sentence[2]["feats"] == {"C": "D"}


def test_a_failed_fit_changes_nothing():
    parser, corpus = Parser(epochs=1).fit(treebank(30)), treebank(40)
    before = parser.annotate(["the books walk"]).conllu()
    names = list(map(str, range(corpus.token_count)))
    with pytest.raises(InputError, match="relations"):
        parser.fit(corpus.replace(deprel=names, xpos=["X"] * len(names)))
    assert parser.annotate(["the books walk"]).conllu() == before


def test_a_copy_remembers_whether_the_tagger_was_given(parser):
    copy = pickle.loads(pickle.dumps(Parser(epochs=1))).fit(treebank(30))
    assert Parser.from_stored(copy.to_stored()).get_params()["tagger"] is None
    given = pickle.loads(pickle.dumps(Parser(tagger=parser.tagger, epochs=1).fit(treebank(30))))
    tagger = given.tagger
    assert given.fit(treebank(20)).tagger is tagger
