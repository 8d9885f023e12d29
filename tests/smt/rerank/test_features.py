"""Each feature set on sentences small enough to work out on paper."""

from collections import Counter

import numpy as np
import pytest

from features.errors import InputError
from learners.structured.ranking import score_candidates
from smt.data.dataset import open_dataset
from smt.rerank.config import FeatureConfig, make_config
from smt.rerank.extraction import Extractor
from smt.rerank.features import NAMES
from smt.rerank.features.parts import VALUE, Dense, distinct_events, template_hashes
from smt.templates import TemplateSet

SKY = "(S (NP (DT The) (NN sky)) (VP (MD will) (VP (VB fall))))"
VERBS = "(S (VP (VBD was) (VBG shouting) (CC and) ({} {})))"


def extractor_for(features, lists, source=None, trees=None, lang=None, parser=None):
    corpus = open_dataset(lists, None, source, trees)
    return Extractor(make_config(features, corpus, lang, None, parser)), next(corpus.pieces())


def rows_by_hypothesis(events, list_offsets):
    """The distinct columns, and the rows of them that each hypothesis has."""
    found = distinct_events(events, list_offsets)
    firsts = np.repeat(found.part_offsets[:-1], np.diff(list_offsets))
    spans = zip(firsts, events.offsets, events.offsets[1:])
    parts = [first + found.members[start:end] for first, start, end in spans]
    bounds = found.row_offsets
    return found.columns, [
        [r for p in own for r in range(bounds[p], bounds[p + 1])] for own in parts
    ]


def named(name, lists, **inputs):
    """For each hypothesis, its features counted by name."""
    extractor, piece = extractor_for(name, lists, **inputs)
    view, counts = extractor.view(piece), [Counter() for _ in lists]
    for _, events in extractor.features(view, [name]):
        if isinstance(events, Dense):
            for own, values in zip(counts, events.values.T):
                own.update(dict(zip(events.names, values.tolist())))
            continue
        spelling = extractor.spellings() | events.spellings()
        columns, rows = rows_by_hypothesis(events, view.lists.offsets)
        for own, row in ((own, row) for own, its in zip(counts, rows) for row in its):
            for template, terms in zip(events.templates, TemplateSet(events.templates).terms_of):
                values = [spelling.get(columns[t][row], columns[t][row]) for t in terms]
                weight = columns[VALUE].view(np.float32)[row] if VALUE in columns else 1
                own[f"{template}: {' '.join(map(str, values))}"] += weight
    return counts


def lines(*texts, links=""):
    return [f"0 ||| {text} ||| w= 1 ||| {-n}{links}" for n, text in enumerate(texts)]


@pytest.fixture
def from_trees(tmp_path):
    def features(name, texts, *trees):
        (tmp_path / "trees").write_text("\n".join(trees) + "\n")
        return named(name, lines(*texts), trees=tmp_path / "trees")

    return features


def conllu(*words):
    rows = (word.split() for word in words)
    return "".join(
        f"{n}\t{form}\t{lemma}\t_\t{tag}\t_\t{head}\tdep\t_\t_\n"
        for n, (form, lemma, tag, head) in enumerate(rows, 1)
    )


def test_ngrams_have_boundaries_and_counts():
    doubled, empty = named("ngram", lines("a a", ""))
    assert doubled["word: a"] == 2
    assert doubled["word[-2] word[-1] word: <s> a a"] == doubled["word[-1] word: a <s>"] == 1
    assert (doubled.total(), empty.total()) == (9, 3)


def test_dense_and_sparse_decoder_scores():
    moses = ["0 ||| a b ||| LM0= -1 -2 wt_a= 3 ||| 0", "0 ||| a ||| LM0= -4 -5 ||| 0"]
    assert named("dense", moses) == [
        {"LM0[0]": -1, "LM0[1]": -2, "length": 2, "score: wt_a": 3},
        {"LM0[0]": -4, "LM0[1]": -5, "length": 1},
    ]
    cdec = [f"0 ||| a ||| {scores} ||| 0" for scores in ("t_0=1 Rare=2", "t_0=3", "")]
    assert [dict(+each) for each in named("dense", cdec)] == [
        {"t_0[0]": 1, "length": 1, "score: Rare": 2},
        {"t_0[0]": 3, "length": 1},
        {"length": 1},
    ]


def test_source_links_order_and_unaligned_words():
    (found,) = named("source", lines("x y z", links=" ||| 2-0 1-1"), source=["a b c"])
    assert {
        "source word: c x",
        "source[-1] source word: a b y",
        "source[+1] word: <s> x",
        "word jump: x first",
        "word jump: y -1",
        "word jump: z unaligned",
        "unaligned unaligned[+1]: a b",
        "any_source word: a z",
    } <= set(found)
    assert "unaligned: b" not in found


def test_morphology_from_the_dictionary_alone():
    pytest.importorskip("morfeusz2")
    right, wrong = named("morph", lines("dla ciekawej książki", "dla ciekawego mapa"), lang="pl")
    pair = "class[-1] class agreement[-1]: adj subst "
    assert right[pair + "+number+case+gender"] == wrong[pair + "+number-case-gender"] == 1
    assert wrong["lemma[governor] class case: dla subst nom"] == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pos", ["tag[-2] tag[-1] tag: DT NN MD", "word tag: sky NN"]),
        ("seq-b", ["word chunk: The NP-b", "chunk[-1] chunk: NP-c VP-b"]),
        ("seq-c", ["word tag chunk: The DT NP-b"]),
        ("cfg", ["rule: S -> NP VP", "rule: NP -> DT NN", "rule: VP -> VB"]),
        ("head", ["parent head child side head_word child_tag: NP NN DT left sky DT"]),
        ("vn", ["length count: 4 2"]),
        ("dn", ["length count: 4 1"]),
        ("allnum", ["length class count: 4 NN 1"]),
        ("noall", ["absent: <UNK>"]),
    ],
)
def test_sets_over_bracketed_trees(from_trees, name, expected):
    parsed, failed = from_trees(name, ["The sky will fall", "sky The"], SKY, "(())")
    assert all(parsed[feature] == 1 and feature not in failed for feature in expected)
    assert failed["parse: none"] == (name in ("seq-b", "seq-c", "cfg", "head"))


def test_rules_and_determiners_from_dependencies(from_trees):
    tree = conllu(
        "mój mój adj:sg:nom:m2:pos 2", "kot kot subst:sg:nom:m2 3", "śpi spać fin:sg:ter 0"
    )
    assert set(from_trees("cfg", ["mój kot śpi"], tree)[0]) == {
        "rule: NP -> adj subst",
        "rule: VP -> NP fin",
    }
    assert from_trees("dn", ["mój kot śpi"], tree) == [{"length count: 3 1": 1}]


def test_verb_agreement_in_both_languages(from_trees):
    pairs = [("VBG", "screaming"), ("VBZ", "screams")]
    texts = [f"was shouting and {verb}" for _, verb in pairs]
    english = from_trees("verbagr", texts, *(VERBS.format(*pair) for pair in pairs))
    trees = [
        conllu("a a praet:sg:f:perf 0", "i i conj 1", f"b b praet:sg:{gender}:imperf 1")
        for gender in ("f", "m1")
    ]
    for agreeing, clashing in (english, from_trees("verbagr", ["a i b"] * 2, *trees)):
        assert agreeing["verbs: agree"] == clashing["verbs: disagree"] == 1


@pytest.mark.parametrize("tags", [("AAFS1----1A----", "NNFS1-----A----"), ("_", "_")])
def test_agreement_from_the_feats_of_trees(from_trees, tags):
    def tree(case):
        return (
            f"1\tmalá\tmalý\tADJ\t{tags[0]}\tCase={case}|Number=Sing\t2\tamod\t_\t_\n"
            f"2\tkočka\tkočka\tNOUN\t{tags[1]}\tCase=Nom|Number=Sing\t0\troot\t_\t_\n"
        )

    inputs = ["malá kočka"] * 3, tree("Nom"), "# failed\n", tree("Ins")
    agreeing, failed, clashing = from_trees("morph", *inputs)
    for template in (
        "class[-1] class agreement[-1]",
        "class class[next_noun] agreement[next_noun]",
    ):
        assert agreeing[f"{template}: ADJ NOUN +number+case"] == 1
        assert clashing[f"{template}: ADJ NOUN +number-case"] == 1
    assert failed["class[-1] class: <UNK> <UNK>"] == 1
    assert from_trees("pos", *inputs)[0][f"tag: {tags[1].replace('_', 'NOUN')}"] == 1


def test_an_older_model_reads_only_the_tags_of_trees(tmp_path):
    (tmp_path / "trees").write_text("1\tkočka\t_\tNOUN\tN\tCase=Nom\t0\troot\t_\t_\n")
    extractor, piece = extractor_for("morph", lines("kočka"), trees=tmp_path / "trees")
    stored = extractor.config.to_stored()
    del stored.settings["reads_tree_feats"]
    views = [
        viewer.view(piece)
        for viewer in (extractor, Extractor(FeatureConfig.from_stored(stored, [])))
    ]
    assert [(view["is_noun"].any(), view["grammar"].any()) for view in views] == [(1, 1), (0, 0)]


def test_trees_must_fit_the_lists(from_trees):
    with pytest.raises(InputError, match="has 1 trees, but <lists> has 2 hypotheses"):
        from_trees("cfg", ["a", "b"], "(S (X a))")
    with pytest.raises(InputError, match="trees:2: the tree has 4 words, and its hypothesis 1"):
        from_trees("cfg", ["a", "b"], "(S (X a))", SKY)


def test_shared_parts_score_as_unshared_features_would(dev, toy_parser):
    lists = [*dev.lists[:60], "6 |||  ||| LM0= 0 WordPenalty0= 0 TranslationModel0= 0 ||| 0 ||| "]
    names = NAMES[: NAMES.index("lexicon")]  # The rest are dense.
    extractor, piece = extractor_for(names, lists, dev.sources, parser=toy_parser)
    candidates, view = extractor.example(piece).candidates, extractor.view(piece)
    weights = np.random.default_rng(0).normal(size=1024 + len(candidates.dense)).astype(np.float32)
    expected = weights[1024:] @ candidates.dense + candidates.priors
    for name, events in extractor.features(view, names):
        if not isinstance(events, Dense):
            columns, rows = rows_by_hypothesis(events, view.lists.offsets)
            sums = weights[template_hashes(name, events.templates, columns) % 1024].sum(axis=1)
            expected += [sums[own].sum() for own in rows]
    np.testing.assert_allclose(score_candidates(weights, candidates), expected, atol=1e-3)
    assert len(candidates.members) > 2 * candidates.parts.row_count


def test_hashes_that_stored_models_depend_on():
    extractor, piece = extractor_for("ngram", lines("a"))
    assert extractor.example(piece).candidates.parts.hashes.tolist()[:3] == [
        3276679543,
        3284940364,
        3443749506,
    ]
