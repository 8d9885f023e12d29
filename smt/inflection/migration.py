"""Inflectors of earlier versions, as today's would store them."""

from __future__ import annotations

import numpy as np

from learners.model_file import StoredModel
from smt.inflection.guessing import Precedents
from smt.paradigms.choices import ChoiceTemplates, migrated


def migrated_inflector(stored: StoredModel, version: int) -> StoredModel:
    if version == 1:
        stored = _in_one_notation(stored)
    weights = stored.parts["weights"]
    if weights.kind == "ensemble":  # Every slot of its table had an embedding.
        rows = len(weights.arrays["embeddings"])
        arrays = {**weights.arrays, "slots": np.arange(rows, dtype=np.uint32)}
        parts = {**weights.parts, "network": StoredModel("network", {"slots": rows}, arrays)}
        weights = weights._replace(arrays={}, parts=parts)
    return stored._replace(parts={"weights": weights, "precedents": Precedents().to_stored()})


def _in_one_notation(stored: StoredModel) -> StoredModel:
    old, weights = stored.settings, stored.parts["weights"]
    if old["learner"] == "ensemble":
        embedded = list(map(migrated, weights.settings["embedded"]))
        weights = weights._replace(settings={"embedded": embedded})
    settings = {
        "options": {"learner": old["learner"]},
        "tagset": old["tagset"],
        "templates": ChoiceTemplates(**old["templates"]).migrated()._asdict(),
    }
    return stored._replace(settings=settings, parts={"weights": weights})
