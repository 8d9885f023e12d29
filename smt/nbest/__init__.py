"""This package reads n-best lists, sources and references as arrays of word ids."""

from typing import TYPE_CHECKING

from features.lazy import lazy_exports
from smt.text.sentences import Sentences, read_text
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.nbest.lists import Hypothesis, Lists
    from smt.nbest.reader import Nbest, read_nbest

__all__ = ["Hypothesis", "Lists", "Nbest", "Sentences", "Vocabulary", "read_nbest", "read_text"]
_HOMES = {"Nbest": "reader", "read_nbest": "reader"}
_HOMES |= dict.fromkeys(["Hypothesis", "Lists"], "lists")
__getattr__ = lazy_exports(__name__, _HOMES)
