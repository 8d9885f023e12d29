"""This package learns to choose one candidate at each position of a sequence's lattice."""

from learners.structured.sequence.labeler import SequenceLabeler
from learners.structured.sequence.lattice import Beam, Labels, Lattice
from learners.structured.sequence.model import SequenceLearner, SequenceModel, UpdateOptions

Training = UpdateOptions  # Its name in the first release's manual.

__all__ = [
    "Beam",
    "Labels",
    "Lattice",
    "SequenceLabeler",
    "SequenceLearner",
    "SequenceModel",
    "Training",
    "UpdateOptions",
]
