"""The language model and the aligner."""

import collections
import functools

import numpy as np
import pytest

from smt import read_nbest
from smt.data.aligner import Aligner, stems_of
from smt.text.language_model import LanguageModel
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary


def sentences(count, seed, words=30):
    random = np.random.default_rng(seed)
    return [(random.zipf(1.5, random.integers(7)) % words).tolist() for _ in range(count)]


def arrays(text):
    symbols = np.array([word for line in text for word in line], np.uint32)
    return symbols, np.cumsum([0, *map(len, text)])


def naive_kneser_ney(text, order):
    """With the discounts of a text that is too small to estimate them."""
    framed = [("<s>", *line, "</s>") for line in text]
    seen = collections.Counter(
        line[at - n : at]
        for line in framed
        for n in range(1, order + 1)
        for at in range(max(n, 2), len(line) + 1)
    )
    follows = collections.Counter(ngram[1:] for ngram in seen)
    counts = {g: n if len(g) == order or g[0] == "<s>" else follows[g] for g, n in seen.items()}

    @functools.cache
    def probability(ngram):
        if not ngram:
            return 1 / (sum(len(gram) == 1 for gram in counts) + 1)
        rivals = [n for gram, n in counts.items() if gram[:-1] == ngram[:-1]]
        count, lower = counts.get(ngram, 0), probability(ngram[1:])
        spare = sum(min(n, 3) / 2 for n in rivals)
        return (count - min(count, 3) / 2 + spare * lower) / sum(rivals) if rivals else lower

    return probability


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_language_model_equals_a_naive_one(order):
    text, new = [[1, 2, 3], [1, 2, 2, 3], [], [4, 1, 2, 4]], [[1, 2, 3], [9, 1, 2, 2], [], [3, 4]]
    probability, expected = naive_kneser_ney(text, order), []
    for line in (("<s>", *words, "</s>") for words in new):
        expected += [probability(line[max(0, at - order) : at]) for at in range(2, len(line) + 1)]
    logs, _ = LanguageModel.fit(*arrays(text), order).score(*arrays(new))
    assert np.exp(logs) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("prunes", [False, True])
def test_probabilities_add_up_to_one(prunes):
    model = LanguageModel.from_stored(
        LanguageModel.fit(*arrays(sentences(2000, 0)), 4, prunes).to_stored()
    )
    for context in sentences(20, 1):
        lines = [[*context, word] for word in range(31)] + [
            context
        ]  # With an unknown, and the end.
        symbols, offsets = arrays(lines)
        logs, _ = model.score(symbols, offsets)
        places = offsets[:-1] + np.arange(len(lines)) + len(context)
        assert np.exp(logs[places]).sum() == pytest.approx(1, abs=1e-4)


def test_learned_links_are_mostly_the_decoders(train):
    vocabulary, firsts = Vocabulary(), [entries[0] for entries in read_nbest(train.lists)]
    sides = train.sources, [first.text for first in firsts]
    pair = [stems_of(Sentences.of(lines, vocabulary), vocabulary) for lines in sides]
    links = Aligner.from_stored(Aligner.fit(*pair).to_stored()).links(*pair, np.arange(301))
    owners = np.repeat(np.arange(300), np.diff(links.offsets))
    found = set(zip(owners.tolist(), links.sources.tolist(), links.targets.tolist()))
    true = {(first.id, *link) for first in firsts for link in first.alignment}
    assert len(found & true) > 0.9 * len(true)


def test_a_long_sentence_is_linked_near_its_diagonal_unless_the_model_is_older():
    words, vocabulary = [f"w{number}" for number in range(400)], Vocabulary()
    source, target = (
        stems_of(Sentences.of([" ".join(side)], vocabulary), vocabulary)
        for side in (words, [words[-1], *words[1:]])
    )
    stored = Aligner.fit(source.take(np.arange(0)), target.take(np.arange(0))).to_stored()
    for settings, expected in ((stored.settings, 0), ({}, 399)):
        aligner = Aligner.from_stored(stored._replace(settings=settings))
        links = aligner.links(source, target, np.arange(2))
        assert links.sources.tolist() == [expected, *range(1, 400)]
