"""Reads templates. Models store their text, so it is part of the file format."""

from __future__ import annotations

import re
from typing import NamedTuple

from features.errors import InputError
from features.hashing import hash_names

#: The place of a term without brackets.
HERE = "0"
#: A fact that is 0 everywhere.
ZERO = "0"

_TERM = re.compile(r"(\w+)(?:\[([-+\w.]+)\])?")
_SEED = re.compile(r"(.*?) ?#([0-9]{1,10})")


class Term(NamedTuple):
    """A fact at a place.

    >>> parse_template("word[-1]")[0] == [Term("word", "-1")]
    True
    """

    fact: str
    place: str  # Links joined by dots. Offsets have no plus sign.


def listed(text: str) -> list[str]:
    """The templates of a ``text`` that has commas between them.

    >>> listed("word, tag[-1] tag")
    ['word', 'tag[-1] tag']
    """
    return [" ".join(template.split()) for template in text.split(",")]


def parse_template(template: str, prefix: str = "") -> tuple[list[Term], int]:
    """The terms and the seed: the hash of the text after the prefix, unless it ends in ``#seed``.

    >>> parse_template("tag word[verb.+1] #7")
    ([Term(fact='tag', place='0'), Term(fact='word', place='verb.1')], 7)
    """
    seeded = _SEED.fullmatch(template)
    terms = [_TERM.fullmatch(it) for it in (seeded[1] if seeded else template).split()]
    if not all(terms):
        raise InputError(f"the template '{template}' is malformed")
    seed = int(seeded[2]) % 2**32 if seeded else int(hash_names([prefix + template])[0])
    return [Term(it[1], (it[2] or HERE).replace("+", "")) for it in terms if it], seed


def with_seed_of(old_text: str, template: str) -> str:
    """A ``template`` that hashes as it did under an ``old_text``, for migrating a stored model.

    >>> with_seed_of("bias", "0")
    '0 #2999287691'
    """
    return f"{template} #{hash_names([old_text])[0]}".lstrip()


def with_old_padding(templates: list[str]) -> list[str]:
    """The templates of a tagger or a parser of version 1, so that they hash as they did.

    Each was padded with zeros to the length of the longest. Only a term had brackets.

    >>> with_old_padding(["bias", "word[0]"])
    ['0 #2999287691', 'word[0] #2366326594']
    """
    longest = max((old.count("[") for old in templates), default=0)
    return [
        with_seed_of(old, old.removeprefix("bias") + f" {ZERO}" * (longest - old.count("[")))
        for old in templates
    ]
