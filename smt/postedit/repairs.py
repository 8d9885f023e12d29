"""Making changes to drafts, and which words may never change."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from features.spans import owners_at
from smt.paradigms.table import Paradigms, cased_like
from smt.postedit.drafts import DraftReader, Drafts
from smt.postedit.proposals import Proposals

_BEFORE_A_SENTENCE = frozenset('.!?…:"„“«-–—(')


class Change(NamedTuple):
    """One word's repair. Lines and words count from 0."""

    line: int
    word: int
    before: str
    after: str
    tag_before: str
    tag_after: str
    confidence: float  # The probability that the new form is right.
    lead: float  # How far that is above the old form's.

    def __str__(self) -> str:
        return (
            f"line {self.line + 1}, word {self.word + 1}: {self.before} ({self.tag_before}) → "
            f"{self.after} ({self.tag_after}), confidence {self.confidence:.2f}"
        )


def changes_of(
    reader: DraftReader, drafts: Drafts, proposals: Proposals, margin: float
) -> Iterator[Change]:
    """The proposals whose lead is above the margin, and whose word may change."""
    paradigms, words, surface = reader.paradigms, drafts.words, drafts.tokens.sentences.words
    picked = np.flatnonzero(proposals.lead > margin)
    tokens = proposals.tokens[picked]
    sentences = owners_at(words.offsets, tokens)
    is_copied = words.facts.get("source_word", words.forms - 1)[tokens] == words.forms[tokens]
    for at, token, sentence, form, old_tag, new_tag, copied in zip(
        picked.tolist(),
        tokens.tolist(),
        sentences.tolist(),
        paradigms.spell(proposals.forms[picked]),
        paradigms.spell(words.facts["tag"][tokens]),
        paradigms.spell(proposals.tags[picked]),
        is_copied.tolist(),
    ):
        word = token - int(words.offsets[sentence])
        previous, before = (reader.vocabulary.words[it] for it in surface[[token - 1, token]])
        after = cased_like(before, form)
        may_be_common = not copied and (not word or previous[-1] in _BEFORE_A_SENTENCE)
        if _may_change(paradigms, before, after, old_tag, may_be_common):
            odds = float(proposals.confidence[at]), float(proposals.lead[at])
            written = reader.tokenizer.spellings.words[drafts.tokens.spellings[token]]
            yield Change(int(drafts.ids[sentence]), word, written, after, old_tag, new_tag, *odds)


def _may_change(
    paradigms: Paradigms, before: str, after: str, tag: str, may_be_common: bool
) -> bool:
    """A capitalised word is a name unless it starts a sentence, and only known names inflect."""
    if tag.startswith(paradigms.language.classes.abbreviation) or any(map(str.isdigit, before)):
        return False
    if before.islower():
        return True
    old, new = (
        {it.lemma for it in paradigms.dictionary.analyses(word)} for word in (before, after)
    )
    return any(may_be_common or not lemma.islower() for lemma in old & new)


def repaired_lines(drafts: Drafts, reader: DraftReader, changes: list[Change]) -> list[str]:
    """Drafts of rising lines with their changes made, and all else as it is written."""
    lines, spellings = list(drafts.lines), reader.tokenizer.spellings.words
    for number, own in groupby(changes, lambda change: change.line):
        at, afters = int(drafts.ids.searchsorted(number)), {it.word: it.after for it in own}
        line, pieces, end = lines[at], [], 0
        tokens = drafts.tokens.spellings[drafts.words.offsets[at] :][: max(afters) + 1]
        for word, token in enumerate(map(spellings.__getitem__, tokens.tolist())):
            start = line.index(token, end)
            pieces += [line[end:start], afters.get(word, token)]
            end = start + len(token)
        lines[at] = "".join([*pieces, line[end:]])
    return lines
