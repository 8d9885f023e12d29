"""This package has the dependency parser, and exports `Trees` for reading any parser's output."""

from typing import TYPE_CHECKING

from features.lazy import lazy_exports
from smt.trees import Trees, read_trees

if TYPE_CHECKING:
    from smt.parsing.model import BoundParser
    from smt.parsing.parser import Parser

__all__ = ["BoundParser", "Parser", "Trees", "read_trees"]
_HOMES = {"BoundParser": "model", "Parser": "parser"}
__getattr__ = lazy_exports(__name__, _HOMES)
