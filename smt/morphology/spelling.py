"""What a word's letters alone say of it: its shape, its length and its affixes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain

from features.hashing import hash_names
from features.kernels import Array
from smt.text.vocabulary import composed, lowered

SPELLING_FACTS = (
    *("word", "shape", "length"),
    *(f"suffix{size}" for size in range(1, 6)),
    *(f"prefix{size}" for size in range(1, 5)),
)
_REPEATS = re.compile(r"(.)\1+")


class _Shapes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        sign = chr(code)
        kinds = {"X": sign.isupper(), "x": sign.isalpha(), "0": sign.isdigit()}
        return self.setdefault(code, next(filter(kinds.get, kinds), sign))


_SHAPES = _Shapes()


def fold(word: str) -> str:
    """The spelling under which a word is counted: `lowered`, and with one kind of apostrophe."""
    return lowered(word).replace("’", "'")


def spelling_facts(words: Sequence[str]) -> Array:
    """The hashes of `SPELLING_FACTS`, a row for each word."""
    folded = list(map(fold, words))
    outlines = [composed(word).translate(_SHAPES) for word in words]
    shapes = {outline: _REPEATS.sub(r"\1\1", outline)[:12] for outline in set(outlines)}
    columns = [folded, list(map(shapes.__getitem__, outlines))]
    columns.append([str(min(len(word), 12)) for word in folded])
    columns += [[word[-size:] for word in folded] for size in range(1, 6)]
    columns += [[word[:size] for word in folded] for size in range(1, 5)]
    return hash_names(chain.from_iterable(columns)).reshape(len(columns), -1).T
