import itertools
import random

import numpy as np
import pytest
from sacrebleu import BLEU

from smt.metrics.bleu import bleu, bleu_statistics, line_statistics, sentence_bleu
from smt.metrics.consensus import PSEUDO_REFERENCES, expected_scores
from smt.metrics.metric import metric_named
from smt.nbest import read_nbest
from smt.text.sentences import Sentences, read_text
from smt.text.vocabulary import Vocabulary


def random_lines(count, seed, longest=9):
    chance = random.Random(seed)
    return [" ".join(chance.choices("abc", k=chance.randint(0, longest))) for _ in range(count)]


def sacrebleu_statistics(hypotheses, references):
    peer = BLEU(tokenize="none", effective_order=True)
    given = (list(filter(None, lines)) or [""] for lines in zip(*references))
    scores = map(peer.sentence_score, hypotheses, given)
    return [[each.sys_len, each.ref_len, *each.counts, *each.totals] for each in scores]


@pytest.mark.parametrize("sets", [1, 2, 4])
def test_statistics_equal_sacrebleus(sets):
    hypotheses = random_lines(500, 0)
    references = [random_lines(500, 1 + n) for n in range(sets)]
    ours = line_statistics(hypotheses, references)
    assert ours.tolist() == sacrebleu_statistics(hypotheses, references)


@pytest.mark.parametrize("smoothing", ["exp", "none"])
def test_scores_of_tiny_corpora_equal_sacrebleus(smoothing):
    peer = BLEU(tokenize="none", smooth_method=smoothing)
    for seed in range(200):
        hypotheses, references = random_lines(2, seed, 6), [random_lines(2, seed + 999, 6)]
        ours = bleu(line_statistics(hypotheses, references).sum(axis=0), smoothing == "exp")
        assert ours == pytest.approx(peer.corpus_score(hypotheses, references).score, abs=1e-9)


def test_sentence_bleu_adds_one_to_every_order():
    found = sentence_bleu(line_statistics(["a b x", ""], [["a b c d", "a"]]))
    assert found == pytest.approx([(3 / 4 * 2 / 3 * 1 / 2) ** 0.25 * np.exp(1 - 4 / 3), 0])


def test_expected_bleu_equals_a_sum_over_pairs():
    offsets = np.array([0, 1, 12, 20 + PSEUDO_REFERENCES])
    lines = random_lines(offsets[-1], 3)
    beliefs = np.random.default_rng(0).normal(size=(2, len(lines)))
    ours = expected_scores(
        metric_named("bleu"), Sentences.of(lines, Vocabulary()), offsets, beliefs
    )
    for start, end in itertools.pairwise(offsets):
        references = start + np.argsort(-beliefs[0, start:end])[:PSEUDO_REFERENCES]
        weights = np.exp(beliefs[:, references])
        for at in range(start, end):
            pairs = line_statistics([lines[at]] * len(references), [[lines[w] for w in references]])
            gains = np.where(pairs[:, 1] == 0, 0, sentence_bleu(pairs))
            gains += (pairs[:, 1] == 0) * np.prod(1 / (pairs[:, 6:] + 1), axis=1) ** 0.25
            assert ours[:, at] == pytest.approx(weights @ gains / weights.sum(axis=1), abs=1e-5)


def test_statistics_equal_sacrebleus_on_the_test_lists(shared_data):
    references, vocabulary = read_text(shared_data / "nbest/test.ref.pl"), Vocabulary()
    for lists in read_nbest(shared_data / "nbest/test.nbest.xz").chunks(vocabulary):
        own = [references.lines[at] for at in lists.ids]
        ours = bleu_statistics(lists.hypotheses, [Sentences.of(own, vocabulary)], lists.offsets)
        repeated = [references.lines[at] for at in np.repeat(lists.ids, np.diff(lists.offsets))]
        assert ours.tolist() == sacrebleu_statistics(lists.hypotheses.lines(vocabulary), [repeated])
