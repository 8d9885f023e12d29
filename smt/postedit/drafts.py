"""Translations as the post-editor sees them: tagged words, with what the source says of each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of, take_spans
from smt.data.dataset import RawChunk
from smt.morphology import detect_tagset, parse_tag
from smt.nbest.lists import Links
from smt.paradigms.choices import Words
from smt.paradigms.table import Lexicon, fold
from smt.paradigms.templates import NOWHERE, Symbols, Tokens
from smt.tagging.tagger import Tagger
from smt.text.sentences import Sentences
from smt.text.tokenizer import Tokenized, Tokenizer, word_spans
from smt.text.vocabulary import Vocabulary

# English words that Polish turns into endings. Any other source still has its words' own features.
_PRONOUNS = "i you he she it we they there who this that these those"
_PREPOSITIONS = "of to in on at for with by from about into as than without over under like"
_AUXILIARIES = (
    "am 'm is 's are 're was were be been do does did don doesn didn have has had 've "
    "will 'll won would 'd can could should must let please"
)
_NEGATIONS = "not 't n't no never nothing nobody"
_PERSONS = "he him his she her they them their we us our"


class Drafts(NamedTuple):
    ids: Array  # Each one's line, from 0.
    lines: Sequence[str]  # As they are written.
    tokens: Tokenized
    words: Words


class DraftReader:
    """Tags sentences of one vocabulary, and finds their words in a lexicon of whole words."""

    def __init__(self, tagger: Tagger) -> None:
        self.vocabulary = Vocabulary()
        # The dictionary lacks plik.txt, @kot and 10-go, so as whole words they never change.
        self.tokenizer = Tokenizer(self.vocabulary, word_spans)
        self.lexicon = Lexicon(detect_tagset(tagger.tags), whole_words=True)
        self._session, self._tags = tagger.bind(self.vocabulary), tagger.tags
        self._classes = list(map(_fixed_part, tagger.tags))
        self._folded = np.empty(0, np.int32)

    def _fold(self, words: Array) -> Array:
        """The symbol of each of the vocabulary's words, in lower case."""
        new = self.vocabulary.words[len(self._folded) : len(self.vocabulary)]
        self._folded = np.append(self._folded, self.lexicon.symbols.ids(list(map(fold, new))))
        return self._folded[words]

    def read(self, sentences: Sentences) -> Words:
        tagged, lexicon = self._session.tag(sentences), self.lexicon
        pairs = tagged.lemmas.astype(np.int64) * len(self._tags) + tagged.tags
        distinct, which = np.unique(pairs, return_inverse=True)
        lemmas, tags = (each.tolist() for each in np.divmod(distinct, len(self._tags)))
        words = lexicon.word_ids(
            list(map(self._session.lemmas.words.__getitem__, lemmas)),
            list(map(self._classes.__getitem__, tags)),
        )[which]
        forms = self._fold(sentences.words)
        facts = {"written": forms, "tag": lexicon.symbols.ids(self._tags)[tagged.tags]}
        tag_ids = lexicon.find_tags(self._tags)[tagged.tags]
        return Words(words, sentences.offsets, forms, tag_ids, facts)

    def read_lines(self, lines: Sequence[str], first_line: int = 0, kind: str = "raw") -> Drafts:
        tokens = self.tokenizer.read([line.replace("\n", " ") for line in lines], kind)
        return Drafts(
            first_line + np.arange(len(lines)), lines, tokens, self.read(tokens.sentences)
        )

    def read_entries(self, piece: RawChunk, ranks: Sequence[int]) -> Drafts:
        """Each list's entry of each rank in turn, or its last where it is too short."""
        lists = piece.raw.parse(self.tokenizer.spellings)
        chosen = np.minimum(lists.offsets[:-1] + np.c_[ranks], lists.offsets[1:] - 1).ravel()
        runs, ids = lists.hypotheses.take(chosen), np.tile(lists.ids, len(ranks))
        tokens = self.tokenizer.split(runs)
        words = self.read(tokens.sentences)
        if piece.sources is not None:
            sources = Sentences.of(piece.sources, self.vocabulary)
            links = lists.checked_links(sources)
            own, offsets = take_spans(links.offsets, chosen)
            sources = sources.take(owners_of(lists.offsets)[chosen])
            links = Links(links.sources[own], links.targets[own], offsets)
            facts = self._source_facts(runs, sources, links)
            of_tokens = {name: fact.repeat(tokens.sizes) for name, fact in facts.items()}
            words = words._replace(facts={**words.facts, **of_tokens})
        return Drafts(ids, runs.lines(self.tokenizer.spellings), tokens, words)

    def _source_facts(
        self, drafts: Sentences, sources: Sentences, links: Links
    ) -> dict[str, Array]:
        """Of the last source word that each word of the lists is linked to, and of the first."""
        source = _describe_source(self._fold(sources.words), sources.offsets, self.lexicon.symbols)
        owners = owners_of(links.offsets)
        targets, origins = drafts.offsets[owners] + links.targets, sources.offsets[owners]
        last = np.full(len(drafts.words), -1)
        first = np.full(len(drafts.words), source.nowhere)
        np.maximum.at(last, targets, origins + links.sources)
        np.minimum.at(first, targets, origins + links.sources)
        last[last < 0] = source.nowhere
        facts = {f"source_{name}": source.read(path, last) for name, path in _SOURCE_FACTS.items()}
        facts["source_first"] = np.where(first == last, NOWHERE, source.read("word", first))
        return facts


_SOURCE_FACTS = {
    "word": "word",
    "ending": "ending",
    "before": "-1.word",
    "earlier": "-2.word",
    "after": "+1.word",
    "pronoun": "pronoun.word",
    "preposition": "preposition.word",
    "auxiliary": "auxiliary.word",
    "negation": "negation.word",
    "person": "person.word",
    "opening": "opening.word",
}


def _describe_source(words: Array, offsets: Array, symbols: Symbols) -> Tokens:
    source = Tokens(offsets, symbols)
    source.add_fact("word", words)
    distinct, which = np.unique(words, return_inverse=True)
    source.add_fact("ending", symbols.ids([_ending(it) for it in symbols.spell(distinct)])[which])

    def among(words: str) -> Array:
        return source.has("word", *words.split())

    stop = among(", ; : . ? !")
    source.links |= {
        "pronoun": source.before(among(_PRONOUNS), stop),
        "preposition": source.before(
            among(_PREPOSITIONS), stop | among(f"{_PRONOUNS} {_AUXILIARIES}")
        ),
        "auxiliary": source.before(among(_AUXILIARIES), stop),
        "negation": source.before(among(_NEGATIONS), stop),
        "person": source.before(among(_PERSONS)),
        "opening": np.append(offsets[:-1], source.nowhere)[source.sentence],
    }
    return source


def _ending(word: str) -> str:
    return next((it for it in ("ing", "ed", "ss", "s") if word.endswith(it)), "")


@functools.cache
def _fixed_part(tag: str) -> str:
    """The class, with the categories that change a word's meaning and so are never edited."""
    parsed = parse_tag(tag)
    return ":".join(filter(None, (parsed.word_class, parsed.degree, parsed.negation)))
