"""This package parses dependencies, and shows any parser's trees as phrases, heads and chunks."""

from typing import TYPE_CHECKING

from features.lazy import lazy_exports
from smt.trees import Trees, read_trees

if TYPE_CHECKING:
    from smt.parsing.model import BoundParser
    from smt.parsing.parser import Parser

__all__ = ["BoundParser", "Parser", "Trees", "read_trees"]
_HOMES = {"BoundParser": "model", "Parser": "parser"}
__getattr__ = lazy_exports(__name__, _HOMES)
