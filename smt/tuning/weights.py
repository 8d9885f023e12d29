"""Weights as Moses and its tuning driver read and write them."""

from __future__ import annotations

import math
import re

import numpy as np

from features.errors import InputError
from features.files import FilePath
from smt.text.lines import read_lines

#: The label of minus the length.
WORD_PENALTY = re.compile(r"WordPenalty\d*|w")


def decimal(value: float) -> str:
    """The driver misreads exponents."""
    return np.format_float_positional(value, 9, fractional=False, trim="-")


def numbers_of(words: list[str], path: FilePath, line: int) -> list[float]:
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise InputError("a weight is not a number", path, line)
    return numbers


def read_sparse_weights(path: FilePath) -> dict[str, float]:
    weights = {}
    for number, line in enumerate(read_lines(path), 1):
        # A name may hold a '#', so a comment starts a line or follows the value.
        words = re.sub(r"^\s*#.*|\s#.*", "", line).split()
        if len(words) not in (0, 2):
            raise InputError("a line of a weight file reads 'name value'", path, number)
        if words:
            (weights[words[0]],) = numbers_of(words[1:], path, number)
    return weights


def read_dense_weights(path: FilePath, count: int) -> list[list[float]]:
    """Rows of ``count``: one from lines of ``Name= value``, or each line of ``init.opt``."""
    lines = [
        (number, line.split()) for number, line in enumerate(read_lines(path), 1) if line.strip()
    ]
    is_named = bool(lines) and lines[0][1][0].endswith("=")
    rows = [numbers_of(words[is_named:], path, number) for number, words in lines]
    rows = [[value for row in rows for value in row]] if is_named or not rows else rows
    for row in rows:
        if len(row) != count:
            raise InputError(f"has {len(row)} weights, but the lists have {count} scores", path)
    return rows
