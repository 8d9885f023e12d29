"""Merged systems that each know a domain: the regression, and what the reranker makes of it."""

import random

import numpy as np
import pytest
from sacrebleu import corpus_bleu

from features.spans import offsets_of
from smt import Reranker, merge
from smt.metrics.bleu import METRIC, line_statistics
from smt.rerank.counted_models import Strengths, calibrated, leads_of
from smt.text.sentences import Sentences


def topics_in(table):
    return Sentences(np.nonzero(table)[1].astype(np.uint32), offsets_of(table.sum(axis=1)))


def domains(count, seed):
    """References, and the outputs of systems that are right in one domain and poor in the other."""
    chance, references, outputs = random.Random(seed), [], {"a": [], "b": []}
    for _ in range(count):
        domain = chance.choice("ab")
        words = [f"{domain}{chance.randrange(30)}" for _ in range(10)]
        references.append(" ".join(words))
        for name, lines in outputs.items():
            rate = 0.4 * (name != domain)
            said = (
                f"{domain}{chance.randrange(30)}" if chance.random() < rate else w for w in words
            )
            lines.append(" ".join(said))
    return references, outputs


def test_strengths_are_ridge_regression_on_tf_idf():
    chance = np.random.default_rng(0)
    table, leads = chance.random((60, 25)) < np.linspace(0.2, 0.9, 25), chance.normal(size=(60, 3))
    table[:40, 0] = False  # A stem that training never meets.
    values = table * (1 + np.log(41 / (1 + table[:40].sum(axis=0))))
    old, new = np.split(values / np.linalg.norm(values, axis=1, keepdims=True), [40])
    targets = leads[:40] - leads[:40].mean(axis=0)
    expected = new @ np.linalg.solve(old.T @ old + 3 * np.eye(25), old.T @ targets)
    model = Strengths.fit(topics_in(table[:40]), leads[:40])
    assert model.extra_leads(topics_in(table[40:])) == pytest.approx(expected, abs=2e-3)


def test_a_lead_is_what_a_sentence_adds_to_the_corpus_score():
    references, outputs = domains(6, 0)
    rows = np.stack([line_statistics(lines, [references]) for lines in outputs.values()], axis=1)
    before = corpus_bleu(outputs["a"], [references]).score
    for at, (first, second) in enumerate(leads_of(rows, METRIC, np.array([1, 0.5]))):
        swapped = [*outputs["a"][:at], outputs["b"][at], *outputs["a"][at + 1 :]]
        after = corpus_bleu(swapped, [references]).score
        assert second - first == pytest.approx(6 * (after - before))


def test_leads_that_words_do_not_explain_are_shrunk():
    chance = np.random.default_rng(0)
    table, noise = chance.random((600, 80)) < 0.1, chance.normal(size=(600, 3))
    subsets = [np.flatnonzero(np.arange(600) % 5 != fold) for fold in range(6)]

    def kept(leads):
        model = calibrated(topics_in(table), leads, np.ones(3), subsets)[-1]
        return model.weights.std() / Strengths.fit(topics_in(table), leads).weights.std()

    assert kept(noise) < 0.2 and kept(noise + 5 * table[:, :3]) > 0.9


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_each_system_is_trusted_in_its_own_domain(metric, tmp_path):
    (references, outputs), (answers, new) = domains(150, 0), domains(60, 1)
    Reranker("dense", metric=metric).fit(list(merge(outputs)), references).save(tmp_path / "model")
    ours = Reranker.load(tmp_path / "model").predict(list(merge(new)))
    assert max(corpus_bleu(lines, [answers]).score for lines in new.values()) < 75
    assert corpus_bleu(ours, [answers]).score > 95


@pytest.mark.parametrize(
    "outputs",
    [
        {"a": ["x y", "z"]},
        {"a": ["x y", "", "z"], "b": ["x", "", "z w"]},
        {"a": ["x y"] * 4, "b": ["x"] * 4},
    ],
    ids=["one system", "an empty sentence", "one sentence repeated"],
)
def test_next_to_nothing_to_learn_from(outputs):
    lists = list(merge(outputs))
    assert Reranker().fit(lists, outputs["a"]).predict(lists) == outputs["a"]
