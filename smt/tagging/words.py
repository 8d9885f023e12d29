"""Everything that depends on a word alone, as a table with a row for each word."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of
from smt.languages.tagging import NearestWord
from smt.morphology import CASE, CATEGORIES, grammar, grammar_table, parse_tag
from smt.morphology.bits import cell_table
from smt.morphology.spelling import SPELLING_FACTS, fold, spelling_facts
from smt.tagging.candidates import (
    CANDIDATE,
    DICTIONARY,
    SUFFIX,
    CandidateFinder,
    TagCandidate,
    candidate_records,
)
from smt.templates.links import BARRIER, WANTED

#: The likeliest word class; after a first pass, the class of its guess, and the guess in full.
TAG_FACTS = ("likely", "guess", "guess_case", "guess_grammar")
#: ``tags`` and ``cases`` are sets of possible ones, and ``relatives`` has the tags of the words
#: that are this one less a few last letters. ``kin`` has the class and the gender of the word that
#: starts most like it, and ``kinship`` says in how many letters the two differ.
FACTS = (*SPELLING_FACTS, "tags", "cases", "lemma", "relatives", "kin", "kinship", *TAG_FACTS)
#: The row for what lies beyond a sentence, and for a link that finds nothing.
OUTSIDE = 0
#: The offsets that templates may use.
STEPS = range(-3, 4)

#: The corpus' tags of a word this frequent are facts about it; a rarer word's would be the answer.
_TRUSTED = 4
_ONLY_CASE = {grammar(f":{case}"): case for case in CATEGORIES["case"]}


class WordTable(NamedTuple):
    facts: Array  # uint32 (words, FACTS)
    roles: Array  # int64, see `follow_links`
    is_link_word: Array  # bool, whether a link names it, so that its roles ignore any guess
    totals: Array  # int32, its count in the corpus
    grammars: Array  # uint32, the union of its tags' grammars
    cells: Array  # uint64, the union of its tags' cells
    guesses: Array  # int32, its tag in a first pass, or -1
    offsets: Array  # int64, into the candidates
    candidates: Array  # CANDIDATE


def sure_candidates(candidates: Array, offsets: Array, totals: Array) -> Array:
    """Which candidates are facts about their words, and neither guesses nor a token's own tag."""
    is_sure = np.repeat(totals >= _TRUSTED, np.diff(offsets)) & (candidates["count"] > 1)
    return is_sure | (candidates["origin"] == DICTIONARY)


class GrowingTable:
    """A table with room to spare, so that adding words does not copy the earlier ones each time."""

    def __init__(self) -> None:
        self.table = self._room = WordTable(  # Only `OUTSIDE`.
            facts=np.zeros((1, len(FACTS)), np.uint32),
            roles=np.zeros(1, np.int64),
            is_link_word=np.zeros(1, bool),
            totals=np.zeros(1, np.int32),
            grammars=np.zeros(1, np.uint32),
            cells=np.zeros(1, np.uint64),
            guesses=np.full(1, -1, np.int32),
            offsets=np.zeros(2, np.int64),
            candidates=np.empty(0, CANDIDATE),
        )

    def extend(self, more: WordTable) -> None:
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
        self._room, self.table = WordTable._make(rooms), WordTable._make(filled)


class WordAnalyser:
    """Makes rows of a `WordTable`. `tag_facts` and `tag_roles` are what a guess puts in one."""

    def __init__(self, finder: CandidateFinder, links: Iterable[NearestWord]) -> None:
        self._finder, tags = finder, finder.tagset.described
        self._grammars, self._cells = grammar_table(tags), cell_table(tags)
        self._tag_hashes = hash_names(finder.tagset.names)
        kinds = (f"{it.word_class} {it.gender} {it.aspect}" for it in map(parse_tag, tags))
        self._kinds = hash_names([*kinds, ""])
        self._links = [(set(link.finds.split()), set(link.stops.split())) for link in links]
        self._link_words = set().union(*chain.from_iterable(self._links))
        self._roles = functools.cache(self._find_roles)
        cases = self._grammars & CASE
        facts = [hash_names(finder.classes), self._tag_hashes, cases, self._grammars]
        self.tag_facts = np.column_stack(facts)
        self.tag_roles = np.array(
            [self._roles("", *it) for it in zip(finder.classes, cases.tolist())]
        )

    def analyse(self, words: Sequence[str]) -> tuple[WordTable, list[str]]:
        """The words' rows, and each candidate's lemma, which is empty if it must be guessed."""
        folded = list(map(fold, words))
        by_word = list(map(self._finder.find, words, folded))
        offsets, flat = offsets_of(list(map(len, by_word))), list(chain.from_iterable(by_word))
        lemmas = [candidate.lemma for candidate in flat]
        candidates = candidate_records(flat, lemmas)
        totals = np.add.reduceat(candidates["count"], offsets[:-1], dtype=np.int32)
        is_trusted = totals >= _TRUSTED
        is_sure = sure_candidates(candidates, offsets, totals)

        def over_sure_tags(combine: np.ufunc, by_tag: Array) -> Array:
            return combine.reduceat(by_tag[candidates["tag"]] * is_sure, offsets[:-1])

        grammars = over_sure_tags(np.bitwise_or, self._grammars)
        likely_lemmas, classes = zip(*map(self._likeliest, folded, by_word, is_trusted.tolist()))
        facts = np.zeros((len(words), len(FACTS)), np.uint32)
        facts[:, : len(SPELLING_FACTS)] = spelling_facts(words)
        facts[:, FACTS.index("tags")] = over_sure_tags(np.bitwise_xor, self._tag_hashes)
        facts[:, FACTS.index("cases")] = grammars & CASE
        facts[:, FACTS.index("lemma")] = hash_names(likely_lemmas)
        facts[:, FACTS.index("relatives")] = hash_names(map(self._relatives, folded))
        if not self._finder.analyse:
            tags, distances = np.array(list(map(self._finder.lexicon.kin, folded))).T
            facts[:, FACTS.index("kin")] = self._kinds[tags]
            facts[:, FACTS.index("kinship")] = np.digitize(distances, [0, 3, 5, 8])
        facts[:, FACTS.index("likely")] = hash_names(classes)
        link_words = [word if word in self._link_words else "" for word in folded]
        roles = map(self._roles, link_words, classes, (grammars & CASE).tolist())
        table = WordTable(
            facts=facts,
            roles=np.fromiter(roles, np.int64, len(words)),
            is_link_word=np.fromiter(map(bool, link_words), bool, len(words)),
            totals=totals,
            grammars=grammars,
            cells=over_sure_tags(np.bitwise_or, self._cells),
            guesses=np.full(len(words), -1, np.int32),
            offsets=offsets,
            candidates=candidates,
        )
        return table, lemmas

    def _likeliest(
        self, folded: str, candidates: list[TagCandidate], is_trusted: bool
    ) -> tuple[str, str]:
        """A word's lemma and class, as far as they can be told without context."""
        usable = [it for it in candidates if is_trusted or it.origin in (DICTIONARY, SUFFIX)]
        if not usable:
            return folded, ""
        # Counts of 1 are left out: in training they may be the token itself.
        best = max(usable, key=lambda it: (it.count * is_trusted, max(it.lemma_count, 1)))
        lemma = best.lemma if is_trusted or best.origin == DICTIONARY else folded
        return lemma, self._finder.classes[best.tag]

    def _relatives(self, folded: str) -> str:
        if self._finder.analyse:
            return ""
        stems = (folded[:-1], folded[:-2], folded[:-3], folded + "s", folded.rpartition("-")[2])
        return str([self._finder.lexicon.likeliest_tag(stem) for stem in stems if stem != folded])

    def _find_roles(self, word: str, word_class: str, cases: int) -> int:
        case = _ONLY_CASE.get(cases & ~grammar(":voc"), "")
        names, roles = (word, word_class, f"{word_class}_{case}"), 0
        for search, (finds, stops) in enumerate(self._links):
            is_wanted = finds.isdisjoint(names) == ("not" in finds)
            is_barrier = not stops.isdisjoint(names)
            roles |= (WANTED * is_wanted | BARRIER * is_barrier) << 2 * search
        return roles
