"""Sentences of described words as a lattice of candidate tags with their features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import hash_names, interact
from features.kernels import Array, jit, kernel
from learners.structured.sequence import Lattice
from smt.morphology import agreement, grammar_table, parse_tag
from smt.nbest import Sentences
from smt.tagging.designs import Design
from smt.tagging.tagset import word_class
from smt.tagging.templates import OFFSETS, Templates, find_neighbours
from smt.tagging.words import FACTS, FROM_CORPUS, Words, cell_table

#: What a template can say of a candidate. A ``prior`` is how often the corpus gives the word this
#: tag, and a ``lemma_prior`` how common the lemma is beside the word's other lemmas.
KEYS = ("tag", "class", "class_case", "lemma", "source", "prior", "lemma_prior")
_TAG_KEYS = 3
_LEMMA, _SOURCE, _PRIOR, _LEMMA_PRIOR = range(_TAG_KEYS, len(KEYS))
_HERE = OFFSETS.index("0")
_AGREE = re.compile(r"agree@(\S+)")


class _Plan(NamedTuple):
    keys: Array  # int64, for each candidate template
    agreeing: Array  # int64, for each candidate template a place, or -1
    tag_keys: Array  # uint32 (tags, _TAG_KEYS)
    grammars: Array  # uint32 (tags,)
    cells: Array  # uint64 (tags,)
    values: Array  # uint32 (KEYS,), scratch


@jit
def _magnitude(count: int) -> int:
    """0, 1 and 2, then one more each time the count doubles."""
    magnitude = min(count, 2)
    while count > 3:
        count, magnitude = count >> 1, magnitude + 1
    return magnitude


@jit
def _prior(count: int, total: int) -> int:
    share = 1 + _magnitude(2 * total // count) if count > 0 else 0
    return min(share, 10) * 16 + min(_magnitude(max(total, 0)), 7)


@kernel
def _list_candidates(
    words: Words, tokens: Array, gold: Array, offsets: Array, entries: Array
) -> None:
    """A candidate that only this very token put in the lexicon would be missing in new text."""
    count = 0
    for token in range(len(tokens)):
        first, last = words.offsets[tokens[token]], words.offsets[tokens[token] + 1]
        for entry in range(first, last):
            candidate = words.candidates[entry]
            is_own = candidate["tag"] == gold[token] and candidate["count"] == 1
            if not (is_own and candidate["source"] == FROM_CORPUS and last - first > 1):
                entries[count] = entry
                count += 1
        offsets[token + 1] = count


@kernel
def _describe_candidates(
    plan: _Plan,
    words: Words,
    neighbours: Array,
    partners: Array,
    gold: Array,
    entries: Array,
    lattice: Lattice,
) -> None:
    offsets, values = lattice.candidate_offsets, plan.values
    for token in range(len(neighbours)):
        first, last = offsets[token], offsets[token + 1]
        # Counts leave out the training token itself, so that they are worth what they will be.
        gold_lemma, gold_class, most = 0, 0, 0
        for at in range(first, last):
            candidate = words.candidates[entries[at]]
            lattice.labels[at] = candidate["tag"]
            if candidate["tag"] == gold[token]:
                gold_lemma, gold_class = candidate["lemma"], plan.tag_keys[candidate["tag"], 1]
        if last - first == 1:
            continue
        for at in range(first, last):
            candidate = words.candidates[entries[at]]
            is_own = (
                candidate["lemma"] == gold_lemma
                and plan.tag_keys[candidate["tag"], 1] == gold_class
            )
            most = max(most, candidate["lemma_count"] - is_own)
        total = words.totals[neighbours[token, _HERE]] - (gold[token] >= 0)
        for at in range(first, last):
            candidate = words.candidates[entries[at]]
            tag = candidate["tag"]
            for key in range(_TAG_KEYS):
                values[key] = plan.tag_keys[tag, key]
            is_own = candidate["lemma"] == gold_lemma and values[1] == gold_class
            values[_LEMMA] = interact(candidate["lemma"], values[1])
            values[_SOURCE] = candidate["source"]
            values[_PRIOR] = _prior(candidate["count"] - (tag == gold[token]), total)
            values[_LEMMA_PRIOR] = _prior(candidate["lemma_count"] - is_own, most)
            for template in range(len(plan.keys)):
                value = values[plan.keys[template]]
                if plan.agreeing[template] >= 0:
                    other = neighbours[token, plan.agreeing[template]]
                    shares_cell = (plan.cells[tag] & words.cells[other]) != 0
                    agrees = agreement(plan.grammars[tag], words.grammars[other])
                    value = interact(value, 2 * agrees + shares_cell)
                lattice.features[at, template] = interact(partners[token, template], value)


class LatticeBuilder:
    def __init__(self, design: Design, tags: Sequence[str]) -> None:
        places = [*OFFSETS, *design.anchors]
        self._sides = [anchor.side for anchor in design.anchors.values()]
        self._templates = [Templates.of(each, FACTS, places) for each in design[:3]]
        try:
            keys = [KEYS.index(template.split()[0]) for template in design.candidates]
            matches = map(_AGREE.search, design.candidates)
            agreeing = [places.index(match[1]) if match else -1 for match in matches]
        except ValueError:
            raise InputError("a candidate's feature uses something unknown") from None
        views = [(tag, word_class(tag), word_class(tag) + parse_tag(tag).case) for tag in tags]
        self._plan = _Plan(
            np.array(keys, np.int64),
            np.array(agreeing, np.int64),
            hash_names(view for each in views for view in each).reshape(-1, _TAG_KEYS),
            grammar_table(tags),
            cell_table(tags),
            np.empty(0, np.uint32),
        )

    def build(
        self, words: Words, sentences: Sentences, gold: Array | None = None
    ) -> tuple[Lattice, Array]:
        """The lattice, and the place of each of its candidates in ``words.candidates``.

        ``gold`` has the tags of sentences that the lexicon was counted from.
        """
        tokens = sentences.words
        gold = np.full(len(tokens), -1, np.int32) if gold is None else gold
        offsets = np.zeros(len(tokens) + 1, np.int64)
        entries = np.empty((words.offsets[1:][tokens] - words.offsets[tokens]).sum(), np.int32)
        _list_candidates(words, tokens, gold, offsets, entries)
        neighbours = find_neighbours(sentences, words.roles, self._sides)
        contexts, partners, edges = (each.fill(words.facts, neighbours) for each in self._templates)
        labels = np.empty(offsets[-1], np.int32)
        features = np.empty((len(labels), partners.shape[1]), np.uint32)
        lattice = Lattice(sentences.offsets, offsets, labels, contexts, features, edges)
        plan = self._plan._replace(values=np.empty(len(KEYS), np.uint32))
        _describe_candidates(plan, words, neighbours, partners, gold, entries, lattice)
        return lattice, entries
