"""Notices references that were not tokenized as the translations were."""

from __future__ import annotations

from collections.abc import Sequence

from smt.corpus.text import ATTACHED_MARK, count_marks

__all__ = ["ATTACHED_MARK", "looks_untokenized"]


def looks_untokenized(references: Sequence[str], hypotheses: Sequence[str]) -> bool:
    """Whether punctuation clings to words in the references, but not in the hypotheses.

    >>> looks_untokenized(["Yes, it is."], ["yes , it is ."])
    True
    """
    attached, detached = count_marks(references)
    if attached <= max(1, 4 * detached):
        return False
    our_attached, our_detached = count_marks(hypotheses)
    return our_detached > max(1, 4 * our_attached)
