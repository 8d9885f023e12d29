"""This module has `inflect`, which inflects a Polish phrase with no trained model."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable
from typing import TypeAlias

from features.errors import InputError
from smt.languages.polish_phrases import WantedForm, inflect_phrase

#: A `Report` is called for each word or phrase whose form is in doubt. The call may raise.
Report: TypeAlias = Callable[[InputError], object]

_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "case": {
        "nom": ("nominative", "mianownik"),
        "gen": ("genitive", "dopełniacz"),
        "dat": ("dative", "celownik"),
        "acc": ("accusative", "biernik"),
        "inst": ("instrumental", "ins", "narzędnik"),
        "loc": ("locative", "miejscownik"),
        "voc": ("vocative", "wołacz"),
    },
    "number": {"sg": ("singular", "sing"), "pl": ("plural", "plur")},
}


def warn(error: InputError) -> None:
    """Issue the error as a warning. This is the default ``report`` wherever words are inflected."""
    warnings.warn(str(error), stacklevel=3)


def _value(category: str, name: str) -> str:
    for value, others in _NAMES[category].items():
        if str(name).strip().lower() in (value, *others):
            return value
    raise InputError(f"the {category} is '{name}', not one of {', '.join(_NAMES[category])}")


def request_for(case: str | None, number: str | None, count: float | None) -> WantedForm:
    """Check the arguments of `inflect`, and return them as a `WantedForm`."""
    if count is not None and number is not None:
        raise InputError("a count decides the number, so give only one of them")
    if count is not None and not (isinstance(count, numbers.Number) and math.isfinite(count)):
        raise InputError(f"the count is {count!r}, not a number")
    number = "" if number is None else _value("number", number)
    return WantedForm("nom" if case is None else _value("case", case), number, count)


def inflect(
    text: str,
    case: str | None = None,
    number: str | None = None,
    count: float | None = None,
    report: Report = warn,
) -> str:
    """Return a Polish noun phrase or name, given as ``text`` in the nominative, in another form.

    ``case`` is nom, gen, dat, acc, inst, loc or voc, and ``number`` is sg or pl. With a ``count``,
    the form is the one that follows that number. ``report`` is called with an `InputError` if a
    word is unknown or ambiguous, and the result is then the best guess.

    >>> inflect("czarny kot", case="gen", number="pl"), inflect("lista zakupów", "loc")
    ('czarnych kotów', 'liście zakupów')
    >>> [inflect("nowy plik", count=count) for count in (1, 22, 25)]
    ['nowy plik', 'nowe pliki', 'nowych plików']
    """
    request = request_for(case, number, count)
    if not isinstance(text, str):
        raise InputError(f"the phrase must be a string, not {type(text).__name__}")
    if not text.strip():
        return text
    phrase = inflect_phrase(text, request)
    for doubt in phrase.doubts:
        report(InputError(f"'{text.strip()}': {doubt}"))
    return phrase.text
