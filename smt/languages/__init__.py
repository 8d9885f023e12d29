"""All that is known of particular languages. Other code asks a `Language`, and names none."""

from __future__ import annotations

from smt.languages.english import ENGLISH
from smt.languages.language import GROUPS, FormRules, FunctionWords, Language, WordClasses
from smt.languages.polish import POLISH

LANGUAGES: list[Language] = [ENGLISH, POLISH]
#: Those with a dictionary of forms. The first is the default for inflection.
INFLECTED = [language for language in LANGUAGES if language.has_dictionary]

_ALL = [Language(), *LANGUAGES]
#: For tags and words of unknown origin: each role's members in any language.
ALL_CLASSES = WordClasses._make(sum(role, ()) for role in zip(*(it.classes for it in _ALL)))
ALL_WORDS = FunctionWords._make(sum(role, ()) for role in zip(*(it.words for it in _ALL)))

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
    """The language of ``lang`` alone, in lower case.

    >>> language_code("PL"), language_code("pl_PL")
    ('pl', 'pl')
    """
    return lang and lang.lower().replace("_", "-").partition("-")[0]


def language_for(lang: str | None) -> Language:
    """The language of a code as users write it. Any code is good, and so is none.

    >>> language_for("pl_PL").words.negation, language_for("en").has_dictionary
    (('nie',), False)
    """
    code = language_code(lang)
    return next((known for known in LANGUAGES if known.code == code), Language(code))
