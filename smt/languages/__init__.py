"""This package holds all knowledge of particular languages. Other code only asks a `Language`."""

from __future__ import annotations

from smt.languages.english import ENGLISH
from smt.languages.language import GROUPS, FormRules, FunctionWords, Language, WordClasses
from smt.languages.polish import POLISH

LANGUAGES: list[Language] = [ENGLISH, POLISH]
#: The languages with a dictionary of forms. The first is the default for inflection.
INFLECTED = [language for language in LANGUAGES if language.has_dictionary]

_ALL = [Language(), *LANGUAGES]
#: For tags and words of unknown origin: each role's members in any language.
ALL_CLASSES = WordClasses._make(sum(role, ()) for role in zip(*(known.classes for known in _ALL)))
ALL_WORDS = FunctionWords._make(sum(role, ()) for role in zip(*(known.words for known in _ALL)))

__all__ = [
    "ALL_CLASSES",
    "ALL_WORDS",
    "ENGLISH",
    "GROUPS",
    "INFLECTED",
    "LANGUAGES",
    "POLISH",
    "FormRules",
    "FunctionWords",
    "Language",
    "WordClasses",
    "language_code",
    "language_for",
]


def language_code(lang: str | None) -> str | None:
    """Return the language part of the code ``lang``, in lower case and without a region.

    >>> language_code("PL"), language_code("pl_PL")
    ('pl', 'pl')
    """
    return lang and lang.lower().replace("_", "-").partition("-")[0]


def language_for(lang: str | None) -> Language:
    """Return the `Language` of a code as users write it. Any code is accepted, and so is None.

    >>> language_for("pl_PL").words.negation, language_for("en").has_dictionary
    (('nie',), False)
    """
    code = language_code(lang)
    return next((known for known in LANGUAGES if known.code == code), Language(code))
