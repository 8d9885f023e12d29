"""N-best lists, sources and references, as arrays of word ids."""

from smt.nbest.lists import Hypothesis, Links, Lists
from smt.nbest.reader import Nbest, read_nbest
from smt.text.sentences import Sentences, Text, read_text
from smt.text.vocabulary import Vocabulary

__all__ = [
    "Hypothesis",
    "Links",
    "Lists",
    "Nbest",
    "Sentences",
    "Text",
    "Vocabulary",
    "read_nbest",
    "read_text",
]
