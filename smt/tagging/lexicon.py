"""This module finds the tags that a word may have: from the dictionary, the corpus or its suffix.

A `TagLexicon` holds what the training corpus says of each word, and guesses for the words that the
corpus lacks. A `CandidateFinder` combines the lexicon with the dictionary.
"""

from __future__ import annotations

import bisect
import dataclasses
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from learners.model_file import StoredModel, pack_strings, unpack_strings
from smt.corpus import MISSING
from smt.morphology import Analysis, class_of
from smt.morphology.spelling import fold, shared_length
from smt.tagging.tagset import FEW_TAGS, Tagset
from smt.text.vocabulary import named

_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"[^\W_]")
_LONGEST_SUFFIX, _SHORTEST_STEM = 5, 3
_MOST_VOTERS = 9
#: Among more examples than this, leaving out a word's own readings makes no difference.
_MANY = 200
#: Unknown words resemble rare ones, so the examples are the rarer nine tenths of the readings,
#: and every reading that is seen at most this often.
_RARE = 5
#: A suffix's own tags outweigh the shorter suffix's tags once it has this many examples.
_SMOOTHING = 4


def endings_of(words: list[str]) -> list[str]:
    """Return a key for each word, such that words with the same ending sort together.

    The key is the word in lower case and backwards, with 0 for every digit: "Cats" gives "Astac".
    Its first character is "0" for a word with digits, "A" for a capitalized word, "a" for any other
    word, and "." for punctuation.
    """
    backwards = _DIGIT.sub("0", fold("\t".join(words)))[::-1].split("\t")[::-1]
    return [_kind(word, ending) + ending for word, ending in zip(words, backwards)]


def _kind(word: str, ending: str) -> str:
    if "0" in ending:
        return "0"
    return "A" if word[:1].isupper() else "a" if _LETTER.search(word) else "."


class Reading(NamedTuple):
    form: str
    tag: int
    lemma: str
    times: int


class TagLexicon:
    """A `TagLexicon` counts the corpus' *readings*, each a form with a tag and a lemma.

    The readings are sorted by the form in lower case (see `fold`), and then from the commonest to
    the rarest.
    """

    def __init__(self, forms: list[str], lemmas: list[str], tags: Array, counts: Array) -> None:
        self.forms, self.lemmas, self.tags, self.counts = forms, lemmas, tags, counts
        self._columns = forms, tags.tolist(), lemmas, counts.tolist()
        folded = fold("\n".join(forms)).split("\n")
        self._ends = dict(zip(folded, range(1, len(forms) + 1)))
        self._starts = dict(zip(self._ends, [0, *self._ends.values()]))
        self._shares = functools.lru_cache(2048)(self._find_shares)
        self._voters = functools.lru_cache(1 << 15)(self._find_voters)

    @classmethod
    def count(cls, tokens: Iterable[tuple[str, int, str]]) -> TagLexicon:
        """Build a lexicon from each token's form, tag and lemma."""
        counted = sorted(Counter(tokens).items(), key=lambda item: (fold(item[0][0]), -item[1]))
        forms, tags, lemmas = map(list, zip(*(reading for reading, _ in counted)))
        counts = np.array([times for _, times in counted], np.int32)
        return cls(forms, lemmas, np.array(tags, np.int32), counts)

    def readings(self, folded: str) -> list[Reading]:
        if folded not in self._starts:
            return []
        start, end = self._starts[folded], self._ends[folded]
        return list(map(Reading, *[column[start:end] for column in self._columns]))

    def likeliest_tag(self, folded: str) -> int | None:
        return self._columns[1][self._starts[folded]] if folded in self._starts else None

    @functools.cached_property
    def _examples(self) -> tuple[list[str], Array, Array]:
        """Return the corpus' rare entries, from which unknown words' tags and lemmas are guessed.

        The result is three parallel sequences: the entries' `endings_of` keys in sorted order,
        their indices in the lexicon, and their tags.
        """
        rare = np.flatnonzero(self.counts <= max(_RARE, np.quantile(self.counts, 0.9)))
        endings = endings_of(named(self.forms, rare))
        order = np.array(sorted(range(len(rare)), key=endings.__getitem__))
        return named(endings, order), rare[order], self.tags[rare[order]]

    def _similar(self, ending: str) -> slice:
        """Return the slice of `_examples` whose `endings_of` keys start with ``ending``."""
        endings = self._examples[0]
        start = bisect.bisect_left(endings, ending)
        return slice(start, bisect.bisect_left(endings, ending + "\U0010ffff", start))

    def examples(self, ending: str) -> tuple[Array, Array]:
        """Return the indices and the tags of the lexicon's rare readings that have this ending.

        ``ending`` is the start of a key from `endings_of`, so it is spelled backwards.
        """
        (_, places, tags), similar = self._examples, self._similar(ending)
        return places[similar], tags[similar]

    @functools.cached_property
    def _sorted(self) -> list[str]:
        return list(self._starts)

    def kin(self, folded: str) -> tuple[int, int]:
        """Find the corpus word, other than ``folded`` itself, with the longest prefix in common.

        Return its likeliest tag, and the number of letters outside that prefix: 5 for "walked" and
        "walking". Both are -1 if no word shares at least `_SHORTEST_STEM` letters.
        """
        words, nearest, longest = self._sorted, (-1, -1), _SHORTEST_STEM - 1
        at = bisect.bisect_left(words, folded)
        after = at + (folded in self._starts)
        for other in sorted(words[max(at - 1, 0) : at] + words[after : after + 1], key=len):
            if (size := shared_length(folded, other)) > longest:
                tag = self._columns[1][self._starts[other]]
                nearest, longest = (tag, len(folded) + len(other) - 2 * size), size
        return nearest

    def _find_shares(self, ending: str, tag_count: int, excluded: range) -> Array:
        """Return each tag's probability among the corpus' rare words that have this ending.

        The probabilities are smoothed with those of the ending that is one letter shorter. The
        lexicon entries in ``excluded`` are not counted, unless the ending is very common.
        """
        _, places, tags = self._examples
        if not ending:
            return np.bincount(tags, minlength=tag_count) / len(tags)
        similar = self._similar(ending)
        if similar.stop - similar.start > _MANY:
            excluded = range(0)
        shorter = (self._find_shares if excluded else self._shares)(
            ending[:-1], tag_count, excluded
        )
        example_tags = tags[similar]
        if excluded:
            example_tags = example_tags[
                (places[similar] < excluded.start) | (places[similar] >= excluded.stop)
            ]
        if not len(example_tags):
            return shorter
        counts = np.bincount(example_tags, minlength=tag_count)
        return (counts + _SMOOTHING * shorter) / (len(example_tags) + _SMOOTHING)

    def guess_tags(self, word: str, tag_count: int) -> Array:
        """Return a probability for each tag, from the word's suffixes.

        The word's own occurrences in the corpus are left out, so that training words are guessed as
        new words are.
        """
        folded = fold(word)
        own_readings = range(self._starts.get(folded, 0), self._ends.get(folded, 0))
        return self._shares(endings_of([word])[0][: 1 + _LONGEST_SUFFIX], tag_count, own_readings)

    def _find_voters(self, ending: str, tag: int) -> list[int]:
        """Sample the rare words with this ending and tag for `guess_lemma`, as lexicon indices."""
        places, tags = self.examples(ending)
        examples = places[tags == tag]
        return examples[:: 1 + len(examples) // _MOST_VOTERS].tolist()

    def guess_lemma(self, word: str, tag: int) -> str:
        """Guess a lemma by analogy with the corpus words that have this tag and end most alike.

        Only taggers stored in a format before version 3 use this. Others use `LemmaGuesser`.
        """
        ending = endings_of([word])[0]
        for size in range(min(len(ending), 1 + _LONGEST_SUFFIX), 0, -1):
            voters = self._voters(ending[:size], tag)
            guesses = [_by_analogy(word, self.forms[at], self.lemmas[at]) for at in voters]
            if any(guesses):
                return max(filter(None, guesses), key=guesses.count)
        return word

    def to_stored(self) -> StoredModel:
        strings = {"forms": pack_strings(self.forms), "lemmas": pack_strings(self.lemmas)}
        return StoredModel("lexicon", {}, {**strings, "tags": self.tags, "counts": self.counts})

    @classmethod
    def from_stored(cls, stored: StoredModel, tag_count: int) -> TagLexicon:
        forms, lemmas = (unpack_strings(stored.arrays[name]) for name in ("forms", "lemmas"))
        tags, counts = (stored.arrays[name].astype(np.int32) for name in ("tags", "counts"))
        is_even = tags.shape == counts.shape == (len(forms),) == (len(lemmas),)
        if not (is_even and tags.min() >= 0 and tags.max() < tag_count and counts.min() > 0):
            raise InputError("the model's lexicon is malformed")
        return cls(forms, lemmas, tags, counts)


def _by_analogy(word: str, form: str, lemma: str) -> str | None:
    """Apply to ``word`` the edit that turns ``form`` into ``lemma``, or return None if it can't."""
    if lemma == MISSING:
        return word
    shared = shared_length(form.lower(), lemma.lower())
    removed, added = form.lower()[shared:], lemma[shared:]
    if not shared or len(word) <= len(removed) or not word.lower().endswith(removed):
        return None
    stem = word[: len(word) - len(removed)]
    return (stem.lower() if lemma.islower() and not form.islower() else stem) + added


DictionaryLookup: TypeAlias = Callable[[str], list[Analysis]]

#: A candidate's origin is the training corpus alone, a small tagset, the dictionary or the suffix.
#: Templates see origin plus detail as the ``source``, so the numbers leave room for the details.
CORPUS, TAGSET, DICTIONARY, SUFFIX = 0, 1, 2, 32
#: A word this frequent has shown all its tags.
_FREQUENT = 50
_MOST_GUESSES, _LEAST_SHARE = 40, 0.001


@dataclasses.dataclass(slots=True)
class TagCandidate:
    tag: int
    origin: int
    #: How odd the dictionary's analysis is, or how rare the tag is for the suffix. Low is likely.
    detail: int = 0
    lemma: str = ""  # Empty if it must be guessed.
    count: int = 0  # How often the corpus has the word with this tag.
    lemma_count: int = 0  # How often the corpus has the lemma in this word class.


_NUMBERS = {"tag": "i4", "origin": "i2", "detail": "i2", "count": "i4", "lemma_count": "i4"}
#: Kernels read a `TagCandidate` as this record, which has the hash of the lemma.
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
    """A `CandidateFinder` lists the tags that a word may have.

    ``analyse`` looks a word up in the language's dictionary, if there is one. ``name_kinds`` are
    the kinds of proper names that this dictionary tells apart.
    """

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
        """Return a `TagCandidate` for each tag that the word may have, with the best known lemma.

        ``folded`` is ``fold(word)``. Words may share candidates, so the caller must not change
        them.
        """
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
        for lemma, tag_name, qualifiers, name, _ in self.analyse(word) if self.analyse else ():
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
        """Choose among ``full_tags`` that share an XPOS, since the dictionary gives only XPOS.

        Prefer the one whose UPOS and FEATS differ least from the lemma's usual ones in the corpus.
        Break ties by taking the commonest.
        """
        by_lemma, kinds = self._usual_tags
        usual, parts = by_lemma.get((lemma, self.classes[full_tags[0]])), self.tagset.parts
        return max(
            full_tags,
            key=lambda tag: (
                0 if usual is None else -len(parts[tag] ^ parts[usual]),
                kinds[tag, lemma[0].isupper()],
            ),
        )

    @functools.cached_property
    def _usual_tags(self) -> tuple[dict[tuple[str, str], int], Counter[tuple[int, bool]]]:
        """Return two tables of corpus statistics, for choosing UPOS and FEATS to go with an XPOS.

        The first maps (lemma, word class) to the full tag of its commonest lexicon entry. The
        second maps (full tag, whether the lemma is capitalized) to the number of such entries.
        """
        order = np.argsort(self.lexicon.counts, kind="stable")
        readings = list(zip(named(self.lexicon.lemmas, order), self.lexicon.tags[order].tolist()))
        by_lemma = {(lemma, self.classes[tag]): tag for lemma, tag in readings}
        return by_lemma, Counter((tag, lemma[:1].isupper()) for lemma, tag in readings)

    def _add_readings(self, word: str, folded: str, by_tag: dict[int, TagCandidate]) -> int:
        """Add the word's tags, lemmas and counts in the corpus to the candidates in ``by_tag``.

        A lemma seen with this exact spelling is preferred. Return how often the corpus has the
        word, in any letter case.
        """
        readings, total = self.lexicon.readings(folded), 0
        for form, tag, lemma, times in sorted(readings, key=lambda reading: reading.form != word):
            if (candidate := by_tag.get(tag)) is None:
                candidate = by_tag[tag] = TagCandidate(tag, CORPUS)
            if not candidate.count and lemma != MISSING and (form == word or not candidate.lemma):
                candidate.lemma = lemma
                candidate.lemma_count = self._lemma_counts.get((lemma, self.classes[tag]), 0)
            candidate.count += times
            total += times
        return total
