"""A trained tagger's parts, and their stored form."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, Lattice, SequenceModel
from smt.languages import Language
from smt.languages.tagging import NearestWord, TagFeatures
from smt.tagging.candidates import CandidateFinder, DictionaryLookup
from smt.tagging.lattices import LatticeBuilder, shortlist
from smt.tagging.lemmas import LemmaGuesser
from smt.tagging.lexicon import TagLexicon
from smt.tagging.network import TagNetwork
from smt.tagging.tagset import Tagset
from smt.tagging.words import WordAnalyser, WordTable
from smt.text.sentences import Sentences

#: The least probability on a shortlist. The network is the surer, so its lists can be shorter.
LEAST_BY_FIRST_PASS, _LEAST_BY_NETWORK = 0.002, 0.02


@dataclasses.dataclass
class TagModel:
    language: Language
    tagset: Tagset
    lexicon: TagLexicon
    #: For each pass. All but the last only make shortlists.
    features: list[TagFeatures] = dataclasses.field(default_factory=list)
    #: The tagset in which the language's dictionary is asked, or None to do without it.
    dictionary_tagset: str | None = None
    #: For each pass. The unigram tagger has none, and its last tag is ``<UNK>``.
    passes: list[SequenceModel] = dataclasses.field(default_factory=list)
    #: It stands in for the first pass, and advises the last.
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
        """From a word and its full tag."""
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
        """The last pass's lattice, and each of its candidates' place in ``words.candidates``."""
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
        """Each token's place in ``words.candidates``, and each sentence's score."""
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
        parts |= {f"pass {at}": each.to_stored() for at, each in enumerate(self.passes, 1)}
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
