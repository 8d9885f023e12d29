"""This module parses feature templates, follows the links between tokens, and hashes features.

A template is a list of terms, such as ``"class lemma[verb.-1]"``. A term reads a *fact*, which is a
property of a token such as its lemma. Brackets give the *place*, which says which token to read: by
default, the current one. A place is a path of *links*, each an offset or a name, so
``lemma[verb.-1]`` is the lemma of the token before this token's verb. `Tokens` holds the facts and
the named links of many sentences, each as one array over all their tokens.

A template's hash starts from a number, its *seed*, and mixes in the value of each term in turn.
Models store the text of their templates, so the syntax is part of the file format.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import INTERACTION_PRIME, hash_names
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_count, load, store
from features.spans import offsets_of, owners_of

#: The place of a term without brackets.
HERE = "0"
#: A fact that is 0 everywhere.
ZERO = "0"

_TERM = re.compile(r"(\w+)(?:\[([-+\w.]+)\])?")
_SEED = re.compile(r"(.*?) ?#([0-9]{1,10})")


class Term(NamedTuple):
    """A `Term` is one item of a feature template, such as ``word[-1]``.

    ``fact`` is the property to read, and ``place`` says which token to read it from.

    >>> parse_template("word[-1]")[0] == [Term("word", "-1")]
    True
    """

    fact: str
    place: str  # Links joined by dots. Offsets have no plus sign.


def listed(text: str) -> list[str]:
    """Split a ``text`` into its templates, which commas separate.

    >>> listed("word, tag[-1] tag")
    ['word', 'tag[-1] tag']
    """
    return [" ".join(template.split()) for template in text.split(",")]


def parse_template(template: str, prefix: str = "") -> tuple[list[Term], int]:
    """Return a feature template's `Term`s, and the seed from which its hash starts.

    The seed is the hash of ``prefix + template``, unless the template ends in ``#seed``.

    >>> parse_template("tag word[verb.+1] #7")
    ([Term(fact='tag', place='0'), Term(fact='word', place='verb.1')], 7)
    """
    seeded = _SEED.fullmatch(template)
    terms = [_TERM.fullmatch(text) for text in (seeded[1] if seeded else template).split()]
    if not all(terms):
        raise InputError(f"the template '{template}' is malformed")
    seed = int(seeded[2]) % 2**32 if seeded else int(hash_names([prefix + template])[0])
    return [Term(term[1], (term[2] or HERE).replace("+", "")) for term in terms if term], seed


def with_seed_of(old_text: str, template: str) -> str:
    """Return ``template`` with a ``#seed`` appended, which is the hash of ``old_text``.

    A template can thus be rewritten without changing the hashes that stored models depend on.

    >>> with_seed_of("bias", "0")
    '0 #2999287691'
    """
    return f"{template} #{hash_names([old_text])[0]}".lstrip()


def with_old_padding(templates: list[str]) -> list[str]:
    """Rewrite the templates of a version 1 tagger or parser, so that their hashes stay the same.

    Version 1 padded short templates with ``0`` terms, up to the length of the longest template. The
    rewritten templates spell that padding out, and end in their old ``#seed``.

    >>> with_old_padding(["bias", "word[0]"])
    ['0 #2999287691', 'word[0] #2366326594']
    """
    longest = max((old.count("[") for old in templates), default=0)
    return [
        with_seed_of(old, old.removeprefix("bias") + f" {ZERO}" * (longest - old.count("[")))
        for old in templates
    ]


#: The roles of a row in a search. In ``roles``, search ``n`` has these bits shifted by ``2 * n``.
WANTED, BARRIER = 1, 2


@kernel
def _follow(
    rows: Array,
    offsets: Array,
    steps: Array,
    sides: Array,
    roles: Array,
    nowhere: int,
    targets: Array,
) -> None:
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        for token in range(start, end):
            for link in range(len(steps)):
                other = token + steps[link]
                targets[token, link] = rows[other] if start <= other < end else nowhere
        for search in range(len(sides)):
            nearest = nowhere
            for step in range(end - start if sides[search] else 0):
                token = start + step if sides[search] < 0 else end - 1 - step
                targets[token, len(steps) + search] = nearest
                role = roles[rows[token]] >> 2 * search
                nearest = rows[token] if role & WANTED else nowhere if role & BARRIER else nearest


def follow_links(
    rows: Array,
    offsets: Array,
    nowhere: int,
    steps: Sequence[int] = (),
    sides: Sequence[int] = (),
    roles: Array | None = None,
) -> Array:
    """Find each token's neighbours at fixed distances, and search for others, such as its verb.

    Tokens are given, and returned, as row numbers in a table of words. ``rows`` (int32) has each
    token's row number, and ``offsets`` divides the tokens into sentences. The result has a column
    for each distance in ``steps``, and then one for each search. An entry is ``nowhere`` if the
    sentence has no such token.

    ``sides`` has each search's direction: -1 for left, 1 for right, or 0 to leave its column unset.
    A search finds the nearest word that is marked `WANTED`, but gives up at a `BARRIER`. ``roles``
    has these marks as an integer for each word in the table, with two bits for each search.

    >>> rows, roles = np.arange(4, dtype=np.int32), np.array([WANTED, 0, BARRIER, 0])
    >>> follow_links(rows, np.array([0, 4]), 9, [1], [-1], roles).T.tolist()
    [[1, 2, 3, 9], [9, 0, 0, 9]]
    """
    targets = np.empty((len(rows), len(steps) + len(sides)), np.int32)
    roles = np.empty(0, np.int64) if roles is None else roles
    _follow(
        rows, offsets, np.array(steps, np.int64), np.array(sides, np.int64), roles, nowhere, targets
    )
    return targets


_AT_ONCE = 16
_TOKENS = Lanes(np.uint32, _AT_ONCE)


class TemplatePlan(NamedTuple):
    """A `TemplatePlan` holds templates as arrays that kernels can read."""

    seeds: Array  # uint32
    offsets: Array  # int64, each template's span of members
    members: Array  # int32, numbers of terms; one past the last stands for `ZERO`
    facts: Array  # int32, each term's column in a table of facts
    places: Array  # int32, each term's column in a table of places


class TemplateSet:
    """A `TemplateSet` holds parsed feature templates, and hashes them for many tokens at once.

    ``prefix`` seeds the hashes, so that the same template can hash differently in two sets.

    >>> templates = TemplateSet(["word", "word[-1] word"])
    >>> templates.terms
    [Term(fact='word', place='0'), Term(fact='word', place='-1')]
    >>> templates.hash_columns(lambda term: np.array([7, 8, 7]), 3).shape
    (3, 2)
    """

    def __init__(self, templates: Sequence[str], prefix: str = "") -> None:
        parsed = [parse_template(template, prefix) for template in templates]
        members = [term for terms, _ in parsed for term in terms]
        #: Each template's terms, and the distinct terms of all templates.
        self.terms_of = [terms for terms, _ in parsed]
        self.terms = [term for term in dict.fromkeys(members) if term.fact != ZERO]
        numbers = {term: at for at, term in enumerate(self.terms)}
        self._by_column = TemplatePlan(
            np.array([seed for _, seed in parsed], np.uint32),
            offsets_of([len(terms) for terms in self.terms_of]),
            np.array([numbers.get(term, len(numbers)) for term in members], np.int32),
            np.arange(len(numbers), dtype=np.int32),
            np.zeros(len(numbers), np.int32),
        )

    def plan(self, facts: Sequence[str], places: Sequence[str]) -> TemplatePlan:
        """Compile the templates into a `TemplatePlan`, for `hash_tables` and `hash_template`.

        ``facts`` and ``places`` name the columns of `hash_tables`' arrays, like "tag" and "-1".
        """
        for fact, place in self.terms:
            if fact not in facts or place not in places:
                raise InputError(f"a feature uses {fact}[{place}], which is unknown")
        return self._by_column._replace(
            facts=np.array([facts.index(term.fact) for term in self.terms], np.int32),
            places=np.array([places.index(term.place) for term in self.terms], np.int32),
        )

    def hash_columns(self, read: Callable[[Term], Array], count: int) -> Array:
        """Return a matrix of hashes, with ``count`` rows and a column for each template.

        ``read(term)`` must return an array with that term's value for each row.
        """
        columns = np.zeros((len(self.terms), count + _AT_ONCE), np.uint32)
        for column, term in zip(columns, self.terms):
            column[:count] = read(term)
        hashes = np.empty((count, len(self.terms_of)), np.uint32)
        _hash_columns(self._by_column, columns, _scratch(self._by_column), hashes)
        return hashes


@functools.lru_cache(maxsize=256)
def template_set(*templates: str, prefix: str = "") -> TemplateSet:
    """Return the `TemplateSet` of these ``templates`` and this ``prefix``, parsed only once.

    >>> template_set("word") is template_set("word")
    True
    """
    return TemplateSet(templates, prefix)


def hash_tables(
    plan: TemplatePlan, facts: Array, places: Array, tokens: Array | None = None
) -> Array:
    """Return a matrix of hashes, with a row for each token and a column for each template.

    ``facts`` has a row of properties for each word. ``places[token, place]`` is the row of the word
    at that place, such as the token's left neighbour. If ``tokens`` is given, only those tokens are
    hashed, and the other rows of the result are left unset.

    >>> plan, facts = TemplateSet(["word"]).plan(["word"], ["0"]), np.array([[7]], np.uint32)
    >>> hash_tables(plan, facts, np.zeros((3, 1), np.int32)).shape
    (3, 1)
    """
    tokens = np.arange(len(places)) if tokens is None else tokens
    hashes = np.empty((len(places), len(plan.seeds)), np.uint32)
    _hash_tables(plan, facts, places, tokens, _scratch(plan), hashes)
    return hashes


def _scratch(plan: TemplatePlan) -> Array:
    """Return the working buffer in which a batch of tokens is hashed, one token per SIMD lane.

    It has one SIMD vector for each term, then one of zeros, then one for each template's hash.
    """
    return np.zeros((len(plan.facts) + 1 + len(plan.seeds)) * _AT_ONCE, np.uint32)


@jit
def hash_template(plan: TemplatePlan, template: int, values: Array, zeros: Vector) -> Vector:
    """Hash one template for several tokens at once, and return a SIMD vector of their hashes.

    ``template`` is an index into ``plan``. ``values`` has a vector for each term, with that term's
    value for each token. ``zeros`` is a vector of zeros, whose length is the number of tokens.
    """
    hashed = zeros + plan.seeds[template]
    for member in range(plan.offsets[template], plan.offsets[template + 1]):
        value = load(values, plan.members[member] * lane_count(zeros), zeros)
        hashed = hashed * INTERACTION_PRIME ^ value
    return hashed


@jit
def _hash_scratch(plan: TemplatePlan, scratch: Array) -> None:
    for template in range(len(plan.seeds)):
        hashed = hash_template(plan, template, scratch, _TOKENS)
        store(scratch, (len(plan.facts) + 1 + template) * _AT_ONCE, hashed)


@jit
def _copy_lane(plan: TemplatePlan, scratch: Array, lane: int, row: Array) -> None:
    for template in range(len(plan.seeds)):
        row[template] = scratch[(len(plan.facts) + 1 + template) * _AT_ONCE + lane]


@kernel
def _hash_columns(plan: TemplatePlan, columns: Array, scratch: Array, hashes: Array) -> None:
    for start in range(0, len(hashes), _AT_ONCE):
        for term in range(len(columns)):
            store(scratch, term * _AT_ONCE, load(columns[term], start, _TOKENS))
        _hash_scratch(plan, scratch)
        for lane in range(min(_AT_ONCE, len(hashes) - start)):
            _copy_lane(plan, scratch, lane, hashes[start + lane])


@kernel
def _hash_tables(
    plan: TemplatePlan, facts: Array, places: Array, tokens: Array, scratch: Array, hashes: Array
) -> None:
    for start in range(0, len(tokens), _AT_ONCE):
        batch = tokens[start : start + _AT_ONCE]
        for lane in range(len(batch)):
            rows = places[batch[lane]]
            for term in range(len(plan.facts)):
                scratch[term * _AT_ONCE + lane] = facts[rows[plan.places[term]], plan.facts[term]]
        _hash_scratch(plan, scratch)
        for lane in range(len(batch)):
            _copy_lane(plan, scratch, lane, hashes[batch[lane]])


@functools.cache
def _hashes(texts: tuple[str, ...]) -> list[int]:
    return hash_names(texts).tolist()


class Tokens:
    """`Tokens` holds what feature templates read, for all the tokens of a batch of sentences.

    A *fact* is an array with a hash or a small number for each token, such as its lemma's hash. A
    *link* is an array with the index of a related token, such as the nearest verb. Each array ends
    with a dummy token, whose index is ``nowhere``. A link that finds nothing leads there, and every
    fact there has the value ``outside``.

    >>> tokens = Tokens(np.array([0, 3]), outside=0)
    >>> tokens.add_fact("word", hash_names(["nie", "mam", "kota"]))
    >>> tokens.links["negation"] = tokens.before(tokens.has("word", "nie"))
    >>> tokens.follow("negation.1").tolist()
    [3, 1, 1, 3]
    """

    def __init__(self, offsets: Array, outside: int) -> None:
        self.offsets, self.outside, self.nowhere = offsets, outside, int(offsets[-1])
        self.positions = np.arange(self.nowhere + 1, dtype=np.int32)
        self.facts: dict[str, Array] = {}
        self.links: dict[str, Array] = {HERE: self.positions}

    @functools.cached_property
    def sentence(self) -> Array:
        """Return the index of each token's sentence, and -1 for the dummy token at the end."""
        return np.append(owners_of(self.offsets), -1)

    def add_fact(self, name: str, values: Array) -> None:
        fact = self.facts[name] = np.empty(self.nowhere + 1, np.uint32)
        fact[:-1], fact[-1] = values[: self.nowhere], self.outside

    def has(self, fact: str, *texts: str) -> Array:
        """Return a mask of the tokens whose ``fact``, such as "lemma", is one of the ``texts``."""
        matches = np.zeros(self.nowhere + 1, bool)
        for hashed in _hashes(texts):
            matches |= self.facts[fact] == hashed
        return matches

    def before(self, wanted: Array, barrier: Array | None = None) -> Array:
        """Return, for each token, the index of the nearest token to its left in ``wanted``.

        ``wanted`` and ``barrier`` are masks of tokens. The search gives up at a barrier or at the
        start of the sentence, and the index is then `nowhere`, that of the dummy token.
        """
        return self._nearest(-1, wanted, barrier)

    def after(self, wanted: Array, barrier: Array | None = None) -> Array:
        """Return, for each token, the index of the nearest token to its right in ``wanted``.

        ``wanted`` and ``barrier`` are masks of tokens. The search gives up at a barrier or at the
        end of the sentence, and the index is then `nowhere`, that of the dummy token.
        """
        return self._nearest(1, wanted, barrier)

    def first_of(self, *links: Array) -> Array:
        """Merge ``links`` into one link, in which each is a fallback for the links before it.

        A link has the index of a related token for each token, or `nowhere` if it found none.
        """
        return np.select([link != self.nowhere for link in links], links, self.nowhere)

    def follow(self, place: str) -> Array:
        """Return, for each token, the index of the token that ``place`` refers to.

        For example, "verb.-1" follows the link "verb" and then steps one token to the left.
        """
        if place not in self.links:
            path, dot, last = place.rpartition(".")
            if dot:  # This is not cached, since a link on the way may yet be replaced.
                return self.follow(last).take(self.follow(path))
            if not place.removeprefix("-").isdecimal():
                raise InputError(f"a feature uses the link '{place}', which is unknown")
            self.links[place] = self._link(steps=[int(place)])
        return self.links[place]

    def read(self, term: Term, tokens: Array) -> Array:
        """Return a term's value for each of the given tokens."""
        for link in () if term.place == HERE else term.place.split("."):
            tokens = self.follow(link).take(tokens)
        return self.facts[term.fact].take(tokens)

    def _nearest(self, side: int, wanted: Array, barrier: Array | None) -> Array:
        roles = wanted.view(np.int8) * np.int8(WANTED)
        if barrier is not None:
            roles |= barrier.view(np.int8) * np.int8(BARRIER)
        return self._link(sides=[side], roles=roles)

    def _link(self, **search: Array | list[int]) -> Array:
        link = follow_links(self.positions, self.offsets, self.nowhere, **search).ravel()  # type: ignore[arg-type]
        link[-1] = self.nowhere
        return link
