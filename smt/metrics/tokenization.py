"""Notices references that were not tokenized as the translations were."""

from __future__ import annotations

import re
from collections.abc import Sequence

ATTACHED_MARK = re.compile(r"[^\W\d_]{2}[.,!?](?=\s|$)")
_DETACHED_MARK = re.compile(r"\s[.,!?](?=\s|$)")


def looks_untokenized(references: Sequence[str], hypotheses: Sequence[str]) -> bool:
    """Whether punctuation clings to words in the references, but not in the hypotheses.

    >>> looks_untokenized(["Yes, it is."], ["yes , it is ."])
    True
    """
    (attached, detached), (our_attached, our_detached) = (
        [len(mark.findall("\n".join(lines[:1000]))) for mark in (ATTACHED_MARK, _DETACHED_MARK)]
        for lines in (references, hypotheses)
    )
    return attached > max(1, 4 * detached) and our_detached > max(1, 4 * our_attached)
