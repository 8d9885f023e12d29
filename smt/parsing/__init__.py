"""Dependency parsing, and trees from any parser as phrases, heads and chunks."""

from smt.parsing.reading import Annotation, read_trees
from smt.parsing.trees import Trees

__all__ = ["Annotation", "Trees", "read_trees"]
