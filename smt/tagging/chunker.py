"""This module marks flat phrases from words and their tags, as in CoNLL-2000, and scores them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, Lattice, SequenceModel
from learners.structured.sequence.spans import labelled_spans, span_scores
from smt.corpus import Corpus
from smt.corpus.annotation import pieces, words_of
from smt.morphology.spelling import SPELLING_FACTS, spelling_facts
from smt.tagging.lattices import STEPS
from smt.templates import TemplateSet, follow_links, hash_tables, listed
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, named

CONTEXTS = listed("""
    0, word[-2], word[-1], word, word[1], word[2], word[-1] word, word word[1],
    tag[-2], tag[-1], tag, tag[1], tag[2],
    tag[-2] tag[-1], tag[-1] tag, tag tag[1], tag[1] tag[2],
    tag[-2] tag[-1] tag, tag[-1] tag tag[1], tag tag[1] tag[2],
    word tag, word tag[-1], word tag[1], word[-1] tag, word[1] tag,
    suffix2, suffix3, shape, suffix3[-1], suffix3[1], tag[1] tag[2] tag[3]
""")


def chunk_contexts(templates: list[str], corpus: Corpus) -> Iterator[tuple[slice, Array, Array]]:
    """Hash the chunker's feature templates for a corpus, a batch of sentences at a time.

    Yield the batch's slice of the corpus' tokens, its sentence offsets, and a matrix of hashes with
    a row for each token and a column for each template.
    """
    plan = TemplateSet(templates).plan((*SPELLING_FACTS, "tag"), list(map(str, STEPS)))
    words, tags = Vocabulary(), Vocabulary(clean=str)
    word_ids, tag_ids = words_of(corpus, words).words, words_of(corpus, tags, "xpos").words
    facts = np.column_stack([spelling_facts(words.words)[word_ids], tags.hashes[tag_ids]])
    facts, outside = np.pad(facts, ((0, 1), (0, 0))), len(facts)
    for _, tokens, piece in pieces(Sentences(np.arange(outside, dtype=np.int32), corpus.offsets)):
        yield tokens, piece.offsets, hash_tables(plan, facts, follow_links(*piece, outside, STEPS))


def with_ends(corpus: Corpus) -> list[str]:
    """Return the corpus' chunk labels converted from BIO to BIOES, which gives better accuracy.

    E marks the last word of a chunk, and S marks a one-word chunk.
    """
    labels = ["O"] * corpus.token_count
    for start, end, kind in labelled_spans(corpus["chunk"], corpus.offsets):
        marks = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
        labels[start:end] = [f"{mark}-{kind}" for mark in marks]
    return labels


def without_end(label: str) -> str:
    return {"S": "B", "E": "I"}.get(label[0], label[0]) + label[1:]


class Chunker(NamedTuple):
    """A `Chunker` is a sequence model that gives tagged words their chunk labels."""

    labels: list[str]
    contexts: list[str]
    sequence: SequenceModel

    def chunk(self, corpus: Corpus) -> list[str]:
        """Return B-, I- and O labels for a corpus with tags in XPOS."""
        chosen = np.empty(corpus.token_count, np.int32)
        for tokens, offsets, contexts in chunk_contexts(self.contexts, corpus):
            lattice = Lattice.full(offsets, contexts, len(self.labels))
            chosen[tokens] = lattice.labels[self.sequence.decode(lattice).chosen]
        return named(list(map(without_end, self.labels)), chosen)

    def to_stored(self) -> StoredModel:
        settings = {"labels": self.labels, "contexts": self.contexts}
        return StoredModel("chunker", settings, {}, {"sequence": self.sequence.to_stored()})

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Chunker:
        labels = stored.settings["labels"]
        sequence = SequenceModel.from_stored(stored.parts["sequence"], Labels.plain(len(labels)))
        return cls(labels, stored.settings["contexts"], sequence)


def chunk_scores(found: Sequence[str], gold: Sequence[str], offsets: Array) -> dict[str, float]:
    """Return the precision, recall and F1 of the chunks in ``found``, as percentages."""
    scores = span_scores(found, gold, offsets)._asdict()
    return {f"chunk_{name}": 100 * score for name, score in scores.items()}
