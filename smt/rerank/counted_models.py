"""What a reranker learns from a text by counting, before it learns any weight."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.model_file import StoredModel
from smt.data.aligner import Aligner
from smt.rerank.strengths import Strengths
from smt.text.language_model import LanguageModel


class CountedModels(NamedTuple):
    language_models: Mapping[str, LanguageModel] = {}  # By what they know of each word.
    frequent_words: Array = np.empty(0, np.uint32)  # Hashes, in lower case.
    lexicons: Mapping[str, Aligner] = {}  # By direction.
    has_readings: bool = False  # Whether the text could be given lemmas and tags.
    strengths: Strengths | None = None  # Of merged systems.

    def to_stored(self) -> StoredModel:
        names = {"language_models": [*self.language_models], "lexicons": [*self.lexicons]}
        settings = {**names, "has_readings": self.has_readings}
        parts = {name: model.to_stored() for name, model in self.language_models.items()}
        parts |= {name: lexicon.to_stored() for name, lexicon in self.lexicons.items()}
        parts |= {"strengths": self.strengths.to_stored()} if self.strengths else {}
        return StoredModel("knowledge", settings, {"frequent_words": self.frequent_words}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> CountedModels:
        names, parts = stored.settings, stored.parts
        return cls(
            {name: LanguageModel.from_stored(parts[name]) for name in names["language_models"]},
            stored.arrays["frequent_words"],
            {name: Aligner.from_stored(parts[name]) for name in names["lexicons"]},
            stored.settings["has_readings"],
            Strengths.from_stored(parts["strengths"]) if "strengths" in parts else None,
        )
