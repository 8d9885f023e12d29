"""Marks flat phrases, as in CoNLL-2000, from words and their tags."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, Lattice, SequenceLearner, SequenceModel
from smt.corpus import Corpus
from smt.corpus.streams import words_of
from smt.tagging.designs import templates
from smt.tagging.evaluation import chunk_scores, chunk_spans
from smt.tagging.schedule import SEARCH, TRAINING, Schedule, best_epoch, bits_for, numbered
from smt.tagging.session import pieces
from smt.tagging.spelling import SPELLING_FACTS, spelling_facts
from smt.tagging.templates import OFFSETS, Templates, find_neighbours
from smt.text.cells import named
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

CONTEXTS = templates("""
    bias, word[-2], word[-1], word[0], word[1], word[2], word[-1] word[0], word[0] word[1],
    tag[-2], tag[-1], tag[0], tag[1], tag[2],
    tag[-2] tag[-1], tag[-1] tag[0], tag[0] tag[1], tag[1] tag[2],
    tag[-2] tag[-1] tag[0], tag[-1] tag[0] tag[1], tag[0] tag[1] tag[2],
    word[0] tag[0], word[0] tag[-1], word[0] tag[1], word[-1] tag[0], word[1] tag[0],
    suffix2[0], suffix3[0], shape[0], suffix3[-1], suffix3[1], tag[1] tag[2] tag[3]
""")


def chunk_lattice(
    contexts: Sequence[str], label_count: int, facts: Array, offsets: Array
) -> Lattice:
    """``facts`` has a row for each token."""
    rows = Sentences(np.arange(1, len(facts) + 1, dtype=np.int32), offsets)
    neighbours = find_neighbours(rows, np.empty(0, np.int64), [])
    compiled = Templates.of(contexts, (*SPELLING_FACTS, "tag"), OFFSETS)
    hashes = compiled.fill(np.pad(facts, ((1, 0), (0, 0))), neighbours)
    return Lattice.full(offsets, hashes, label_count)


def token_facts(corpus: Corpus) -> Array:
    words, tags = Vocabulary(), Vocabulary(clean=str)
    word_ids, tag_ids = words_of(corpus, words).words, words_of(corpus, tags, "xpos").words
    return np.column_stack([spelling_facts(words.words)[word_ids], tags.hashes[tag_ids]])


def with_ends(corpus: Corpus) -> list[str]:
    """Labels that also mark a chunk's end (E) and a chunk of one word (S), which learn better."""
    labels = ["O"] * corpus.token_count
    for start, end, kind in chunk_spans(corpus["chunk"], corpus.offsets):
        marks = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
        labels[start:end] = [f"{mark}-{kind}" for mark in marks]
    return labels


def without_end(label: str) -> str:
    return {"S": "B", "E": "I"}.get(label[0], label[0]) + label[1:]


class Chunker(NamedTuple):
    labels: list[str]
    contexts: list[str]
    sequence: SequenceModel

    @classmethod
    def train(cls, corpus: Corpus, dev: Corpus | None, schedule: Schedule) -> Chunker:
        gold = with_ends(corpus)
        labels, name = sorted(set(gold)), schedule.learner
        lattice = chunk_lattice(CONTEXTS, len(labels), token_facts(corpus), corpus.offsets)
        settings = name, bits_for(corpus.token_count, 22), SEARCH[name], TRAINING[name]
        learner = SequenceLearner(Labels.plain(len(labels)), *settings, schedule.seed)

        def judge(chunker: Chunker) -> float:
            assert dev is not None
            return chunk_scores(chunker.chunk(dev), dev["chunk"], dev.offsets)["chunk_f1"]

        return best_epoch(
            schedule,
            functools.partial(learner.learn, lattice, lattice.marks(numbered(gold, labels))),
            lambda: cls(labels, CONTEXTS, learner.model()),
            judge if dev is not None and dev.has("chunk") else None,
            "chunk F1",
        )

    def chunk(self, corpus: Corpus) -> list[str]:
        """B-, I- and O labels for a corpus with tags in XPOS."""
        facts, chosen = token_facts(corpus), np.empty(corpus.token_count, np.int32)
        for _, tokens, piece in pieces(Sentences(chosen, corpus.offsets)):
            lattice = chunk_lattice(self.contexts, len(self.labels), facts[tokens], piece.offsets)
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
