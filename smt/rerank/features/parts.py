"""This module computes sparse features from templates, once for all hypotheses that share them.

A feature set reads a `View`, which is a chunk of lists with all that is known of its words. It
describes *events*, such as words or alignment links, by named columns of hashes. The hypotheses of
a list have most events in common. So events of one list that are equal in every column are merged
into one *part*, and only parts get features.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.batch import COST, LABEL, RUN, Batch
from features.kernels import Array, kernel
from features.key_table import KeyTable, clear, insert, key_count
from features.spans import offsets_of, owners_of, take_spans
from smt.nbest import Lists, Sentences, Vocabulary
from smt.rerank.counted_models import CountedModels
from smt.templates import HERE, Term, Tokens, template_set
from smt.text.keys import extend_keys

if TYPE_CHECKING:
    from smt.trees import Trees

ANY_SOURCE = Term("any_source", HERE)
#: This term names the column that holds the events' values.
VALUE = Term("", HERE)


class Events(NamedTuple):
    """`Events` are the things in hypotheses that get sparse features, such as words or links.

    Each template gives each event one feature, by joining the values that it names. For example,
    ``"word[-1] word"`` joins the previous word and this one.
    """

    offsets: Array  # int64, each hypothesis' span of events
    templates: Sequence[str]
    column: Callable[[Term], Array]  # A term's hash, or small whole number, for each event.
    values: Array | None = None  # float32 per event; 1 if absent
    #: Each list's span of hashes. With it, a template gives a feature for each, as `ANY_SOURCE`.
    context: tuple[Array, Array] | None = None
    #: Gives the text of hashes that no vocabulary has, for naming features.
    spellings: Callable[[], dict[int, str]] = dict

    @classmethod
    def of(cls, offsets: Array, templates: Sequence[str], columns: dict[str, Array]) -> Events:
        """Return `Events` whose values are given directly, as arrays by name in ``columns``.

        The ``templates`` may use only those names, and no neighbours such as ``word[-1]``.
        """
        return cls(offsets, templates, lambda term: columns[term.fact])


class Dense(NamedTuple):
    """A `Dense` holds named features that have a value for every hypothesis."""

    names: list[str]
    values: Array  # features by hypotheses
    sparse_names: Sequence[str] = ()  # The decoder's sparse scores, which Moses needs by name.
    missed_scores: Mapping[str, int] = {}  # The decoder's scores that the configuration lacks.


class SharedParts(NamedTuple):
    """`SharedParts` holds a chunk's sparse features, in the form that `Candidates` needs.

    A part is the features of one event, such as a word in its context. It is stored once for each
    list, and ``members`` says which parts each hypothesis has.
    """

    hashes: Array  # uint32
    values: Array  # float32
    part_sizes: Array  # uint32, the number of features of each part
    feature_offsets: Array  # int64, each list's span of features
    part_offsets: Array  # int64, each list's span of parts
    members: Array  # uint32
    member_offsets: Array  # int64, each hypothesis' span of members


@kernel
def _share(
    keys: Array,
    list_offsets: Array,
    table: KeyTable,
    members: Array,
    firsts: Array,
    part_offsets: Array,
) -> None:
    for group in range(len(list_offsets) - 1):
        clear(table, list_offsets[group + 1] - list_offsets[group])
        for event in range(list_offsets[group], list_offsets[group + 1]):
            known = key_count(table)
            members[event] = insert(table, keys[event]) - 1
            if key_count(table) > known:
                firsts[part_offsets[group] + known] = event
        part_offsets[group + 1] = part_offsets[group] + key_count(table)


class DistinctEvents(NamedTuple):
    """`DistinctEvents` holds each list's `Events`, such as words or links, without duplicates."""

    columns: dict[Term, Array]
    row_offsets: Array  # Each part's span of the columns: one row, unless there is a context.
    members: Array  # Each event's part.
    part_offsets: Array  # Each list's span of parts.


def distinct_events(events: Events, list_offsets: Array) -> DistinctEvents:
    terms = [term for term in template_set(*events.templates).terms if term != ANY_SOURCE]
    columns = {term: np.ascontiguousarray(events.column(term), np.uint32) for term in terms}
    if events.values is not None:
        columns[VALUE] = np.ascontiguousarray(events.values, np.float32).view(np.uint32)
    count, spans = events.offsets[-1], events.offsets[list_offsets]
    keys = np.ones(count, np.uint64)
    for term, column in columns.items():
        if len(column) != count:
            raise ValueError(f"{term} has {len(column)} entries for {count} events")
        extend_keys(keys, column)
    members, firsts = np.empty(count, np.uint32), np.empty(count, np.int64)
    part_offsets = np.zeros(len(spans), np.int64)
    _share(keys, spans, KeyTable.with_room(np.diff(spans).max()), members, firsts, part_offsets)
    firsts = firsts[: part_offsets[-1]]
    row_offsets, crossed = np.arange(len(firsts) + 1), {}
    if events.context is not None:
        hashes, offsets = events.context
        positions, row_offsets = take_spans(offsets, owners_of(part_offsets))
        firsts, crossed = firsts[owners_of(row_offsets)], {ANY_SOURCE: hashes[positions]}
    columns = {term: column[firsts] for term, column in columns.items()}
    return DistinctEvents(columns | crossed, row_offsets, members, part_offsets)


def template_hashes(
    feature_set: str, templates: Sequence[str], columns: dict[Term, Array]
) -> Array:
    """Return feature hashes, with a row for each event and a column for each template.

    ``columns`` maps each term of the templates, such as ``word[-1]``, to its value at every event.
    The hashes include the feature set's name and the templates' text, so changing either would
    break saved models.
    """
    count = len(next(iter(columns.values())))
    hashing = template_set(*templates, prefix=f"{feature_set}: ")
    return hashing.hash_columns(columns.__getitem__, count)


@functools.cache
def _ones_up_to(bits: int) -> Array:
    return np.ones(1 << bits, np.float32)


def _ones(count: int) -> Array:
    """Return ``count`` ones to use as feature values. All chunks share them, to save memory."""
    return _ones_up_to(count.bit_length())[:count]


def shared_parts(feature_set: str, events: Events, list_offsets: Array) -> SharedParts:
    columns, row_offsets, members, part_offsets = distinct_events(events, list_offsets)
    hashes = template_hashes(feature_set, events.templates, columns)
    (rows, width), values = hashes.shape, columns.get(VALUE)
    return SharedParts(
        hashes.ravel(),
        _ones(rows * width) if values is None else values.view(np.float32).repeat(width),
        (np.diff(row_offsets) * width).astype(np.uint32),
        row_offsets[part_offsets] * width,
        part_offsets,
        members,
        events.offsets,
    )


@kernel
def _append_spans(items: Array, offsets: Array, shifts: Array, ends: Array, joined: Array) -> None:
    for span in range(len(ends)):
        start, size = offsets[span], offsets[span + 1] - offsets[span]
        for at in range(size):
            joined[ends[span] + at] = items[start + at] + shifts[span]
        ends[span] += size


def _interleave(
    spans: int, pieces: Sequence[tuple[Array, Array]], shifts: Sequence[Array] | None = None
) -> tuple[Array, Array]:
    """Join ragged arrays row by row: ``[[1], [2]]`` and ``[[7], []]`` give ``[[1, 7], [2]]``.

    Each of ``pieces`` is an (items, offsets) pair, and ``spans`` is its number of rows. The result
    is such a pair, of uint32. ``shifts[a][r]`` is added to the items in row ``r`` of array ``a``.
    """
    offsets = sum((piece[1] for piece in pieces), np.zeros(spans + 1, np.int64))
    joined, ends = np.empty(offsets[-1], np.uint32), offsets[:-1].copy()
    for (items, item_offsets), shift in zip(pieces, shifts or [np.zeros_like(ends)] * len(pieces)):
        _append_spans(items.view(np.uint32), item_offsets, shift, ends, joined)
    return joined, offsets


def join_parts(sets: Sequence[SharedParts], list_offsets: Array) -> tuple[Batch, Array, Array]:
    """Merge the `SharedParts` of several feature sets into the sparse fields of `Candidates`.

    A part is the features of one event, such as a word. Return a `Batch` with a row for each part,
    the indices of the hypotheses' parts, and the offsets that divide those among the hypotheses.
    """
    lists, sizes = len(list_offsets) - 1, np.diff(list_offsets)
    hashes, _ = _interleave(lists, [(shared.hashes, shared.feature_offsets) for shared in sets])
    values, _ = _interleave(lists, [(shared.values, shared.feature_offsets) for shared in sets])
    part_sizes, groups = _interleave(
        lists, [(shared.part_sizes, shared.part_offsets) for shared in sets]
    )
    shifts, earlier_parts = [], np.zeros(lists, np.int64)
    for shared in sets:
        shifts.append(np.repeat(earlier_parts, sizes))
        earlier_parts += np.diff(shared.part_offsets)
    pieces = [(shared.members, shared.member_offsets) for shared in sets]
    members, member_offsets = _interleave(list_offsets[-1], pieces, shifts)
    unlabelled = (np.empty(0, LABEL), np.empty(0, COST), np.empty(0, RUN), np.empty(0, np.int64))
    values = values.view(np.float32)
    values = _ones(len(values)) if (values == 1).all() else values
    parts = Batch(hashes, values, offsets_of(part_sizes), groups, *unlabelled)
    narrowest = np.uint16 if earlier_parts.max() < 1 << 16 else np.int32
    return parts, members.astype(narrowest), member_offsets


BOUNDARY = "<s>"


class Readings(NamedTuple):
    """`Readings` give each word a lemma, and either a tag or all tags that a dictionary allows."""

    rows: Array  # Each word's row in the table.
    table: dict[str, Array]  # Facts by name. The first row is the boundary's.
    lemmas: Array  # Per word.
    scores: Array | None = None  # The tagger's score of each hypothesis.


class View(Tokens):
    """A `View` is what a feature set reads: a chunk of lists, with all that is known of its words.

    Its tokens are each hypothesis' words and then an end marker, `BOUNDARY`. Indexing, as in
    ``view["lemma"]``, gives a *fact*: an array with a value for each token. ``symbols`` is a
    vocabulary for tags and other non-words, which lets reports turn their hashes back into text.
    """

    def __init__(self, lists: Lists, sources: Sentences | None, symbols: Vocabulary) -> None:
        words, offsets = lists.hypotheses
        super().__init__(offsets + np.arange(len(offsets)), symbols.hash([BOUNDARY])[0])
        #: Each word's place among the tokens.
        self.words = np.arange(len(words)) + owners_of(offsets)
        self.lists, self.sources, self.symbols = lists, sources, symbols
        #: The lists and the sources before any raw text was tokenized.
        self.as_written = lists, sources
        self.readings: Readings | None = None
        self.trees: Trees | None = None
        #: The external scores, in the model's units.
        self.scores: dict[str, Array] = {}
        #: Each merged system's votes, by its label.
        self.votes: dict[str, Array] = {}
        #: What was learned from target-language text, and from other sentences' references.
        self.mono = self.references = CountedModels()
        self.add_word_fact("word", lists.vocabulary.hashes.take(words))

    def add_word_fact(self, name: str, per_word: Array, outside: int | None = None) -> None:
        fill = self.outside if outside is None else outside
        fact = self.facts[name] = np.full(self.nowhere + 1, fill, per_word.dtype)
        fact[self.words] = per_word

    def spelled(self, sentences: Sentences, spell: Callable[[str], str]) -> Array:
        """Return the hash of ``spell(word)`` for each word of ``sentences``."""
        words, places = sentences.distinct(self.lists.vocabulary)
        return self.symbols.hash(map(spell, words)).take(places.words)

    def add_readings(self, readings: Readings) -> None:
        self.readings = readings
        self.add_word_fact("lemma", readings.lemmas)
        self.add_word_fact("reading", readings.rows, 0)

    def __getitem__(self, name: str) -> Array:
        """Return the attribute ``name``, such as ``"lemma"`` or ``"case"``, of every token.

        Attributes that follow from a word's tags are computed on first use.
        """
        if name not in self.facts:
            assert self.readings is not None, name
            self.facts[name] = self.readings.table[name].take(self.facts["reading"])
        return self.facts[name]

    def column(self, term: Term) -> Array:
        """Return the value of a template's term, such as ``lemma[-1]``, at every token."""
        fact = self[term.fact]
        return fact[:-1] if term.place == HERE else fact.take(self.follow(term.place)[:-1])

    def at_each_token(
        self, templates: Sequence[str], column: Callable[[Term], Array] | None = None
    ) -> Events:
        return Events(self.offsets, templates, column or self.column)

    def chosen_words(self, is_chosen: Array) -> tuple[Array, Array]:
        """Return the token indices of the words where ``is_chosen`` is true.

        Also return the offsets that divide those indices among the hypotheses.
        """
        chosen = self.words[is_chosen[self.words]]
        return chosen, np.searchsorted(chosen, self.offsets)
