"""This package has the Polish dictionary, and code for tags, agreement and spelling features.

Only `Dictionary` needs morfeusz2; tags and agreement work without it.
"""

from smt.morphology.dictionary import Analysis, Dictionary, Form
from smt.morphology.tags import (
    CASE,
    CATEGORIES,
    GENDER,
    GLUE,
    NUMBER,
    PERSON,
    WITH_FEATS,
    Tag,
    agreement,
    class_of,
    convert_tag,
    detect_tagset,
    grammar,
    grammar_table,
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
