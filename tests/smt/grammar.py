"""A toy English treebank in which many words are both nouns and verbs."""

import random

from smt.corpus import Corpus

STEMS = ["walk", "fish", "watch", "paint", "book", "plant", "guard", "light", "train", "mark"]
ADJECTIVES = ["red", "old", "quick"]


def _noun_phrase(rng, start, head, relation):
    """Rows of form, lemma, tag, head, relation and chunk, numbered from ``start``."""
    words = [("the", "DT", "det")] + [(rng.choice(ADJECTIVES), "JJ", "amod")] * rng.randrange(2)
    rows = [(word, word, tag, start + len(words), name) for word, tag, name in words]
    stem = rng.choice(STEMS)
    rows.append((stem + "s", stem, "NNS", head, relation))
    return [(*row, "I-NP" if at else "B-NP") for at, row in enumerate(rows)]


def _sentence(rng):
    subject = _noun_phrase(rng, 1, 0, "nsubj")
    is_negated = rng.random() < 0.3
    verb, stem = len(subject) + 1 + 2 * is_negated, rng.choice(STEMS)
    subject[-1] = (*subject[-1][:3], verb, *subject[-1][4:])
    rows = subject
    if is_negated:
        rows += [
            ("did", "do", "VBD", verb, "aux", "B-VP"),
            ("n't", "not", "RB", verb, "advmod", "I-VP"),
        ]
        rows.append((stem, stem, "VB", 0, "root", "I-VP"))
    else:
        rows.append((stem, stem, "VBP", 0, "root", "B-VP"))
    rows += _noun_phrase(rng, verb + 1, verb, "obj")
    return [*rows, (".", ".", ".", verb, "punct", "O")]


def treebank(count, seed=0, chunks=False):
    rng = random.Random(seed)
    sentences = [_sentence(rng) for _ in range(count)]
    forms, *columns = ([[row[at] for row in each] for each in sentences] for at in range(6))
    names = ["lemma", "xpos", "head", "deprel"] + ["chunk"] * chunks
    return Corpus.of(forms, **dict(zip(names, columns)))
