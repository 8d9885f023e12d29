"""Whole words from the stems and endings that corpora keep apart: była + m, był + by + ś."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from smt.morphology.dictionary import Form
from smt.morphology.tags import GLUE, convert_tag, parse_tag

_ENDINGS = {"sg": {"pri": "m", "sec": "ś"}, "pl": {"pri": "śmy", "sec": "ście"}}
_SPEAKERS = ("m1", "f", "")  # The other genders share their forms, or do not speak.
_VOWELS = tuple("aeiouy")


def with_clitics(form: Form, tagset: str) -> Iterator[Form]:
    """The whole words made from a form: itself if it can stand alone, and those with clitics.

    >>> stem = Form("była", ("praet:sg:f:imperf",), "", "")
    >>> [word.text for word in with_clitics(stem, "nkjp")]
    ['była', 'byłam', 'byłaś', 'byłaby', 'byłabym', 'byłabyś']
    """
    for suffix, tags in _suffixes(form.tags, form.text[-2:], tagset):
        yield Form(form.text + suffix, tags, form.qualifiers, form.name) if suffix else form


@functools.cache
def _suffixes(tags: tuple[str, ...], end: str, tagset: str) -> list[tuple[str, tuple[str, ...]]]:
    stem, found = parse_tag(tags[0]), []
    if stem.rest != "agl":  # Such as mogł-, which needs an ending.
        found.append(("", tags))
    takes_endings = stem.word_class in ("praet", "winien") and stem.rest != "nagl"
    if takes_endings or (stem.word_class == "comp" and end == "by"):
        found += _with_endings("", tags, end.endswith(_VOWELS))
    if stem.word_class == "praet" and stem.rest != "agl":
        conditional = tuple(tag + GLUE + convert_tag("part", tagset) for tag in tags)
        found += [("by", conditional), *_with_endings("by", conditional, True)]
    return found


def _with_endings(
    suffix: str, tags: tuple[str, ...], after_vowel: bool
) -> Iterator[tuple[str, tuple[str, ...]]]:
    vowel, vocalicity = ("", "nwok") if after_vowel else ("e", "wok")
    for number, endings in _ENDINGS.items():
        speaking = [
            tag
            for tag in tags
            if parse_tag(tag).number in (number, "") and parse_tag(tag).gender in _SPEAKERS
        ]
        for person, ending in endings.items() if speaking else ():
            clitic = f"{GLUE}aglt:{number}:{person}:imperf:{vocalicity}"
            yield suffix + vowel + ending, tuple(tag + clitic for tag in speaking)
