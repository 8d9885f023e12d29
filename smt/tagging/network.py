"""A second opinion for the last pass: a recurrent network reads the words and the first guesses."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, owners_of, padded_rows, places_in_spans, take_spans
from learners.model_file import StoredModel
from learners.structured.network import Network, NetworkInput, NetworkLearner, NetworkOptions
from learners.structured.sequence import Lattice
from smt.languages.tagging import NetworkFeatures, TagFeatures
from smt.morphology import Tag, parse_tag
from smt.tagging.labels import commonest_attributes
from smt.tagging.tagset import Tagset
from smt.tagging.words import FACTS, WordTable, sure_candidates
from smt.templates import HERE, TemplateSet, hash_tables
from smt.text.sentences import Sentences

#: Larger ones were no better.
_OPTIONS = NetworkOptions(units=64, hidden=96, dropout=0.2, rare=2.0, matrix_rate=0.003)
_ATTRIBUTES = 112
#: Of the network's log probabilities, beside the CRF's scores.
_WEIGHT = 0.7
#: The share of training sentences whose guesses are hidden, so that it does not just copy them.
_UNGUESSED = 0.5
_MOST_TRAITS = 24


class Guessed(NamedTuple):
    """Sentences after the first pass."""

    words: WordTable
    sentences: Sentences  # As rows of `words`.
    guesses: Array  # Each token's full tag, or -1.
    lattice: Lattice  # Of the last pass.


def _traits(tag: Tag) -> set[str]:
    """What the tag tells of a word that can have it."""
    telling = (tag.person or tag.gender) if tag.number else tag.case
    pairs = tag.word_class + telling, tag.number + tag.case, tag.number + tag.gender
    return {tag.word_class, tag.aspect, *pairs} - {""}


def _attributes(tag: Tag) -> list[str]:
    pairs = [(tag.word_class, tag.case), (tag.number, tag.case), (tag.number, tag.gender)]
    return [*filter(None, (*tag[:-1], *tag.rest.split(":"))), *map("".join, filter(all, pairs))]


class NetworkReader:
    """Makes the network's input. ``attributes`` has a row for each full tag."""

    def __init__(
        self, features: NetworkFeatures, last: TagFeatures, tagset: Tagset, attributes: Array
    ) -> None:
        self.features, self.attributes = features, attributes
        self._plan = TemplateSet(features.words).plan(FACTS, [HERE])
        self._columns = list(map(last.candidates.index, features.candidates))
        tags = list(map(parse_tag, tagset.described))
        views = [(it.word_class, it.case, it.number + it.gender) for it in tags]
        names = [f"guess {at} {view}" for each in views for at, view in enumerate(each)]
        self._guesses = np.pad(hash_names(names).reshape(len(tags), -1), ((1, 0), (0, 0)))
        traits = list(map(_traits, tags))
        distinct = sorted(set().union(*traits))
        self._trait_hashes = hash_names(distinct)
        has_trait = [[name in each for name in distinct] for each in traits]
        self._traits = np.packbits(np.array(has_trait, bool), axis=1)

    def given(self, guessed: Guessed) -> NetworkInput:
        """Tokens with the same word and guess share their features."""
        words, (rows, offsets), guesses, lattice = guessed
        pairs = rows.astype(np.int64) * len(self._guesses) + guesses + 1
        distinct, which = np.unique(pairs, return_inverse=True)
        rows, guesses = np.divmod(distinct, len(self._guesses))
        spelled = hash_tables(self._plan, words.facts, rows.astype(np.int32)[:, None].copy())
        features = np.hstack([spelled, self._possible(words, rows), self._guesses[guesses]])
        by_candidate = lattice.features.take(self._columns, axis=1)
        candidates = lattice.candidate_offsets, lattice.labels, by_candidate
        return NetworkInput(offsets, which, features, *candidates, self.attributes)

    def _possible(self, words: WordTable, rows: Array) -> Array:
        """The hashes of the traits of all the tags that each word surely can have."""
        entries, offsets = take_spans(words.offsets, rows)
        candidates = words.candidates.take(entries)
        is_sure = sure_candidates(candidates, offsets, words.totals[rows])
        packed = self._traits[candidates["tag"]] * is_sure[:, None]
        owners, traits = np.nonzero(np.unpackbits(np.bitwise_or.reduceat(packed, offsets[:-1]), 1))
        places = places_in_spans(offsets_of(np.bincount(owners)))
        hashes, fits = np.zeros((len(rows), _MOST_TRAITS), np.uint32), places < _MOST_TRAITS
        hashes[owners[fits], places[fits]] = self._trait_hashes[traits[fits]]
        return hashes


class TagNetwork(NamedTuple):
    reader: NetworkReader
    network: Network

    def advised(self, guessed: Guessed) -> Lattice:
        """The lattice, with the network's opinion of each candidate."""
        probabilities = self.network.probabilities(self.reader.given(guessed))
        priors = np.float32(_WEIGHT) * np.log(probabilities.astype(np.float32) + np.float32(1e-9))
        return guessed.lattice._replace(priors=priors)

    def to_stored(self) -> StoredModel:
        settings, arrays = self.reader.features._asdict(), {"attributes": self.reader.attributes}
        return StoredModel("tag network", settings, arrays, {"network": self.network.to_stored()})

    @classmethod
    def from_stored(cls, stored: StoredModel, last: TagFeatures, tagset: Tagset) -> TagNetwork:
        attributes = stored.arrays["attributes"].astype(np.int32).reshape(len(tagset), -1).clip(0)
        reader = NetworkReader(NetworkFeatures(**stored.settings), last, tagset, attributes)
        return cls(reader, Network.from_stored(stored.parts["network"], _ATTRIBUTES))


class TagNetworkTrainer:
    """``correct`` marks the candidates of the lattice."""

    def __init__(
        self, reader: NetworkReader, guessed: Guessed, correct: Array, epochs: int, seed: int
    ) -> None:
        self._reader, self._guessed, self._correct = reader, guessed, correct
        self._learner = NetworkLearner(_ATTRIBUTES, len(guessed.guesses), epochs, _OPTIONS, seed)
        self._random = np.random.default_rng(seed)

    def learn(self) -> None:
        offsets, guesses = self._guessed.sentences.offsets, self._guessed.guesses
        is_hidden = (self._random.random(len(offsets) - 1) < _UNGUESSED)[owners_of(offsets)]
        guessed = self._guessed._replace(guesses=np.where(is_hidden, -1, guesses))
        self._learner.learn(self._reader.given(guessed), self._correct)

    def snapshot(self) -> TagNetwork:
        return TagNetwork(self._reader, self._learner.model())


def scored_attributes(tagset: Tagset, counts: Array) -> Array:
    """What the network scores of each full tag, given how often the corpus has each."""
    names = [_attributes(parse_tag(tag)) for tag in tagset.described]
    rows = commonest_attributes(names, counts, _ATTRIBUTES)
    return padded_rows(list(chain(*rows)), list(map(len, rows)), _ATTRIBUTES, np.int32)
