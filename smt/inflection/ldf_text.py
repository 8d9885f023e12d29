"""The inflection problem as Vowpal Wabbit's multi-line text, for ``--csoaa_ldf``."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from features.kernels import Array
from smt.inflection.word_chooser import Groups, attribute_sets
from smt.paradigms.choices import Choices, Templates

_MIXER = 0x5851F42D4C957F2D  # Odd, so that 64-bit keys of different ids almost never meet.
_SPECIAL = re.compile(r"[%:|\s\x00-\x1f]")


def escape(word: str) -> str:
    """A word without the characters that VW's text gives a meaning, percent-encoded.

    >>> escape("10:30|a b")
    '10%3A30%7Ca%20b'
    """
    return _SPECIAL.sub(lambda found: "".join(f"%{it:02X}" for it in found[0].encode()), word)


def ldf_groups(
    choices: Choices, templates: Templates, correct: Array, as_thesis: bool
) -> Iterator[str]:
    """The text of each group, with the blank line that ends it. Correct forms cost 0, others 1.

    The thesis' layout has bare words as features, and a form's spelling in ``t`` with its tags.
    """
    groups, symbols = Groups.of(choices, correct), choices.lexicon.symbols

    def spell(names: Sequence[str], read: Callable[[str], Array]) -> list[str]:
        """The features of each item, joined. Each distinct one is spelled once."""
        columns = []
        for number, template in enumerate(names):
            paths = [read(path) for path in template.split()]
            key = functools.reduce(lambda key, ids: key * _MIXER + ids, paths, np.zeros(1, int))
            _, first, which = np.unique(key, return_index=True, return_inverse=True)
            values = map("^".join, zip(*(symbols.spell(ids[first]) for ids in paths)))
            prefix = "" if as_thesis else f"{number}="
            columns.append(np.array([prefix + escape(it) for it in values], object)[which].tolist())
        return list(map(" ".join, zip(*columns)))

    shared = np.empty(len(groups.positions), object)
    for members, names in choices.groups(templates):
        tokens = choices.positions[groups.positions[members[groups.positions]]]
        read = functools.partial(choices.tokens.read, tokens=tokens)
        shared[members[groups.positions]] = spell(names, read)
    spellings = spell(templates.forms, lambda path: choices.read(path)[groups.options])
    sets, which = attribute_sets(choices, groups.options)
    if as_thesis:
        layout, sets = "{}:{} |t {} {}\n", [[it for it in each if "." not in it] for each in sets]
    else:
        layout, sets = "{0}:{1} |t {3} |w {2}\n", [[*each, "+".join(each)] for each in sets]
    attributes = np.array([" ".join(f"f^{name}" for name in each) for each in sets], object)
    numbers = np.arange(len(which)) + 1 - np.repeat(groups.offsets[:-1], np.diff(groups.offsets))
    columns = (numbers.tolist(), groups.costs.tolist(), spellings, attributes[which].tolist())
    rows = list(map(layout.format, *columns))
    for context, (start, end) in zip(shared, pairwise(groups.offsets.tolist())):
        yield f"shared |s {context}\n{''.join(rows[start:end])}\n"
