"""Tokenizes raw text. Tokens are pieces of the text as it stands, so spacing can be restored."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LETTER = r"[\w\u0300-\u036f\u00ad]"  # With combining accents and the soft hyphen.
_ENGLISH_CLITIC = rf"(?:n['’]t|['’](?:s|m|d|re|ve|ll))(?!{_LETTER})"
_WORD = rf"(?:(?!(?<=\w){_ENGLISH_CLITIC}){_LETTER})+"
_TOKEN = re.compile(
    rf"""
      (?:https?://|www\.)\S*[\w/]
    | [\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+
    | &(?:amp|lt|gt|apos|quot|\#\d+);
    | (?:[A-Z]\.){{2,}} | (?:Mrs?|Ms|Dr|e\.g|i\.e)\.
    | \d+(?:[.,:/]\d+)+
    | (?<=\w){_ENGLISH_CLITIC}
    | {_WORD}(?:(?!{_ENGLISH_CLITIC})['’]{_WORD})*
    | \.{{2,}} | -{{2,}} | \S
    """,
    re.VERBOSE,
)
_ATTACHED_MARK = re.compile(r"[^\W\d_]{2}(?:[,;!?](?=\s|$)|\.$)|(?<!\S)[(\"„“]\w")
_DETACHED_MARK = re.compile(r"(?<!\S)[,;!?.()\"](?!\S)")


def split_word(word: str) -> list[str]:
    """The tokens of a run of characters without spaces.

    >>> split_word('("isn\\'t,'), split_word("3,5%"), split_word("Kennedy'ego")
    (['(', '"', 'is', "n't", ','], ['3,5', '%'], ["Kennedy'ego"])
    """
    return [word] if word.isalpha() else _TOKEN.findall(word)


def token_spans(line: str) -> list[tuple[int, int]]:
    """Where each token of a raw line starts and ends.

    >>> token_spans(" Ala,  kot")
    [(1, 4), (4, 5), (7, 10)]
    """
    return [token.span() for token in _TOKEN.finditer(line)]


def looks_raw(lines: Iterable[str]) -> bool:
    """Whether punctuation clings to words more often than it stands alone.

    >>> looks_raw(["Yes, it is."]), looks_raw(["yes , Mr. Hare ."])
    (True, False)
    """
    attached = detached = 0
    for line in map(str.rstrip, lines):
        attached += len(_ATTACHED_MARK.findall(line))
        detached += len(_DETACHED_MARK.findall(line))
    return attached > detached
