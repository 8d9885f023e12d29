"""The tags that a word may have: from the dictionary, from the corpus, or by its suffix."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from smt.corpus import MISSING
from smt.morphology import Analysis, class_of
from smt.tagging.lexicon import TagLexicon
from smt.tagging.tagset import FEW_TAGS, Tagset
from smt.text.cells import named

DictionaryLookup: TypeAlias = Callable[[str], list[Analysis]]

#: Origins: the training corpus alone, all of a small tagset, the dictionary, and the suffix.
#: Templates see origin plus detail as the ``source``, so each leaves room for its details.
CORPUS, TAGSET, DICTIONARY, SUFFIX = 0, 1, 2, 32
#: A word this frequent has shown all its tags.
_FREQUENT = 50
_MOST_GUESSES, _LEAST_SHARE = 40, 0.001


@dataclasses.dataclass(slots=True)
class TagCandidate:
    tag: int
    origin: int
    #: The lower, the likelier: how odd the dictionary's analysis is, or how rare the suffix's tag.
    detail: int = 0
    lemma: str = ""  # Empty if it must be guessed.
    count: int = 0  # In the corpus, of the word with this tag.
    lemma_count: int = 0  # And of the lemma in this word class.


_NUMBERS = {"tag": "i4", "origin": "i2", "detail": "i2", "count": "i4", "lemma_count": "i4"}
#: A `TagCandidate` for kernels, with the hash of its lemma.
CANDIDATE = np.dtype([*_NUMBERS.items(), ("lemma", "u4")])


def candidate_records(candidates: Sequence[TagCandidate], lemmas: Sequence[str]) -> Array:
    records = np.empty(len(candidates), CANDIDATE)
    for name, dtype in _NUMBERS.items():
        records[name] = np.fromiter(map(attrgetter(name), candidates), dtype, len(records))
    distinct = dict.fromkeys(lemmas)
    hashes = dict(zip(distinct, hash_names(distinct).tolist()))
    records["lemma"] = list(map(hashes.__getitem__, lemmas))
    return records


class CandidateFinder:
    """``name_kinds`` are the kinds of proper names that ``analyse`` tells apart."""

    def __init__(
        self,
        tagset: Tagset,
        lexicon: TagLexicon,
        analyse: DictionaryLookup | None = None,
        name_kinds: Sequence[str] = (),
    ) -> None:
        self.tagset, self.lexicon, self.analyse = tagset, lexicon, analyse
        self.classes = list(map(class_of, tagset.described))
        self._ids: dict[str, list[int]] = {}
        for at, tag in enumerate(tagset.tags):
            self._ids.setdefault(tag, []).append(at)
        # 0 is no name, and 1 a name of any other kind.
        self._name_kinds = {kind: number for number, kind in enumerate(name_kinds, 2)}
        is_open = len(tagset) <= FEW_TAGS and not analyse
        self._any_tag = [TagCandidate(tag, TAGSET) for tag in range(len(tagset))] if is_open else []
        self._lemma_counts: Counter[tuple[str, str]] = Counter()
        if analyse:
            readings = zip(lexicon.lemmas, lexicon.tags.tolist(), lexicon.counts.tolist())
            for lemma, tag, count in readings:
                self._lemma_counts[lemma, self.classes[tag]] += count

    def find(self, word: str, folded: str) -> list[TagCandidate]:
        """One candidate for each tag, with its best lemma. Words may share them: change none."""
        by_tag = self._analysed(word)
        is_in_dictionary = bool(by_tag)
        count = self._add_readings(word, folded, by_tag)
        if is_in_dictionary or count >= _FREQUENT:
            return list(by_tag.values())
        if self._any_tag:
            candidates = list(self._any_tag)
            for tag, seen in by_tag.items():
                seen.origin, candidates[tag] = TAGSET, seen
            return candidates
        shares = self.lexicon.guess_tags(word, len(self.tagset))
        likely = np.flatnonzero(shares >= min(_LEAST_SHARE, shares.max()))
        for tag in likely[np.argsort(-shares[likely], kind="stable")[:_MOST_GUESSES]].tolist():
            guess = by_tag.setdefault(tag, TagCandidate(tag, SUFFIX))
            guess.origin, guess.detail = SUFFIX, -int(math.log2(shares[tag]))
        return list(by_tag.values())

    def _analysed(self, word: str) -> dict[int, TagCandidate]:
        by_tag: dict[int, TagCandidate] = {}
        for lemma, tag_name, qualifiers, name in self.analyse(word) if self.analyse else ():
            if not (full_tags := self._ids.get(tag_name)):
                continue
            tag = full_tags[0] if len(full_tags) == 1 else self._fitting(lemma, full_tags)
            is_name = lemma[0].isupper()
            name_kind = self._name_kinds.get(name, is_name)
            changes_case = is_name != word[0].isupper()
            oddness = 4 * name_kind + 2 * bool(qualifiers) + changes_case
            lemma_count = self._lemma_counts.get((lemma, self.classes[tag]), 0)
            rival = by_tag.get(tag)
            if not rival or (lemma_count, -oddness) > (rival.lemma_count, -rival.detail):
                by_tag[tag] = TagCandidate(tag, DICTIONARY, oddness, lemma, 0, lemma_count)
        return by_tag

    def _fitting(self, lemma: str, full_tags: list[int]) -> int:
        """Of full tags with one XPOS, that most like the lemma's own, or else the usual one."""
        by_lemma, kinds = self._usual_tags
        own, parts = by_lemma.get((lemma, self.classes[full_tags[0]])), self.tagset.parts
        return max(
            full_tags,
            key=lambda it: (
                0 if own is None else -len(parts[it] ^ parts[own]),
                kinds[it, lemma[0].isupper()],
            ),
        )

    @functools.cached_property
    def _usual_tags(self) -> tuple[dict[tuple[str, str], int], Counter[tuple[int, bool]]]:
        """Each lemma's commonest full tag in a class; and how many names and others have each."""
        order = np.argsort(self.lexicon.counts, kind="stable")
        readings = list(zip(named(self.lexicon.lemmas, order), self.lexicon.tags[order].tolist()))
        by_lemma = {(lemma, self.classes[tag]): tag for lemma, tag in readings}
        return by_lemma, Counter((tag, lemma[:1].isupper()) for lemma, tag in readings)

    def _add_readings(self, word: str, folded: str, by_tag: dict[int, TagCandidate]) -> int:
        """Add what the corpus says, this very spelling first. Returns the word's count."""
        readings, total = self.lexicon.readings(folded), 0
        for form, tag, lemma, times in sorted(readings, key=lambda each: each.form != word):
            if (candidate := by_tag.get(tag)) is None:
                candidate = by_tag[tag] = TagCandidate(tag, CORPUS)
            if not candidate.count and lemma != MISSING and (form == word or not candidate.lemma):
                candidate.lemma = lemma
                candidate.lemma_count = self._lemma_counts.get((lemma, self.classes[tag]), 0)
            candidate.count += times
            total += times
        return total
