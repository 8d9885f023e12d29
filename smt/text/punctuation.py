"""This module tells raw text from tokenized text, by whether punctuation is attached to words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import regex

# The marks that end a clause in any script. A stop or a colon may as well be part of a word.
_MARK = r"[^\P{Terminal_Punctuation}.:]"
CLOSERS = r"[)…\p{Terminal_Punctuation}\p{Quotation_Mark}]{0,8}"
#: Punctuation that no tokenizer leaves on a word. A stop counts only at the end of a line.
ATTACHED_MARK = regex.compile(
    rf"""
      {_MARK} (?<=[\p{{L}}\p{{M}}].) (?<!&\w{{2,4}};) (?:{CLOSERS}(?!\S) | (?<=[。、，！？；]))
    | \. (?<=(?:\p{{L}}\p{{M}}*\p{{L}}|\p{{Lo}})\p{{M}}*\.) {CLOSERS} [^\S\n]* $
    | [("„“«¿¡] (?<!\S.) \w
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_DETACHED_MARK = regex.compile(rf'(?:{_MARK}|[.()"])(?<!\S.)(?!\S)')


def count_marks(lines: Iterable[str]) -> tuple[int, int]:
    """Return how many punctuation marks are attached to words, and how many stand alone."""
    text = "\n".join(lines)
    return len(ATTACHED_MARK.findall(text)), len(_DETACHED_MARK.findall(text))


def looks_raw(lines: Iterable[str]) -> bool:
    """Return whether more punctuation is attached to words than stands alone, in any script.

    >>> looks_raw(["Yes, it is."]), looks_raw(["yes , Mr. Hare ."]), looks_raw(["देश है।"])
    (True, False, True)
    """
    attached, detached = count_marks(lines)
    return attached > detached


def looks_untokenized(references: Sequence[str], hypotheses: Sequence[str]) -> bool:
    """Return whether punctuation is attached to words in the references but not the hypotheses.

    >>> looks_untokenized(["Yes, it is."], ["yes , it is ."])
    True
    """
    attached, detached = count_marks(references)
    if attached <= max(1, 4 * detached):
        return False
    hypothesis_attached, hypothesis_detached = count_marks(hypotheses)
    return hypothesis_detached > max(1, 4 * hypothesis_attached)
