"""A trained tagger's parts, and their stored form."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from features.errors import InputError
from learners.model_file import StoredModel
from learners.structured.sequence import Labels, SequenceModel
from smt.morphology import Analysis, Dictionary
from smt.tagging.designs import Anchor, Design
from smt.tagging.lattices import LatticeBuilder
from smt.tagging.lexicon import Lexicon
from smt.tagging.words import Describer

UNKNOWN = "<UNK>"


@dataclasses.dataclass
class TagModel:
    tags: list[str]
    lexicon: Lexicon
    design: Design
    #: The tagset in which Morfeusz is asked, or None to do without it.
    tagset: str | None
    #: None for the unigram tagger, whose last tag is `UNKNOWN`.
    sequence: SequenceModel | None = None
    analyse: Callable[[str], list[Analysis]] | None = None

    @functools.cached_property
    def describer(self) -> Describer:
        analyse = self.analyse or (Dictionary(self.tagset).analyses if self.tagset else None)
        return Describer(self.tags, self.lexicon, list(self.design.anchors.values()), analyse)

    @functools.cached_property
    def builder(self) -> LatticeBuilder:
        return LatticeBuilder(self.design, self.tags)

    def as_unigram(self) -> TagModel:
        tags = self.tags if self.tags[-1] == UNKNOWN else [*self.tags, UNKNOWN]
        return TagModel(tags, self.lexicon, Design([], [], [], {}), None)

    def to_stored(self) -> StoredModel:
        settings = {"tags": self.tags, "tagset": self.tagset, "design": self.design._asdict()}
        parts, arrays = {"lexicon": self.lexicon.to_stored()}, {}
        if self.sequence:
            attributes, width, classes, edges = self.sequence.labels
            settings["attributes"] = [
                [at for at in row if at < width] for row in attributes.tolist()
            ]
            arrays = {"edges": edges, "edge_classes": classes}
            parts["sequence"] = self.sequence.to_stored()
        return StoredModel("tag model", settings, arrays, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> TagModel:
        _, settings, arrays, parts = stored
        tags, design = settings["tags"], Design(**settings["design"])
        anchors = {name: Anchor(*anchor) for name, anchor in design.anchors.items()}
        lexicon = Lexicon.from_stored(parts["lexicon"], len(tags))
        model = cls(tags, lexicon, design._replace(anchors=anchors), settings["tagset"])
        if "sequence" in parts:
            labels = Labels.of(settings["attributes"], arrays["edges"], arrays["edge_classes"])
            if len(labels.attributes) != len(tags):
                raise InputError("the model's tags are malformed")
            model.sequence = SequenceModel.from_stored(parts["sequence"], labels)
        return model
