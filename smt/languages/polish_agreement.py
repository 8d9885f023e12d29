"""This module holds the rules of agreement that Polish never breaks.

`smt.inflect`, the trained inflector and the post-editor all take them from here.
"""

from __future__ import annotations

from smt.morphology import Tag

#: A noun's adjectives share these categories with it, and so does a surname with a first name.
IN_PHRASE = ("number", "case", "gender")
FIRST_NAME, SURNAME = "imię", "nazwisko"
DIRECT_CASES = ("nom", "acc", "voc")


def agree(one: Tag, other: Tag) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in IN_PHRASE)


def plural_class(count: int) -> str:
    """Return which of three forms a noun takes after a whole number.

    >>> list(map(plural_class, [1, 22, 12, 21]))
    ['one', 'few', 'many', 'many']
    """
    is_few = abs(count) % 10 in (2, 3, 4) and abs(count) % 100 not in (12, 13, 14)
    return "one" if abs(count) == 1 else "few" if is_few else "many"


def counted(count: float, case: str, noun: Tag) -> tuple[str, str]:
    """Return a noun's number and case after a number in digits, in a phrase that has ``case``.

    >>> [counted(count, "nom", Tag("subst", gender="m3")) for count in (1, 22, 25, 0.5)]
    [('sg', 'nom'), ('pl', 'nom'), ('pl', 'gen'), ('sg', 'gen')]
    """
    if count % 1:
        return "sg", "gen"
    kind = plural_class(int(count))
    if kind == "one":
        return "sg", case
    # Men, and the nouns that take collective numerals, never have the form for few: 2 studentów.
    is_few = kind == "few" and noun.gender != "m1" and noun.rest not in ("col", "pt")
    return "pl", "gen" if not count or (case in DIRECT_CASES and not is_few) else case
