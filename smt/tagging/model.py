"""A trained tagger's parts, and their stored form."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from features.errors import InputError
from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, SequenceModel
from smt.corpus.corpus import UNKNOWN
from smt.morphology import Analysis, Dictionary
from smt.tagging.designs import Anchor, Design
from smt.tagging.lattices import LatticeBuilder
from smt.tagging.lexicon import Lexicon
from smt.tagging.shortlists import shortlist
from smt.tagging.words import Describer, Words
from smt.text.sentences import Sentences


@dataclasses.dataclass
class TagModel:
    tags: list[str]
    lexicon: Lexicon
    #: For each pass. All have the same anchors, and all but the last only make shortlists.
    designs: list[Design]
    #: The tagset in which Morfeusz is asked, or None to do without it.
    tagset: str | None
    #: For each pass. The unigram tagger has none, and its last tag is `UNKNOWN`.
    passes: list[SequenceModel] = dataclasses.field(default_factory=list)
    analyse: Callable[[str], list[Analysis]] | None = None

    @functools.cached_property
    def describer(self) -> Describer:
        analyse = self.analyse or (Dictionary(self.tagset).analyses if self.tagset else None)
        return Describer(self.tags, self.lexicon, list(self.designs[0].anchors.values()), analyse)

    @functools.cached_property
    def builders(self) -> list[LatticeBuilder]:
        return [LatticeBuilder(design, self.tags) for design in self.designs]

    @functools.cached_property
    def _quick_passes(self) -> list[SequenceModel]:
        return [model.with_summed_edges() for model in self.passes]

    def choose(self, words: Words, sentences: Sentences) -> tuple[Array, Array]:
        """Each token's place in ``words.candidates``, and each sentence's score."""
        lattice, entries = self.builders[0].build(words, sentences)
        if len(self.passes) > 1:
            marginals = self._quick_passes[0].marginals(lattice)
            short = shortlist(self.describer, words, sentences, lattice, entries, marginals)
            lattice, places = self.builders[1].build(short.words, short.sentences)
            entries = short.entries[places]
        paths = self._quick_passes[-1].decode(lattice)
        return entries[paths.chosen], paths.scores

    def as_unigram(self) -> TagModel:
        tags = self.tags if self.tags[-1] == UNKNOWN else [*self.tags, UNKNOWN]
        return TagModel(tags, self.lexicon, [], None)

    def to_stored(self) -> StoredModel:
        designs = [design._asdict() for design in self.designs]
        settings = {"tags": self.tags, "tagset": self.tagset, "designs": designs}
        parts = {"lexicon": self.lexicon.to_stored()}
        parts |= {f"pass {at}": each.to_stored() for at, each in enumerate(self.passes, 1)}
        if self.passes:
            parts["labels"] = self.passes[0].labels.to_stored()
        return StoredModel("tag model", settings, {}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> TagModel:
        _, settings, _, parts = stored
        tags, designs = settings["tags"], list(map(_design, settings["designs"]))
        lexicon = Lexicon.from_stored(parts["lexicon"], len(tags))
        model = cls(tags, lexicon, designs, settings["tagset"])
        if designs:
            labels = Labels.from_stored(parts["labels"])
            if len(labels.attributes) != len(tags) or len(designs) > 2:
                raise InputError("the model's tags are malformed")
            for number in range(1, len(model.builders) + 1):
                model.passes.append(SequenceModel.from_stored(parts[f"pass {number}"], labels))
        return model


def _design(stored: dict) -> Design:
    anchors = {name: Anchor(*anchor) for name, anchor in stored["anchors"].items()}
    return Design(**{**stored, "anchors": anchors})
