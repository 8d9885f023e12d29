"""This module has the tagger's recurrent network, which gives candidate tags probabilities.

In a tagger with two passes, the network replaces the first pass's CRF, and is more accurate.
"""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, padded_rows, places_in_spans, shuffled_within, take_spans
from learners.model_file import StoredModel
from learners.structured.network import Network, NetworkInput, NetworkLearner, NetworkOptions
from learners.structured.sequence import Lattice
from smt.languages.tagging import NetworkFeatures, TagFeatures
from smt.morphology import Tag, parse_tag
from smt.tagging.lattices import FACTS, LatticeBuilder, WordTable, sure_candidates
from smt.tagging.tagset import Tagset, commonest_attributes
from smt.templates import HERE, TemplateSet, hash_tables
from smt.text.sentences import Sentences

_OPTIONS = NetworkOptions(
    inputs=64,
    units=80,
    feature_dropout=0.25,
    rare=8.0,
    matrix_rate=0.003,
    feature_rate=0.04,
    decay=0.2,
    cloze=0.05,
)
#: A network needs more passes than a CRF does.
_PASSES_IN_EPOCH = 2
_ATTRIBUTES = 112
#: In each pass, half the nouns and adjectives are swapped for others with the same tag.
#: The contexts of unambiguous words then teach too, and no sentence can be learned by heart.
_SWAPPED = 0.5
_MOST_TRAITS = 24


def _traits(tag: Tag) -> set[str]:
    """Return the features that a word gets because it can have this tag.

    They are the word class, the aspect, and pairs of values such as the number with the case.
    """
    telling = (tag.person or tag.gender) if tag.number else tag.case
    pairs = tag.word_class + telling, tag.number + tag.case, tag.number + tag.gender
    return {tag.word_class, tag.aspect, *pairs} - {""}


def _attributes(tag: Tag) -> list[str]:
    pairs = [(tag.word_class, tag.case), (tag.number, tag.case), (tag.number, tag.gender)]
    return [*filter(None, (*tag[:-1], *tag.rest.split(":"))), *map("".join, filter(all, pairs))]


class NetworkReader:
    """A `NetworkReader` turns words and their candidate tags into a `NetworkInput`.

    ``attributes``, from `scored_attributes`, lists the parts of each tag that the network scores.
    """

    def __init__(self, features: NetworkFeatures, tagset: Tagset, attributes: Array) -> None:
        self.features, self.attributes = features, attributes
        self._plan = TemplateSet(features.words).plan(FACTS, [HERE])
        self.builder = LatticeBuilder(TagFeatures([], features.candidates), tagset)
        traits = [_traits(parse_tag(tag)) for tag in tagset.described]
        distinct = sorted(set().union(*traits))
        self._trait_hashes = hash_names(distinct)
        has_trait = [[name in tag_traits for name in distinct] for tag_traits in traits]
        self._traits = np.packbits(np.array(has_trait, bool), axis=1)

    def input_for(self, words: WordTable, sentences: Sentences, lattice: Lattice) -> NetworkInput:
        """Return the network's input for ``sentences``, which hold row numbers of ``words``.

        ``lattice`` is the lattice that `builder` built for the same sentences.
        """
        rows, which = np.unique(sentences.words, return_inverse=True)
        spelled = hash_tables(self._plan, words.facts, rows[:, None].copy())
        features = np.hstack([spelled, self._possible(words, rows)])
        candidates = lattice.candidate_offsets, lattice.labels, lattice.features
        return NetworkInput(sentences.offsets, which, features, *candidates, self.attributes)

    def _possible(self, words: WordTable, rows: Array) -> Array:
        """Return hashed features of the tags that each word in ``rows`` is known to allow."""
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

    def rate(self, words: WordTable, sentences: Sentences) -> tuple[Lattice, Array, Array]:
        """Return a lattice, its candidates' indices in ``words``, and their probabilities."""
        lattice, entries = self.reader.builder.build(words, sentences)
        inputs = self.reader.input_for(words, sentences, lattice)
        return lattice, entries, self.network.probabilities(inputs)

    def to_stored(self) -> StoredModel:
        settings, arrays = self.reader.features._asdict(), {"attributes": self.reader.attributes}
        return StoredModel("tag network", settings, arrays, {"network": self.network.to_stored()})

    @classmethod
    def from_stored(cls, stored: StoredModel, tagset: Tagset) -> TagNetwork:
        attributes = stored.arrays["attributes"].astype(np.int32).reshape(len(tagset), -1).clip(0)
        reader = NetworkReader(NetworkFeatures(**stored.settings), tagset, attributes)
        return cls(reader, Network.from_stored(stored.parts["network"], _ATTRIBUTES))


class TagNetworkTrainer:
    """A `TagNetworkTrainer` trains the tagger's network on randomly varied copies of a corpus.

    It swaps words for others with the same ``gold`` tag, if ``is_open`` is true for that tag.
    """

    def __init__(
        self,
        reader: NetworkReader,
        given: NetworkInput,
        gold: Array,
        is_open: Array,
        epochs: int,
        seed: int,
    ) -> None:
        self._reader, self._given, self._gold = reader, given, gold
        self._may_swap, passes = is_open[gold] & (gold >= 0), epochs * _PASSES_IN_EPOCH
        self._learner = NetworkLearner(_ATTRIBUTES, len(gold), passes, _OPTIONS, seed)
        self._random = np.random.default_rng(seed)

    def learn(self) -> None:
        for _ in range(_PASSES_IN_EPOCH):
            inputs = self._varied()
            correct = inputs.labels == self._gold.repeat(np.diff(inputs.candidate_offsets))
            self._learner.learn(inputs, correct)

    def _varied(self) -> NetworkInput:
        inputs, random, tokens = self._given, self._random, np.arange(len(self._gold))
        is_swapped = self._may_swap & (random.random(len(tokens)) < _SWAPPED)
        donors = np.where(is_swapped, shuffled_within(self._gold, random), tokens)
        candidates, offsets = take_spans(inputs.candidate_offsets, donors)
        return inputs._replace(
            words=inputs.words[donors],
            candidate_offsets=offsets,
            labels=inputs.labels[candidates],
            candidate_features=inputs.candidate_features.take(candidates, axis=0),
        )

    def snapshot(self) -> TagNetwork:
        return TagNetwork(self._reader, self._learner.model())


def scored_attributes(tagset: Tagset, counts: Array) -> Array:
    """Return a matrix with a padded row of attribute ids for each full tag.

    An *attribute* is a part of a tag that the network scores, such as its case, or its number with
    its gender. Only the commonest are kept, going by the tags' ``counts`` in the corpus.
    """
    names = [_attributes(parse_tag(tag)) for tag in tagset.described]
    rows = commonest_attributes(names, counts, _ATTRIBUTES)
    return padded_rows(list(chain(*rows)), list(map(len, rows)), _ATTRIBUTES, np.int32)
