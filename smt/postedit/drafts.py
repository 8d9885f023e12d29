"""Translations as the post-editor sees them: tagged words, with what the source says of each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of, take_spans
from smt.data.dataset import RawChunk
from smt.languages import language_for
from smt.morphology import detect_tagset, parse_tag
from smt.nbest.lists import Links
from smt.paradigms.choices import Lemmatized
from smt.paradigms.table import Paradigms
from smt.postedit.source import source_facts
from smt.tagging import Tagger
from smt.text.cells import named
from smt.text.sentences import Sentences
from smt.text.tokenizer import Tokenized, Tokenizer, word_spans
from smt.text.vocabulary import PerWord, Vocabulary, lowered


class Drafts(NamedTuple):
    ids: Array  # Each one's line, from 0.
    lines: Sequence[str]  # As they are written.
    tokens: Tokenized
    words: Lemmatized


class DraftReader:
    """Tags sentences of one vocabulary, and finds their words in a table of whole words."""

    def __init__(self, tagger: Tagger) -> None:
        self.vocabulary = Vocabulary()
        # The dictionary lacks plik.txt, @kot and 10-go, so as whole words they never change.
        self.tokenizer = Tokenizer(self.vocabulary, word_spans)
        self.paradigms = Paradigms(
            language_for(tagger.lang), detect_tagset(tagger.tags), whole_words=True
        )
        self._bound, self._tags = tagger.bind(self.vocabulary), tagger.tags
        self._classes = list(map(_fixed_part, tagger.tags))
        symbols = self.paradigms.symbols
        #: The symbol of each of the vocabulary's words, in lower case.
        self._lowered = PerWord(self.vocabulary, lambda words: symbols.add(map(lowered, words)))

    def read(self, sentences: Sentences) -> Lemmatized:
        tagged, paradigms = self._bound.tag(sentences), self.paradigms
        pairs = tagged.lemmas.astype(np.int64) * len(self._tags) + tagged.tags
        distinct, which = np.unique(pairs, return_inverse=True)
        lemmas, tags = np.divmod(distinct, len(self._tags))
        lemma_names = named(self._bound.lemmas.words, lemmas)
        words = paradigms.word_ids(lemma_names, named(self._classes, tags))[which]
        forms = self._lowered.rows()[sentences.words]
        facts = {"written": forms, "tag": paradigms.symbols.add(self._tags)[tagged.tags]}
        tag_ids = paradigms.find_tags(self._tags)[tagged.tags]
        return Lemmatized(words, sentences.offsets, forms, tag_ids, facts)

    def read_lines(self, lines: Sequence[str], first_line: int = 0) -> Drafts:
        tokens = self.tokenizer.read([line.replace("\n", " ") for line in lines], "raw")
        return Drafts(
            first_line + np.arange(len(lines)), lines, tokens, self.read(tokens.sentences)
        )

    def read_entries(self, piece: RawChunk, ranks: Sequence[int], kind: str = "raw") -> Drafts:
        """Each list's entry of each rank in turn, or its last where it is too short.

        ``kind`` is for the tokenizer, whose guess would make an entry depend on the others.
        """
        lists = piece.raw.parse(self.tokenizer.spellings)
        chosen = np.minimum(lists.offsets[:-1] + np.c_[list(ranks)], lists.offsets[1:] - 1).ravel()
        runs, ids = lists.hypotheses.take(chosen), np.tile(lists.ids, len(ranks))
        tokens = self.tokenizer.split(runs, kind)
        words = self.read(tokens.sentences)
        if piece.sources is not None:
            sources = Sentences.of(piece.sources, self.vocabulary)
            links = lists.checked_links(sources)
            own, offsets = take_spans(links.offsets, chosen)
            sources = sources.take(owners_of(lists.offsets)[chosen])
            links = Links(links.sources[own], links.targets[own], offsets)
            sources = sources._replace(words=self._lowered.rows()[sources.words])
            facts = source_facts(self.paradigms, runs.offsets, sources, links)
            of_tokens = {name: fact.repeat(tokens.sizes) for name, fact in facts.items()}
            words = words._replace(facts={**words.facts, **of_tokens})
        return Drafts(ids, runs.lines(self.tokenizer.spellings), tokens, words)


@functools.cache
def _fixed_part(tag: str) -> str:
    """The class, with the categories that change a word's meaning and so are never edited."""
    parsed = parse_tag(tag)
    return ":".join(filter(None, (parsed.word_class, parsed.degree, parsed.negation)))
