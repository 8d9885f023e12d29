"""Morphology: the Polish dictionary, positional tags, agreement and facts of spelling.

Only `Dictionary` needs morfeusz2; tags and agreement work without it.
"""

from smt.morphology.bits import CASE, GENDER, NUMBER, PERSON, agreement, grammar, grammar_table
from smt.morphology.dictionary import Analysis, Dictionary, Form
from smt.morphology.tags import (
    CATEGORIES,
    GLUE,
    WITH_FEATS,
    Tag,
    class_of,
    convert_tag,
    detect_tagset,
    parse_tag,
)

__all__ = [
    "CASE",
    "CATEGORIES",
    "GENDER",
    "GLUE",
    "NUMBER",
    "PERSON",
    "WITH_FEATS",
    "Analysis",
    "Dictionary",
    "Form",
    "Tag",
    "agreement",
    "class_of",
    "convert_tag",
    "detect_tagset",
    "grammar",
    "grammar_table",
    "parse_tag",
]
