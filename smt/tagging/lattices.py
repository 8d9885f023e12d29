"""This module turns sentences into a lattice of candidate tags, with their features.

A `WordTable` has a row for each word, with everything that depends on that word alone. A
`LatticeBuilder` makes a lattice from such rows.

A tagger may tag the text twice, in two *passes*. The first pass leaves a *shortlist*: a `WordTable`
with a row for each token, which holds the token's likely tags and the best of them. The second pass
then has few candidates to weigh, and sees the probable tags of a token's neighbours.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import hash_names, interact
from features.kernels import Array, jit, kernel
from features.spans import offsets_of
from learners.structured.sequence import Lattice
from smt.languages.tagging import NearestWord, TagFeatures
from smt.morphology import CASE, CATEGORIES, agreement, class_of, grammar, grammar_table, parse_tag
from smt.morphology.spelling import SPELLING_FACTS, fold, spelling_facts
from smt.morphology.tags import cell_table
from smt.tagging.lexicon import (
    CANDIDATE,
    CORPUS,
    DICTIONARY,
    SUFFIX,
    CandidateFinder,
    TagCandidate,
    candidate_records,
)
from smt.tagging.tagset import Tagset
from smt.templates import BARRIER, WANTED, TemplateSet, follow_links, hash_tables, with_seed_of
from smt.text.sentences import Sentences

#: ``likely`` is the likeliest word class. After a first pass it is the class of that pass's guess,
#: and the other three facts are the guessed tag, its case and its grammar.
TAG_FACTS = ("likely", "guess", "guess_case", "guess_grammar")
#: ``tags`` and ``cases`` are the sets that a word may have. ``relatives`` has the tags of related
#: spellings, such as the word without its last letters. ``kin`` has the class, gender and aspect of
#: the word with the longest shared prefix, and ``kinship`` says by how many letters the two differ.
FACTS = (*SPELLING_FACTS, "tags", "cases", "lemma", "relatives", "kin", "kinship", *TAG_FACTS)
#: The row for what lies beyond a sentence, and for a link that finds nothing.
OUTSIDE = 0
#: The offsets that templates may use.
STEPS = range(-3, 4)

#: A word this frequent has its corpus tags as features. For a rarer word they would leak the label.
_TRUSTED = 4
_ONLY_CASE = {grammar(f":{case}"): case for case in CATEGORIES["case"]}


class WordTable(NamedTuple):
    """A `WordTable` has a row for each word, with the word's facts and its candidate tags.

    The *facts* are the values that feature templates read, such as the hash of the word's suffix.
    `FACTS` names them.
    """

    facts: Array  # uint32 (words, FACTS)
    roles: Array  # int64, see `follow_links`
    is_link_word: Array  # bool, whether a link names the word, so that its roles ignore guesses
    totals: Array  # int32, its count in the corpus
    grammars: Array  # uint32, the union of its tags' grammars
    cells: Array  # uint64, the union of its tags' cells
    guesses: Array  # int32, its tag in a first pass, or -1
    offsets: Array  # int64, into the candidates
    candidates: Array  # CANDIDATE


def sure_candidates(candidates: Array, offsets: Array, totals: Array) -> Array:
    """Return a mask of the candidate tags that are well attested for their words.

    A tag qualifies if the dictionary gives it. It also qualifies if the corpus has the word at
    least `_TRUSTED` times, and at least twice with this tag. ``totals`` has the words' counts.
    """
    is_sure = np.repeat(totals >= _TRUSTED, np.diff(offsets)) & (candidates["count"] > 1)
    return is_sure | (candidates["origin"] == DICTIONARY)


class GrowingTable:
    """A `GrowingTable` is a `WordTable` with spare capacity, so appending words is cheap."""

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
        """Append the rows of ``more``. Tables that were handed out earlier stay unchanged."""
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
    """A `WordAnalyser` finds words' candidate tags and `FACTS`, as rows of a `WordTable`.

    ``links`` are the searches for nearby words that the feature templates use. The analyser marks
    the words and the tags that each search looks for or stops at.
    """

    def __init__(self, finder: CandidateFinder, links: Iterable[NearestWord]) -> None:
        self._finder, tags = finder, finder.tagset.described
        self._grammars, self._cells = grammar_table(tags), cell_table(tags)
        self._tag_hashes = hash_names(finder.tagset.names)
        kinds = (f"{tag.word_class} {tag.gender} {tag.aspect}" for tag in map(parse_tag, tags))
        self._kinds = hash_names([*kinds, ""])
        self._links = [(set(link.finds.split()), set(link.stops.split())) for link in links]
        self._link_words = set().union(*chain.from_iterable(self._links))
        self._roles = functools.cache(self._find_roles)
        cases = self._grammars & CASE
        facts = [hash_names(finder.classes), self._tag_hashes, cases, self._grammars]
        self.tag_facts = np.column_stack(facts)
        self.tag_roles = np.array(
            [self._roles("", *pair) for pair in zip(finder.classes, cases.tolist())]
        )

    def analyse(self, words: Sequence[str]) -> tuple[WordTable, list[str]]:
        """Return a `WordTable` of the words, and the lemma of each candidate tag in that table.

        A lemma that is unknown, and must be guessed later, is the empty string.
        """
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
        """Return a word's lemma and class, as far as they can be told without context."""
        usable = [
            candidate
            for candidate in candidates
            if is_trusted or candidate.origin in (DICTIONARY, SUFFIX)
        ]
        if not usable:
            return folded, ""
        # A lemma count of 1 is treated as 0, since in training it may be this very token.
        best = max(usable, key=lambda entry: (entry.count * is_trusted, max(entry.lemma_count, 1)))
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


#: Templates can read these keys of a candidate. ``prior`` is how often the corpus gives the word
#: this tag. ``lemma_prior`` is how common the lemma is, compared with the word's other lemmas.
KEYS = ("tag", "class", "class_case", "lemma", "source", "prior", "lemma_prior")
_CLASS, _TAG_KEYS = 1, 3
_LEMMA, _SOURCE, _PRIOR, _LEMMA_PRIOR = range(_TAG_KEYS, len(KEYS))
_LARGE = 511
#: A count's magnitude is its bit length, which rises by one each time the count doubles.
_MAGNITUDES = np.array([count.bit_length() for count in range(_LARGE + 1)], np.int8)
_HERE = STEPS.index(0)
_CANDIDATE_TEMPLATE = re.compile(
    r"(?P<key>\w*) ?(?:(?P<test>agree|match)@(?P<place>\S+))?(?P<terms>.*)"
)
_FIRST_TAG_FACT = len(FACTS) - len(TAG_FACTS)


class _CandidatePlan(NamedTuple):
    keys: Array  # int64, for each candidate template
    agreeing: Array  # int64, for each candidate template a place, or -1
    uses_guess: Array  # bool, whether agreement is with the place's guess or with all its tags
    tag_keys: Array  # uint32 (tags, _TAG_KEYS)
    grammars: Array  # uint32 (tags,)
    cells: Array  # uint64 (tags,)


@jit
def _magnitude(count: int) -> int:
    return _MAGNITUDES[min(max(count, 0), _LARGE)]


@jit
def _prior(count: int, total: int) -> int:
    """Return a small integer, for use as a feature, that bins ``count / total`` and ``total``."""
    share = 1 + _magnitude(int(2 * total / count)) if count > 0 else 0
    return min(share, 10) * 16 + min(_magnitude(total), 7)


@kernel
def _list_candidates(
    words: WordTable, tokens: Array, gold: Array, offsets: Array, entries: Array
) -> None:
    """Fill ``entries`` with each token's candidate tags, as indices into ``words.candidates``.

    In training, a gold tag is left out if this token is the only evidence that the word can have
    it, since new text would lack such a tag too. A word's only candidate is always kept.
    """
    count = 0
    for token in range(len(tokens)):
        first, last = words.offsets[tokens[token]], words.offsets[tokens[token] + 1]
        for entry in range(first, last):
            candidate = words.candidates[entry]
            is_own = candidate["tag"] == gold[token] and candidate["count"] == 1
            if not (is_own and candidate["origin"] == CORPUS and last - first > 1):
                entries[count] = entry
                count += 1
        offsets[token + 1] = count


class _TokenContexts(NamedTuple):
    neighbours: Array  # The row of the word at each place.
    partners: Array  # The part of each candidate template that depends on the token alone.
    gold: Array
    entries: Array


class _KeyValues(NamedTuple):
    keys: Array  # The value of each of KEYS.
    #: For each template: its key's value, and the grammar and cells to agree with, if any.
    values: Array
    grammars: Array
    cells: Array

    @classmethod
    def of(cls, templates: int) -> _KeyValues:
        values, grammars = np.zeros((2, templates), np.uint32)
        return cls(np.empty(len(KEYS), np.uint32), values, grammars, np.zeros(templates, np.uint64))


@jit
def _find_partners(
    plan: _CandidatePlan, words: WordTable, neighbours: Array, scratch: _KeyValues
) -> None:
    for template in range(len(plan.keys)):
        if plan.agreeing[template] >= 0:
            other = neighbours[plan.agreeing[template]]
            guess = words.guesses[other]
            uses_guess = plan.uses_guess[template] and guess >= 0
            grammar = plan.grammars[guess] if uses_guess else words.grammars[other]
            cells = plan.cells[guess] if uses_guess else words.cells[other]
            scratch.grammars[template], scratch.cells[template] = grammar, cells


@jit
def _hash_features(
    plan: _CandidatePlan, tag: int, partners: Array, scratch: _KeyValues, features: Array
) -> None:
    for template in range(len(plan.keys)):
        scratch.values[template] = scratch.keys[plan.keys[template]]
    grammar, cell = plan.grammars[tag], plan.cells[tag]
    for template in range(len(plan.keys)):  # Without the look-ups above, this loop vectorises.
        shares_cell = (cell & scratch.cells[template]) != 0
        agrees = 2 * agreement(grammar, scratch.grammars[template]) + shares_cell
        keyed = interact(partners[template], scratch.values[template])
        features[template] = interact(keyed, agrees)


@jit
def _lemma_key(plan: _CandidatePlan, candidate: np.void) -> Any:
    return interact(candidate["lemma"], plan.tag_keys[candidate["tag"], _CLASS])


@kernel
def _describe_candidates(
    plan: _CandidatePlan,
    words: WordTable,
    tokens: _TokenContexts,
    lattice: Lattice,
    scratch: _KeyValues,
) -> None:
    """Fill in the label and the hashed features of each candidate in the lattice.

    Some features use counts from the training corpus. In training, those counts leave out the token
    itself, so that they mean the same as on new text.
    """
    offsets, keys = lattice.candidate_offsets, scratch.keys
    for token, gold in enumerate(tokens.gold):
        span, gold_lemma, most = range(offsets[token], offsets[token + 1]), -1, 0
        for at in span:
            candidate = words.candidates[tokens.entries[at]]
            lattice.labels[at] = candidate["tag"]
            if candidate["tag"] == gold:
                gold_lemma = _lemma_key(plan, candidate)
        if len(span) == 1:
            continue
        for at in span:
            candidate = words.candidates[tokens.entries[at]]
            most = max(most, candidate["lemma_count"] - (_lemma_key(plan, candidate) == gold_lemma))
        total = words.totals[tokens.neighbours[token, _HERE]] - (gold >= 0)
        _find_partners(plan, words, tokens.neighbours[token], scratch)
        for at in span:
            candidate, tag = words.candidates[tokens.entries[at]], lattice.labels[at]
            for key in range(_TAG_KEYS):
                keys[key] = plan.tag_keys[tag, key]
            keys[_LEMMA] = _lemma_key(plan, candidate)
            keys[_SOURCE] = candidate["origin"] + candidate["detail"]
            keys[_PRIOR] = _prior(candidate["count"] - (tag == gold), total)
            lemma_count = candidate["lemma_count"] - (keys[_LEMMA] == gold_lemma)
            keys[_LEMMA_PRIOR] = _prior(lemma_count, most)
            _hash_features(plan, tag, tokens.partners[token], scratch, lattice.features[at])


class LatticeBuilder:
    """A `LatticeBuilder` builds lattices of candidate tags from one set of feature templates."""

    def __init__(self, features: TagFeatures, tagset: Tagset) -> None:
        tags = tagset.described
        places = [*map(str, STEPS), *features.links]
        parts = [next(_CANDIDATE_TEMPLATE.finditer(text)) for text in features.candidates]
        if not all(part["key"] in KEYS and part["place"] in (None, *places) for part in parts):
            raise InputError("a candidate's feature uses something unknown")
        # A template's whole text is its hash seed, unless the text ends in an explicit seed.
        partners = [
            part["terms"] if "#" in part[0] else with_seed_of(part[0], part["terms"])
            for part in parts
        ]
        sets = TemplateSet(features.contexts), TemplateSet(partners)
        self._contexts, self._partners = (group.plan(FACTS, places) for group in sets)
        used = {term.place for group in sets for term in group.terms} | {
            part["place"] for part in parts
        }
        self._sides = [link.side * (name in used) for name, link in features.links.items()]
        views = [
            (name, class_of(tag), class_of(tag) + parse_tag(tag).case)
            for name, tag in zip(tagset.names, tags)
        ]
        self._plan = _CandidatePlan(
            np.array([KEYS.index(part["key"]) for part in parts], np.int64),
            np.array(
                [places.index(part["place"]) if part["place"] else -1 for part in parts], np.int64
            ),
            np.array([part["test"] == "match" for part in parts]),
            hash_names(view for row in views for view in row).reshape(-1, _TAG_KEYS),
            grammar_table(tags),
            cell_table(tags),
        )

    def build(
        self, words: WordTable, sentences: Sentences, gold: Array | None = None
    ) -> tuple[Lattice, Array]:
        """Return the sentences' lattice, and its candidates' indices in ``words.candidates``.

        ``sentences`` holds row numbers of ``words``. Give each token's ``gold`` tag if the lexicon
        was counted from these sentences, so that a token's own count can be left out.
        """
        rows = sentences.words
        gold = np.full(len(rows), -1, np.int32) if gold is None else gold
        offsets = np.zeros(len(rows) + 1, np.int64)
        entries = np.empty((words.offsets[1:][rows] - words.offsets[rows]).sum(), np.int32)
        _list_candidates(words, rows, gold, offsets, entries)
        neighbours = follow_links(*sentences, OUTSIDE, STEPS, self._sides, words.roles)
        ambiguous = np.flatnonzero(np.diff(offsets) > 1)  # Other tokens' features are never read.
        contexts = hash_tables(self._contexts, words.facts, neighbours, ambiguous)
        partners = hash_tables(self._partners, words.facts, neighbours, ambiguous)
        labels = np.empty(offsets[-1], np.int32)
        features = np.empty((len(labels), partners.shape[1]), np.uint32)
        lattice = Lattice.of(sentences.offsets, offsets, labels, contexts, features)
        tokens = _TokenContexts(neighbours, partners, gold, entries)
        scratch = _KeyValues.of(len(self._plan.keys))
        _describe_candidates(self._plan, words, tokens, lattice, scratch)
        return lattice, entries


class Shortlists(NamedTuple):
    """A `Shortlists` holds each token's candidate tags that survive the first tagging pass."""

    words: WordTable
    sentences: Sentences  # As rows of `words`.
    kept: Array  # The place of each kept candidate in the first pass's lattice.


@kernel
def _keep_likely(
    lattice: Lattice, marginals: Array, least: float, kept: Array, short: WordTable
) -> None:
    count = 0
    for token in range(len(lattice.contexts)):
        first, last = lattice.candidate_offsets[token], lattice.candidate_offsets[token + 1]
        best = first
        for candidate in range(first, last):
            if marginals[candidate] > marginals[best]:
                best = candidate
        for candidate in range(first, last):
            kept[count] = candidate
            count += candidate == best or marginals[candidate] > least
        short.offsets[token + 2], short.guesses[token + 1] = count, lattice.labels[best]


def shortlist(
    analyser: WordAnalyser,
    words: WordTable,
    sentences: Sentences,
    lattice: Lattice,
    entries: Array,
    marginals: Array,
    least: float,
) -> Shortlists:
    """Prune the first tagging pass's lattice to the candidates that the second pass will weigh.

    A token keeps its best candidate, and any other whose probability in ``marginals`` is above
    ``least``. ``lattice`` and ``entries`` are the results of `LatticeBuilder.build`.
    """
    rows = np.append(np.int32(OUTSIDE), sentences.words)
    by_word = set(WordTable._fields) - {"offsets", "candidates"}
    by_token = {name: getattr(words, name).take(rows, axis=0) for name in by_word}
    short = words._replace(offsets=np.zeros(len(rows) + 1, np.int64), **by_token)
    kept = np.empty(len(marginals) + 1, np.int64)
    _keep_likely(lattice, marginals, least, kept, short)
    kept, guesses = kept[: short.offsets[-1]], short.guesses[1:]
    short.facts[1:, _FIRST_TAG_FACT:] = analyser.tag_facts.take(guesses, axis=0)
    np.copyto(short.roles[1:], analyser.tag_roles[guesses], where=~short.is_link_word[1:])
    tokens = Sentences(np.arange(1, len(rows), dtype=np.int32), sentences.offsets)
    return Shortlists(short._replace(candidates=words.candidates.take(entries[kept])), tokens, kept)
