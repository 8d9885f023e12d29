"""Dependency parsing, and trees from any parser as phrases, heads and chunks."""

from smt.trees.phrases import Trees
from smt.trees.reading import Annotation, read_trees

__all__ = ["Annotation", "Trees", "read_trees"]
