"""This module holds a trained tagger's models and lexicon, and tags arrays of word ids.

A `TagModel` has the parts and their stored form. A `BoundTagger` does the tagging, and analyses
each distinct word once, when the word first appears.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import owners_at
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, Lattice, SequenceModel
from smt.corpus import MISSING
from smt.corpus.annotation import checked, pieces
from smt.languages import Language
from smt.languages.tagging import NearestWord, TagFeatures
from smt.morphology.spelling import fold
from smt.tagging.lattices import GrowingTable, LatticeBuilder, WordAnalyser, WordTable, shortlist
from smt.tagging.lemmas import LemmaGuesser
from smt.tagging.lexicon import CandidateFinder, DictionaryLookup, TagLexicon
from smt.tagging.network import TagNetwork
from smt.tagging.tagset import Tagset
from smt.text.sentences import Sentences
from smt.text.vocabulary import PerWord, Vocabulary, named

#: A shortlist keeps tags above this probability. The network is surer, so its lists can be shorter.
LEAST_BY_FIRST_PASS, _LEAST_BY_NETWORK = 0.002, 0.02


@dataclasses.dataclass
class TagModel:
    """A `TagModel` holds a trained tagger's tagset, lexicon and sequence models.

    It predicts lemmas and *full tags*, which join a token's XPOS, UPOS and FEATS.
    """

    language: Language
    tagset: Tagset
    lexicon: TagLexicon
    #: The features of each pass. Every pass but the last only makes shortlists.
    features: list[TagFeatures] = dataclasses.field(default_factory=list)
    #: The tagset in which the language's dictionary is asked, or None to do without it.
    dictionary_tagset: str | None = None
    #: The model of each pass. The unigram tagger has none, and its last tag is ``<UNK>``.
    passes: list[SequenceModel] = dataclasses.field(default_factory=list)
    #: The network replaces the first pass, and gives the last pass its priors.
    network: TagNetwork | None = None
    #: Whether lemmas are guessed by a `LemmaGuesser`.
    edits_lemmas: bool = True
    #: In training, the dictionary's look-up with a cache.
    analyse: DictionaryLookup | None = None

    @functools.cached_property
    def finder(self) -> CandidateFinder:
        dictionary = self.dictionary_tagset and self.language.dictionary(self.dictionary_tagset)
        if not (dictionary and (rules := self.language.tagging_rules())):
            return CandidateFinder(self.tagset, self.lexicon)
        analyse = self.analyse or dictionary.analyses
        return CandidateFinder(self.tagset, self.lexicon, analyse, rules.name_kinds)

    @functools.cached_property
    def guess_lemma(self) -> Callable[[str, int], str]:
        """Return the function that guesses a lemma from a word and its full tag."""
        if not self.edits_lemmas:
            return self.lexicon.guess_lemma
        return LemmaGuesser(self.lexicon, self.finder.classes).guess

    @functools.cached_property
    def analyser(self) -> WordAnalyser:
        return WordAnalyser(self.finder, self.features[0].links.values())

    @functools.cached_property
    def builders(self) -> list[LatticeBuilder]:
        return [LatticeBuilder(features, self.tagset) for features in self.features]

    @functools.cached_property
    def _quick_passes(self) -> list[SequenceModel]:
        return [model.with_summed_edges() for model in self.passes]

    def last_lattice(
        self, words: WordTable, sentences: Sentences, network: bool
    ) -> tuple[Lattice, Array]:
        """Build the lattice of candidate tags from which the final tags are chosen.

        Return the lattice, and its candidates' indices in ``words.candidates``. A two-pass tagger
        prunes the candidates first, with its neural network if it has one and ``network`` is true.
        """
        if len(self.passes) == 1:
            return self.builders[0].build(words, sentences)
        if advisor := self.network if network else None:
            lattice, entries, marginals = advisor.rate(words, sentences)
        else:
            lattice, entries = self.builders[0].build(words, sentences)
            marginals = self._quick_passes[0].marginals(lattice)
        least = _LEAST_BY_NETWORK if advisor else LEAST_BY_FIRST_PASS
        short = shortlist(self.analyser, words, sentences, lattice, entries, marginals, least)
        lattice, places = self.builders[1].build(short.words, short.sentences)
        kept = short.kept[places]
        if advisor:
            lattice = lattice._replace(priors=np.log(marginals[kept]).astype(np.float32))
        return lattice, entries[kept]

    def choose(self, words: WordTable, sentences: Sentences, network: bool) -> tuple[Array, Array]:
        """Tag sentences that are given as row numbers of ``words``.

        Return the index in ``words.candidates`` of each token's best candidate, and each sentence's
        score.
        """
        lattice, entries = self.last_lattice(words, sentences, network)
        paths = self._quick_passes[-1].decode(lattice)
        return entries[paths.chosen], paths.scores

    def to_stored(self) -> StoredModel:
        settings = {
            "tags": self.tagset.names,
            "columns": self.tagset.columns,
            "tagset": self.dictionary_tagset,
            "features": self.features,
            "edits_lemmas": self.edits_lemmas,
        }
        parts = {"lexicon": self.lexicon.to_stored()}
        parts |= {f"pass {at}": model.to_stored() for at, model in enumerate(self.passes, 1)}
        if self.passes:
            parts["labels"] = self.passes[0].labels.to_stored()
        if self.network:
            parts["network"] = self.network.to_stored()
        return StoredModel("tag model", settings, {}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel, language: Language) -> TagModel:
        _, settings, _, parts = stored
        tags, features = settings["tags"], []
        for contexts, candidates, links in settings["features"]:
            links = {name: NearestWord(*link) for name, link in links.items()}
            features.append(TagFeatures(contexts, candidates, links))
        lexicon = TagLexicon.from_stored(parts["lexicon"], len(tags))
        tagset = Tagset(tags, settings["columns"], language.tagging_rules() is not None)
        model = cls(language, tagset, lexicon, features, settings["tagset"])
        model.edits_lemmas = settings["edits_lemmas"]
        if features:
            labels = Labels.from_stored(parts["labels"])
            if len(labels.attributes) != len(tags) or len(features) > 2:
                raise InputError("the model's tags are malformed")
            for number in range(1, len(model.builders) + 1):
                model.passes.append(SequenceModel.from_stored(parts[f"pass {number}"], labels))
        if "network" in parts:
            model.network = TagNetwork.from_stored(parts["network"], tagset)
        return model


class Tagged(NamedTuple):
    """A `Tagged` holds the tags, lemmas and scores that `BoundTagger.tag` returns.

    >>> tags = np.array([0, 1])
    >>> Tagged(tags, lemmas=np.array([0, 0]), scores=np.zeros(1), full_tags=tags).tags.tolist()
    [0, 1]
    """

    tags: Array  # int32 (tokens,), into the tagger's `tags`
    lemmas: Array  # int32 (tokens,), into the bound tagger's `lemmas`
    scores: Array  # float64 (sentences,), the model's score of the best tags
    full_tags: Array  # int32 (tokens,), into the tagger's `tagset`, which has UPOS and FEATS too


def _grown(array: Array, size: int) -> Array:
    return np.pad(array, (0, size - len(array)), constant_values=-1) if size > len(array) else array


class BoundTagger:
    """A `BoundTagger` tags sentences of word ids from one `Vocabulary`, which may keep growing.

    `Tagger.bind` makes a bound tagger. Threads may share it.

    >>> from smt import Tagger
    >>> from smt.corpus import Corpus
    >>> bound = Tagger().fit(Corpus.of([["a", "b"]], xpos=[["X", "Y"]])).bind(Vocabulary())
    >>> bound.tag(Sentences.of(["a b"], bound.vocabulary)).tags.tolist()
    [0, 1]
    """

    def __init__(self, model: TagModel, vocabulary: Vocabulary, network: bool = True) -> None:
        self.model, self.vocabulary, self._network = model, vocabulary, network
        self.lemmas = Vocabulary(clean=str)
        self._lock = threading.Lock()
        self._rows = np.empty(0, np.int32)  # Each word id's row in `_words`, or -1.
        self._spellings = [""]  # Each row's word. The first row is `OUTSIDE`.
        self._words = GrowingTable()
        self._lemma_texts: list[str] = []  # Each candidate's lemma; empty if it must be guessed.
        self._lemma_ids = np.empty(0, np.int32)  # Each candidate's lemma id, or -1 until chosen.
        self._unigrams = PerWord(vocabulary, functools.partial(_unigrams, model, self.lemmas))

    def tag(self, sentences: Sentences) -> Tagged:
        """Tag and lemmatize sentences whose words are ids in `vocabulary`."""
        sentences = checked(sentences, self.vocabulary)
        scores = np.zeros(len(sentences.offsets) - 1)
        if not self.model.passes:
            tags, lemmas = self._unigrams.rows()[sentences.words].T.copy()
            return self._tagged(tags, lemmas, scores)
        words, rows = self.look_up(sentences)
        chosen = np.empty(len(rows.words), np.int32)
        for numbers, tokens, piece in pieces(rows):
            chosen[tokens], scores[numbers] = self.model.choose(words, piece, self._network)
        return self._tagged(words.candidates["tag"][chosen], self._lemmas_of(chosen), scores)

    def _tagged(self, full_tags: Array, lemmas: Array, scores: Array) -> Tagged:
        tagset = self.model.tagset
        return Tagged(tagset.column(tagset.columns[0], full_tags).ids, lemmas, scores, full_tags)

    def attested(self, word: str) -> float:
        """Return a word's count in the training corpus, or infinity if the dictionary has it."""
        with self._lock:
            analyse = self.model.finder.analyse if self.model.passes else None
            if analyse and analyse(word):
                return math.inf
        return sum(reading.times for reading in self.model.lexicon.readings(fold(word)))

    def look_up(self, sentences: Sentences) -> tuple[WordTable, Sentences]:
        """Add the sentences' new words to this tagger's `WordTable`.

        Return the table, and the sentences with each word id replaced by its row number there.
        """
        with self._lock:
            self._rows = _grown(self._rows, len(self.vocabulary))
            new = np.unique(sentences.words[self._rows[sentences.words] < 0])
            if len(new):
                spellings = named(self.vocabulary.words, new)
                table, lemmas = self.model.analyser.analyse(spellings)
                self._words.extend(table)
                self._rows[new] = len(self._spellings) + np.arange(len(new))
                self._spellings += spellings
                self._lemma_texts += lemmas
            return self._words.table, Sentences(self._rows[sentences.words], sentences.offsets)

    def _lemmas_of(self, chosen: Array) -> Array:
        with self._lock:
            words, guess = self._words.table, self.model.guess_lemma
            self._lemma_ids = _grown(self._lemma_ids, len(words.candidates))
            new = np.unique(chosen[self._lemma_ids[chosen] < 0])
            rows = owners_at(words.offsets, new)
            tags = words.candidates["tag"][new]
            self._lemma_ids[new] = self.lemmas.add(
                self._lemma_texts[entry] or guess(self._spellings[row], tag)
                for entry, row, tag in zip(new.tolist(), rows.tolist(), tags.tolist())
            )
            return self._lemma_ids[chosen]


def _unigrams(model: TagModel, lemmas: Vocabulary, words: list[str]) -> Array:
    pairs = [_commonest(model, word) for word in words]
    tags = np.array([tag for tag, _ in pairs], np.int32)
    return np.column_stack([tags, lemmas.add(lemma for _, lemma in pairs)])


def _commonest(model: TagModel, word: str) -> tuple[int, str]:
    """Return the full tag and the lemma that the unigram tagger gives a word.

    The word's commonest XPOS is chosen first, then the commonest UPOS and FEATS to go with it, and
    then the lemma. An unknown word gets ``<UNK>`` and is its own lemma.
    """
    readings = model.lexicon.readings(fold(word))
    readings = [reading for reading in readings if reading.form == word] or readings
    if not readings:
        return len(model.tagset) - 1, word
    names, counts, by_name = model.tagset.tags, Counter[int](), Counter[str]()
    for reading in readings:
        counts[reading.tag] += reading.times
        by_name[names[reading.tag]] += reading.times
    tag = max(counts, key=lambda tag_id: (by_name[names[tag_id]], counts[tag_id]))
    lemma = next(reading.lemma for reading in readings if reading.tag == tag)
    return tag, word if lemma == MISSING else lemma
