"""The inflection problem as Vowpal Wabbit's multi-line text, for ``--csoaa_ldf``."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from features.kernels import Array
from features.spans import places_in_spans
from smt.inflection.word_chooser import Groups, attribute_sets
from smt.paradigms.choices import Choices, ChoiceTemplates
from smt.paradigms.table import NOTHING
from smt.templates import Term, template_set

_MIXER = 0x5851F42D4C957F2D  # Odd, so that 64-bit keys of different ids almost never meet.
_SPECIAL = re.compile(r"[%:|\s\x00-\x1f]")


def escape(word: str) -> str:
    """A word without the characters that VW's text gives a meaning, percent-encoded.

    >>> escape("10:30|a b")
    '10%3A30%7Ca%20b'
    """
    return _SPECIAL.sub(lambda found: "".join(f"%{it:02X}" for it in found[0].encode()), word)


def _symbols_of(choices: Choices, fact: str) -> Array:
    """A fact of each token, and of nowhere, as symbols: unlike hashes, they can be spelled."""
    paradigms = choices.paradigms
    if fact in paradigms.word_facts:
        return np.append(paradigms.word_facts[fact][choices.words], NOTHING)
    # The language's own facts have a few values, which are the first symbols.
    distinct, which = np.unique(choices.tokens.facts[fact], return_inverse=True)
    return np.array([np.argmax(paradigms.symbols.hashes == it) for it in distinct])[which]


def ldf_groups(
    choices: Choices, templates: ChoiceTemplates, correct: Array, as_thesis: bool
) -> Iterator[str]:
    """The text of each group, with the blank line that ends it. Correct forms cost 0, others 1.

    The thesis' layout has bare words as features, and a form's spelling in ``t`` with its tags.
    """
    groups, paradigms = Groups.of(choices, correct), choices.paradigms
    symbols_of = functools.cache(functools.partial(_symbols_of, choices))

    def read_tokens(term: Term, tokens: Array) -> Array:
        return symbols_of(term.fact)[choices.tokens.follow(term.place)[tokens]]

    def read_options(term: Term) -> Array:
        if choices.is_option_fact(term):
            return choices.option_facts[term.fact][groups.options]
        return read_tokens(term, choices.option_tokens[groups.options])

    def spell(names: Sequence[str], read: Callable[[Term], Array]) -> list[str]:
        """The features of each item, joined. Each distinct one is spelled once."""
        columns = []
        for number, terms in enumerate(template_set(*names).terms_of):
            symbols = list(map(read, terms))
            key = functools.reduce(lambda key, ids: key * _MIXER + ids, symbols, np.zeros(1, int))
            _, first, which = np.unique(key, return_index=True, return_inverse=True)
            values = map("^".join, zip(*(paradigms.spell(ids[first]) for ids in symbols)))
            prefix = "" if as_thesis else f"{number}="
            columns.append(np.array([prefix + escape(it) for it in values], object)[which].tolist())
        return list(map(" ".join, zip(*columns)))

    shared = np.empty(len(groups.positions), object)
    for members, names in choices.groups(templates):
        tokens = choices.positions[groups.positions[members[groups.positions]]]
        read = functools.partial(read_tokens, tokens=tokens)
        shared[members[groups.positions]] = spell(names, read)
    spellings = spell(templates.forms, read_options)
    sets, which = attribute_sets(choices, groups.options)
    if as_thesis:
        layout, sets = "{}:{} |t {} {}\n", [[it for it in each if "." not in it] for each in sets]
    else:
        layout, sets = "{0}:{1} |t {3} |w {2}\n", [[*each, "+".join(each)] for each in sets]
    attributes = np.array([" ".join(f"f^{name}" for name in each) for each in sets], object)
    numbers = places_in_spans(groups.offsets) + 1
    columns = (numbers.tolist(), groups.costs.tolist(), spellings, attributes[which].tolist())
    rows = list(map(layout.format, *columns))
    for context, (start, end) in zip(shared, pairwise(groups.offsets.tolist())):
        yield f"shared |s {context}\n{''.join(rows[start:end])}\n"
