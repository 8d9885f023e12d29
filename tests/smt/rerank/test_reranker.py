import itertools
import re
import unicodedata

import numpy as np
import pytest

from features.errors import InputError
from learners.structured.ranking import Mira
from smt import Reranker, Tagger, read_nbest
from smt.corpus import Corpus
from smt.data.dataset import open_dataset
from smt.metrics.background import BACKGROUND_BLEU, background_states
from smt.metrics.bleu import bleu, line_statistics
from smt.nbest import reader
from smt.rerank.config import make_config
from smt.rerank.extraction import Extractor
from smt.rerank.features import NAMES
from smt.rerank.moses import export_weights
from smt.rerank.synthetic import sample
from smt.text.sentences import Text


def first_choices(lists):
    return [hypotheses[0].text for hypotheses in read_nbest(lists)]


def gain(lines, data):
    before, after = (
        bleu(line_statistics(each, [data.references]).sum(axis=0))
        for each in (first_choices(data.lists), lines)
    )
    return after - before


def reloaded(reranker, tmp_path, **options):
    reranker.save(tmp_path / "model")
    return Reranker.load(tmp_path / "model", **options)


@pytest.mark.parametrize("learner", ["perceptron", "mira", "listwise", "pro"])
def test_each_learner_gains_and_survives_saving(learner, train, dev, tmp_path):
    reranker = Reranker(learner=learner).fit(*train)
    lines = reranker.predict(dev.lists, dev.sources)
    assert reranker.config_.features == [
        "dense",
        "ngram",
        "consensus",
        "source",
        "context",
        "lexicon",
        "references",
    ]
    assert gain(lines, dev) > 8
    assert reloaded(reranker, tmp_path).predict(dev.lists, dev.sources) == lines


def test_a_model_carries_its_parser(train, dev, toy_parser, tmp_path):
    reranker = Reranker(NAMES[:-2], parser=toy_parser).fit(*train, mono=sample(300, 3).references)
    lines = reranker.predict(dev.lists, dev.sources)
    assert gain(lines, dev) > 15
    assert reloaded(reranker, tmp_path).predict(dev.lists, dev.sources) == lines


@pytest.mark.parametrize("learner", ["crf", "perceptron", "unigram"])
def test_tags_from_any_tagger(learner, train, dev, tmp_path):
    forms = [line.split() for line in train.references]
    corpus = Corpus.of(forms, xpos=[[word[-2:] for word in words] for words in forms])
    reranker = Reranker("pos", tagger=Tagger(learner=learner, epochs=2).fit(corpus)).fit(*train)
    assert gain(reloaded(reranker, tmp_path).predict(dev.lists), dev) > 8


def test_epochs_are_judged_with_the_sentences_that_have_no_list(train, dev):
    lists, said = [line for line in dev.lists if int(line.split()[0]) % 3], []
    reranker = Reranker("ngram", "mira", epochs=3, log=said.append)
    reranker.fit(*train, dev=lists, dev_references=dev.references, dev_source=dev.sources)
    logged = re.findall(r"BLEU (\S+) on held-out", "\n".join(said))
    assert logged == [f"{score:.2f}" for score in reranker.result_.curve]


def test_mira_equals_a_naive_kbmira(train):
    corpus = open_dataset(train.lists, train.references)
    example = Extractor(make_config("dense", corpus, None, None, None)).example(
        next(corpus.pieces())
    )
    candidates, statistics = example.candidates, example.statistics
    order = np.random.default_rng(0).integers(300, size=1500)
    ranker = Mira(1 + len(candidates.dense), 0.01, BACKGROUND_BLEU)
    ranker.learn(candidates, order, *background_states([statistics]))

    weights, background, history = np.zeros(len(candidates.dense)), np.ones(10), []
    for group in order:
        rows = slice(*candidates.group_offsets[group : group + 2])
        features, sums = candidates.dense[:, rows].T, statistics[rows] + background
        scores = features @ weights + candidates.priors[rows]
        log_bleu = np.log(sums[:, 2:6] / sums[:, 6:]).mean(axis=1)
        gains = np.exp(log_bleu + np.minimum(0, 1 - sums[:, 1] / sums[:, 0])) * sums[:, 1]
        hope, fear = (scores + gains).argmax(), (scores - gains).argmax()
        if gains[hope] > gains[fear]:
            difference = features[hope] - features[fear]
            loss = gains[hope] - gains[fear] - (scores[hope] - scores[fear])
            if loss > 0:
                weights = weights + min(0.01, loss / (difference @ difference)) * difference
            background = 0.999 * background + statistics[rows][hope]
        history.append(weights)
    assert np.abs(weights).max() > 0.1
    np.testing.assert_allclose(ranker.weights.averaged()[1:], np.mean(history, axis=0), atol=1e-4)


def test_the_units_of_scores_do_not_matter(train, dev):
    def rescaled(lists):
        lists = [re.sub(r"LM0= (\S+)", r"LM0= \1e3", line) for line in lists]
        return [re.sub(r"(\.\d{5}) \|", r"\1e-2 |", line) for line in lists]

    plain = Reranker("dense,ngram").fit(*train).predict(dev.lists)
    scaled = Reranker("dense,ngram").fit(rescaled(train.lists), train.references)
    assert sum(map(str.__ne__, plain, scaled.predict(rescaled(dev.lists)))) <= 1


@pytest.mark.parametrize("values", [r"\1e-3", r"-5 \1"])
def test_a_score_on_every_line_is_dense_whatever_its_name(train, dev, values):
    def predicted(name):
        lists = [
            [re.sub(r"LM0= (\S+)", f"{name}= {values}", line) for line in data.lists]
            for data in (train, dev)
        ]
        return Reranker("dense").fit(lists[0], train.references).predict(lists[1])

    assert predicted("comet_qe") == predicted("LM0") != first_choices(dev.lists)


@pytest.mark.parametrize("score", ["comet_qe= -5 {}", "Comet= {}", "comet_qe= {}"])
def test_a_score_may_first_appear_late_in_the_lists(train, dev, score):
    def with_score(data, first):
        for line in data.lists:
            number, text, *_ = line.split(" ||| ")
            reference = data.references[int(number)].split()
            late = score.format(sum(map(str.__eq__, text.split(), reference)))
            yield line.replace("LM0=", f"{late} LM0=") if int(number) >= first else line

    reranker = Reranker("dense").fit(list(with_score(train, 200)), train.references)
    assert gain(reranker.predict(list(with_score(dev, 0))), dev) > 15


def test_decomposed_text_gives_the_same_model_and_keeps_its_spelling(train, dev):
    def decomposed(lines):
        return [unicodedata.normalize("NFD", line) for line in lines]

    features = ["dense", "ngram", "source", endings]
    lists, held = with_sparse_scores(train.lists), with_sparse_scores(dev.lists)
    expected = Reranker(features).fit(lists, *train[1:]).predict(held, dev.sources)
    mixed = Reranker(features).fit(decomposed(lists), *train[1:])
    assert mixed.predict(held, dev.sources) == expected != decomposed(expected)
    assert mixed.predict(decomposed(held), dev.sources) == decomposed(expected)


def test_a_model_that_beats_nothing_keeps_the_order(train, dev, tmp_path):
    said = []
    reranker = Reranker("ngram", log=said.append).fit(train.lists, first_choices(train.lists))
    assert "keeps the decoder's order" in said[-1]
    unsorted = dev.lists[::-1]
    assert reloaded(reranker, tmp_path).predict(unsorted) == first_choices(unsorted)


@pytest.mark.cluster
def test_threads_and_dask_give_the_same_model(train, toy_parser, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(reader, "CHUNK_BYTES", 50_000)
    Reranker(parser=toy_parser).fit(*train).save(tmp_path / "threads")
    Reranker(parser=toy_parser).fit(*train, dask="local:2").save(tmp_path / "dask")
    assert (tmp_path / "threads").read_bytes() == (tmp_path / "dask").read_bytes()


def endings(hypothesis, source):
    words = hypothesis.text.split()
    assert source.endswith(".")
    return {f"{left[-2:]} {right[-1]}": 1 for left, right in itertools.pairwise(words)}


def test_a_feature_function_of_ones_own(train, dev, tmp_path):
    reranker = Reranker([endings]).fit(*train)
    with pytest.raises(InputError, match=r"functions=\[endings\]"):
        reloaded(reranker, tmp_path)
    loaded = reloaded(reranker, tmp_path, functions=[endings])
    assert gain(loaded.predict(dev.lists, dev.sources), dev) > 8


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (r" \|\|\| [\d -]+$", "", "need word alignments"),
        (r"LM0= \S+", "", "lack scores .* 'LM0'"),
        (r"^(5 .*)LM0= \S+", r"\1", "<lists>:51: .* 1 value for 'LM0', and this line has none"),
        (r"LM0= ", "LM0= 1 ", "1 value for 'LM0', and this line has 2"),
        (r"\w+= ", "", "lack scores"),
        (r" \|\|\| \S+\.\d{5} ", " ", "with a total score"),
    ],
)
def test_lists_that_lack_something_are_refused(train, dev, pattern, replacement, cause):
    reranker = Reranker(epochs=1).fit(*train)
    with pytest.raises(InputError, match=cause):
        reranker.predict([re.sub(pattern, replacement, line) for line in dev.lists], dev.sources)


@pytest.mark.parametrize(
    ("features", "cause"),
    [("source", "--source"), ("morph", "--lang pl"), ("cfg", "--parser"), ("x", "no feature set")],
)
def test_features_that_the_inputs_do_not_allow(train, features, cause):
    with pytest.raises(InputError, match=cause):
        Reranker(features).fit(train.lists, train.references)


def test_lists_without_words_or_scores(toy_parser):
    lists = ["0 |||  |||  ||| 0", "1 |||  |||  ||| 0"]
    reranker = Reranker(NAMES[:-2], parser=toy_parser).fit(lists, ["a", ""], ["", "b"], mono=["c"])
    assert reranker.predict(lists, ["", "b"]) == ["", ""]


def with_sparse_scores(lists):
    fields = [line.split("|||") for line in lists]
    for each in fields:
        each[2] += "".join(f"end_{word[-2:]}= 1 " for word in each[1].split())
    return ["|||".join(each) for each in fields]


def test_moses_would_choose_as_the_model_does(train, dev):
    reranker = Reranker("dense", "mira").fit(with_sparse_scores(train.lists), train.references)
    kept = ["[feature]", "# note", "[weight]", "UnknownWordPenalty0= 1"]
    old = ["LM0= 0.5", "WordPenalty0= 0", "TranslationModel0= 0.5"]
    lines, sparse = export_weights(reranker, Text([*kept, *old], "ini"), "sparse")
    assert (lines[:4], lines[-2:]) == (kept, ["[weight-file]", "sparse"])
    weights = {line.split()[0].rstrip("="): float(line.split()[1]) for line in lines[4:7] + sparse}
    lists = with_sparse_scores(dev.lists)

    def total(hypothesis):
        return sum(weights.get(name, 0) * sum(values) for name, values in hypothesis.scores.items())

    assert [max(each, key=total).text for each in read_nbest(lists)] == reranker.predict(lists)
    assert reranker.predict(lists) != first_choices(lists)
    with pytest.raises(InputError, match="no line for 'LM0'"):
        export_weights(reranker, Text(old[1:], "ini"), "sparse")
    with pytest.raises(InputError, match="Moses cannot compute"):
        export_weights(Reranker("ngram", epochs=1).fit(*train), Text(old, "ini"))


def test_an_untrained_reranker_says_so(tmp_path):
    with pytest.raises(InputError, match="not fitted"):
        Reranker().save(tmp_path / "model")
