"""Everything that depends on a word alone: facts for templates, and its candidate tags."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of
from smt.corpus import MISSING
from smt.morphology import CASE, CATEGORIES, Analysis, grammar, grammar_table, parse_tag
from smt.tagging.designs import Anchor
from smt.tagging.lexicon import Lexicon, fold
from smt.tagging.spelling import SPELLING_FACTS, hash_columns, spelling_facts
from smt.tagging.tagset import FEW_TAGS, word_class

#: The likeliest word class; after a first pass, the class of its guess, and the guess in full.
TAG_FACTS = ("likely", "guess", "guess_case", "guess_grammar")
#: ``tags`` and ``cases`` are sets of possible ones, and ``relatives`` has the tags of the words
#: that are this one less a few last letters.
FACTS = (*SPELLING_FACTS, "tags", "cases", "lemma", "relatives", *TAG_FACTS)
#: In a word's roles, that it has them by its spelling, whatever its tag.
NAMED_BY_ANCHOR = 1 << 62

#: A candidate that only the training corpus proposes.
FROM_CORPUS = 0
_FROM_ANYWHERE, _FROM_DICTIONARY, _FROM_GUESS = 1, 2, 32
#: The corpus' tags of a word this frequent are facts about it; a rarer word's would be the answer.
_TRUSTED = 4
#: A word this frequent has shown all its tags.
_FREQUENT = 50
_MOST_GUESSES, _LEAST_SHARE = 40, 0.001
_ONLY_CASE = {grammar(f":{case}"): case for case in CATEGORIES["case"]}
_NAME_KINDS = {"nazwisko": 2, "imię": 3, "nazwa_geograficzna": 4}

CANDIDATE = np.dtype(
    [(name, np.int32) for name in ("tag", "count", "lemma_count", "source")]
    + [("lemma", np.uint32)]
)
#: While a word is described, each of its candidates is a list of those fields.
_TAG, _COUNT, _LEMMA_COUNT, _SOURCE, _LEMMA = range(5)


class Words(NamedTuple):
    """A row for each word."""

    facts: Array  # uint32 (words, FACTS)
    roles: Array  # int64, see `find_neighbours`
    totals: Array  # int32, its count in the corpus
    grammars: Array  # uint32, the union of its tags' grammars
    cells: Array  # uint64, the union of its tags' cells
    guesses: Array  # int32, its tag in a first pass, or -1
    offsets: Array  # int64, into the candidates
    candidates: Array  # CANDIDATE

    @classmethod
    def outside(cls) -> Words:
        """A table with only the row for `OUTSIDE`, which has no facts and no candidates."""
        nothing = [np.zeros(1, dtype) for dtype in (np.int64, np.int32, np.uint32, np.uint64)]
        facts, offsets = np.zeros((1, len(FACTS)), np.uint32), np.zeros(2, np.int64)
        guesses = np.full(1, -1, np.int32)
        return cls._make([facts, *nothing, guesses, offsets, np.empty(0, CANDIDATE)])


class GrowingWords:
    """A table with room to spare, so that adding words does not copy the earlier ones each time."""

    def __init__(self) -> None:
        self.table = self._room = Words.outside()

    def extend(self, more: Words) -> None:
        """Tables that were handed out before stay as they are."""
        more = more._replace(offsets=self.table.offsets[-1] + more.offsets[1:])
        rooms, filled = [], []
        for room, old, new in zip(self._room, self.table, more):
            size = len(old) + len(new)
            if size > len(room):
                room = np.empty((2 * size, *old.shape[1:]), old.dtype)
                room[: len(old)] = old
            room[len(old) : size] = new
            rooms.append(room)
            filled.append(room[:size])
        self._room, self.table = Words._make(rooms), Words._make(filled)


def cell_table(tags: Sequence[str]) -> Array:
    """A bit for each tag's number, case and gender together. The vocative counts as nominative."""
    numbers, cases, genders = (CATEGORIES[name] for name in ("number", "case", "gender"))
    cells = np.zeros(len(tags), np.uint64)
    for at, tag in enumerate(map(parse_tag, tags)):
        if tag.number and tag.case and tag.gender:
            row = numbers.index(tag.number) * 6 + cases.index(tag.case) % 6
            cells[at] = 1 << row * len(genders) + genders.index(tag.gender)
    return cells


class Describer:
    """Describes words from the lexicon and, if there is one, a dictionary."""

    def __init__(
        self,
        tags: list[str],
        lexicon: Lexicon,
        anchors: Sequence[Anchor],
        analyse: Callable[[str], list[Analysis]] | None,
    ) -> None:
        self.tags, self.lexicon, self.analyse = tags, lexicon, analyse
        self.grammars, self.cells = grammar_table(tags), cell_table(tags)
        self._ids = {tag: at for at, tag in enumerate(tags)}
        self._classes = list(map(word_class, tags))
        self._tag_hashes = hash_names(tags)
        self._anchors = [(set(each.finds.split()), set(each.stops.split())) for each in anchors]
        self._named_by_anchors = set().union(*chain.from_iterable(self._anchors))
        self._roles = functools.cache(self._find_roles)
        cases = self.grammars & CASE
        facts = [hash_names(self._classes), self._tag_hashes, cases, self.grammars]
        self.tag_facts = np.column_stack(facts)
        self.tag_roles = np.array(list(map(self._roles, repeat(""), self._classes, cases.tolist())))
        is_open = len(tags) <= FEW_TAGS and not analyse
        self._open_rows = [[tag, 0, 0, _FROM_ANYWHERE, ""] for tag in range(len(tags) * is_open)]
        self._lemma_counts: Counter[tuple[str, str]] = Counter()
        if analyse:
            readings = zip(lexicon.lemmas, lexicon.tags.tolist(), lexicon.counts.tolist())
            for lemma, tag, count in readings:
                self._lemma_counts[lemma, self._classes[tag]] += count

    def describe(self, words: Sequence[str]) -> tuple[Words, list[str]]:
        """The words' rows, and each candidate's lemma, which is empty if it must be guessed."""
        rows: list[list] = []
        sizes, named, anchor_names = [], [], []
        for word in words:
            folded = fold(word)
            found = self._candidates(word, folded)
            rows += found
            sizes.append(len(found))
            named.append(self._named_facts(folded, found))
            anchor_names.append(folded if folded in self._named_by_anchors else "")
        *numbers, lemmas = zip(*rows)
        distinct = dict.fromkeys(lemmas)
        lemma_hashes = list(map(dict(zip(distinct, hash_names(distinct).tolist())).get, lemmas))
        candidates = np.empty(len(rows), CANDIDATE)
        for field, column in zip(CANDIDATE.names or (), [*numbers, lemma_hashes]):
            candidates[field] = column
        offsets = offsets_of(np.array(sizes))
        starts, tags, sources = offsets[:-1], candidates["tag"], candidates["source"]
        totals = np.add.reduceat(candidates["count"], starts, dtype=np.int32)
        is_sure = (sources >= _FROM_DICTIONARY) & (sources < _FROM_GUESS)
        is_sure |= np.repeat(totals >= _TRUSTED, sizes) & (candidates["count"] > 1)
        grammars = np.bitwise_or.reduceat(self.grammars[tags] * is_sure, starts)
        tag_sets = np.bitwise_xor.reduceat(self._tag_hashes[tags] * is_sure, starts)
        by_name = list(zip(*named))
        facts = [spelling_facts(words), tag_sets, grammars & CASE, hash_columns(by_name)]
        facts.append(np.zeros((len(words), len(TAG_FACTS) - 1), np.uint32))
        roles = map(self._roles, anchor_names, by_name[-1], (grammars & CASE).tolist())
        described = Words(
            np.ascontiguousarray(np.column_stack(facts), np.uint32),
            np.fromiter(roles, np.int64, len(words)),
            totals,
            grammars,
            np.bitwise_or.reduceat(self.cells[tags] * is_sure, starts),
            np.full(len(words), -1, np.int32),
            offsets,
            candidates,
        )
        return described, list(lemmas)

    def _candidates(self, word: str, folded: str) -> list[list]:
        """Rows of `CANDIDATE`, with the lemma as a string. A tag has only its best lemma."""
        found: dict[int, list] = {}
        for analysis in self.analyse(word) if self.analyse else ():
            if (tag := self._ids.get(analysis.tag)) is not None:
                lemma, is_marked = analysis.lemma, bool(analysis.qualifiers)
                times = self._lemma_counts.get((lemma, self._classes[tag]), 0)
                is_name = lemma[0].isupper()
                source = _FROM_DICTIONARY + 2 * is_marked + (is_name != word[0].isupper())
                source += 4 * _NAME_KINDS.get(analysis.name, is_name)
                rival = found.get(tag)
                if not rival or (times, -source) > (rival[_LEMMA_COUNT], -rival[_SOURCE]):
                    found[tag] = [tag, 0, times, source, lemma]
        is_known, total = bool(found), 0
        readings = self.lexicon.readings(folded)
        for form, tag, lemma, times in sorted(readings, key=lambda each: each.form != word):
            row = found.setdefault(tag, [tag, 0, 0, FROM_CORPUS, ""])
            if not row[_COUNT] and lemma != MISSING and (form == word or not row[_LEMMA]):
                row[_LEMMA] = lemma
                row[_LEMMA_COUNT] = self._lemma_counts.get((lemma, self._classes[tag]), 0)
            row[_COUNT] += times
            total += times
        if not is_known and total < _FREQUENT and self._open_rows:
            opened = list(self._open_rows)
            for tag, row in found.items():
                row[_SOURCE], opened[tag] = _FROM_ANYWHERE, row
            return opened
        if not is_known and total < _FREQUENT:
            for tag, source in self._guesses(word):
                found.setdefault(tag, [tag, 0, 0, source, ""])[_SOURCE] = source
        return list(found.values())

    def _guesses(self, word: str) -> list[tuple[int, int]]:
        shares = self.lexicon.guess_tags(word, len(self.tags))
        likely = np.flatnonzero(shares >= min(_LEAST_SHARE, shares.max()))
        best = likely[np.argsort(-shares[likely], kind="stable")[:_MOST_GUESSES]].tolist()
        return [(tag, _FROM_GUESS - int(math.log2(shares[tag]))) for tag in best]

    def _named_facts(self, folded: str, candidates: list[list]) -> tuple[str, str, str]:
        is_trusted = sum([row[_COUNT] for row in candidates]) >= _TRUSTED
        usable = [row for row in candidates if is_trusted or row[_SOURCE] >= _FROM_DICTIONARY]
        lemma, likely = folded, ""
        if usable:
            # Counts of 1 are left out: in training they may be the token itself.
            best = max(usable, key=lambda it: (it[_COUNT] * is_trusted, max(it[_LEMMA_COUNT], 1)))
            lemma = best[_LEMMA] if is_trusted or best[_SOURCE] < _FROM_GUESS else folded
            likely = self._classes[best[_TAG]]
        if self.analyse:
            return lemma, "", likely
        stems = (folded[:-1], folded[:-2], folded[:-3], folded + "s", folded.rpartition("-")[2])
        relatives = [self.lexicon.likeliest_tag(stem) for stem in stems if stem != folded]
        return lemma, str(relatives), likely

    def _find_roles(self, word: str, likely: str, cases: int) -> int:
        roles = NAMED_BY_ANCHOR if word else 0
        case = _ONLY_CASE.get(cases & ~grammar(":voc"), "")
        names = word, likely, f"{likely}_{case}"
        for at, (finds, stops) in enumerate(self._anchors):
            is_found = finds.isdisjoint(names) == ("not" in finds)
            roles |= (is_found + 2 * (not stops.isdisjoint(names))) << 2 * at
        return roles
