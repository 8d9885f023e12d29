"""Dependency parsing, and trees from any parser as phrases, heads and chunks."""

from typing import TYPE_CHECKING

from features.lazy import lazy_exports
from smt.trees.phrases import Trees
from smt.trees.reading import Annotation, read_trees

if TYPE_CHECKING:
    from smt.parsing.model import Parsed, ParseSession
    from smt.parsing.parser import Parser

__all__ = ["Annotation", "ParseSession", "Parsed", "Parser", "Trees", "read_trees"]
_HOMES = {"ParseSession": "model", "Parsed": "model", "Parser": "parser"}
__getattr__ = lazy_exports(__name__, _HOMES)
