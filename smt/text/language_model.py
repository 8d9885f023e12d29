"""This module holds an n-gram language model over symbols, such as hashes of words or tags.

The model is interpolated modified Kneser-Ney (Chen and Goodman, 1999), kept in backoff form. Each
n-gram is known by a 64-bit key.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from features.key_table import KeyTable, find
from features.spans import offsets_of, owners_of, places_in_spans
from learners.model_file import StoredModel
from smt.text.keys import extend_keys, extended_key, table_of

MAX_ORDER = 12
_START, _END = np.uint64(1 << 32), np.uint64(2 << 32)  # No symbol is so large.
#: Keys start from this seed and grow leftwards, so a search can stop at the first missing n-gram.
_SEED = np.uint64(1 << 63)
#: The discounts for counts of 1, 2 and more, if a text is too small or regular to estimate them.
_USUAL_DISCOUNTS = np.array([0.5, 1.0, 1.5])


class _Ngrams(NamedTuple):
    table: KeyTable
    logs: Array  # float32, by number in the table: the log probability and the log backoff


@kernel
def _score(
    model: _Ngrams, symbols: Array, offsets: Array, backoffs: Array, logs: Array, orders: Array
) -> None:
    """Write each token's log probability to ``logs``, and its longest n-gram match to ``orders``.

    ``backoffs`` is working space, for the backoff weights of n-grams ending at the previous token.
    """
    start_backoff = model.logs[find(model.table, extended_key(_SEED, _START)), 1]
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        backoffs[0], contexts = start_backoff, 1
        for token in range(start, end + 1):
            penalty, log, key, matched = np.float32(0), model.logs[0, 0], _SEED, 0
            for context in range(contexts):
                penalty += backoffs[context]
            for at in range(token, token - min(contexts + 1, len(backoffs)), -1):
                symbol = _END if at == end else _START if at < start else np.uint64(symbols[at])
                key = extended_key(key, symbol)
                ngram = find(model.table, key)
                if ngram == 0:
                    break
                log = model.logs[ngram, 0] + penalty
                penalty -= backoffs[matched] if matched < contexts else 0
                backoffs[matched] = model.logs[ngram, 1]
                matched += 1
            logs[token + sentence] = log if matched else log + penalty
            orders[token + sentence], contexts = matched, matched


class _Level(NamedTuple):
    """A `_Level` holds the distinct n-grams of one order."""

    keys: Array
    counts: Array
    places: Array  # Where one occurrence of each ends in its sentence; the start symbol is at 0.
    suffixes: Array  # Each n-gram without its first symbol, as an index into the level below.
    contexts: Array  # Each n-gram without its last symbol, likewise.


def _count_ngrams(symbols: Array, offsets: Array, order: int) -> list[_Level]:
    framed_offsets = offsets_of(np.diff(offsets) + 2)
    framed = np.full(framed_offsets[-1], _END)
    framed[framed_offsets[:-1]] = _START
    framed[np.arange(len(symbols)) + 2 * owners_of(offsets) + 1] = symbols
    places, ends = places_in_spans(framed_offsets), np.arange(len(framed))
    keys, levels = np.full(len(framed), _SEED), []
    numbers = np.zeros(len(framed), np.int64)  # The index of the last level's n-gram at each place.
    for length in range(1, order + 1):
        fits = places[ends] >= length - 1
        ends, keys = ends[fits], keys[fits]
        extend_keys(keys, framed[ends - (length - 1)])
        distinct, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        last = np.empty(len(distinct), np.int64)
        last[inverse] = ends
        levels.append(_Level(distinct, counts, places[last], numbers[last], numbers[last - 1]))
        numbers[ends] = inverse
    return levels


def _discounts(counts: Array) -> Array:
    """Return the Kneser-Ney discount that is subtracted from each count."""
    counts_of_counts = np.bincount(np.minimum(counts, 5), minlength=5)[1:5]
    estimated = _USUAL_DISCOUNTS
    if counts_of_counts.all():
        ratios = (
            counts_of_counts[0]
            / (counts_of_counts[0] + 2 * counts_of_counts[1])
            * counts_of_counts[1:]
            / counts_of_counts[:-1]
        )
        estimated = np.arange(1, 4) - np.arange(2, 5) * ratios
    return np.append(0, estimated if (estimated > 0).all() else _USUAL_DISCOUNTS)[counts.clip(0, 3)]


class LanguageModel:
    """A `LanguageModel` scores sentences with n-grams up to an ``order``.

    ``keys`` identifies the n-grams, and ``logs`` has their log probabilities and log backoffs.

    >>> model = LanguageModel.fit(np.array([7, 8, 7, 8], np.uint32), np.array([0, 2, 4]), order=2)
    >>> logs, orders = model.score(np.array([7, 9], np.uint32), np.array([0, 2]))
    >>> orders.tolist(), bool(logs[0] > logs[1])
    ([2, 0, 1], True)
    """

    def __init__(self, order: int, keys: Array, logs: Array) -> None:
        is_sound = (keys.dtype, logs.dtype, logs.shape) == ("u8", "f4", (len(keys) + 1, 2))
        if not (is_sound and 1 <= order <= MAX_ORDER and np.isfinite(logs).all()):
            raise InputError("the language model is malformed")
        self.order, self._keys = order, np.array(keys)
        self._ngrams = _Ngrams(table_of(self._keys), np.array(logs))

    @classmethod
    def fit(cls, symbols: Array, offsets: Array, order: int, prunes: bool = False) -> LanguageModel:
        """Estimate a model from sentences of uint32 ``symbols``, which ``offsets`` delimits.

        If ``prunes`` is set, n-grams of order 3 or more are left out if they occur only once.
        """
        levels = _count_ngrams(symbols, offsets, order)
        # The start symbol is never predicted, so the unknown symbol takes its share.
        lower = np.array([1 / max(len(levels[0].keys), 1)])
        probabilities, backoffs, kept = [lower], [], []
        for length, (distinct, counts, places, suffixes, contexts) in enumerate(levels, 1):
            kept.append(counts > (prunes and length > 2))
            if length < order:  # An n-gram counts once for each symbol that it follows.
                continued = np.bincount(levels[length].suffixes, minlength=len(distinct))
                counts = np.where(places == length - 1, counts, continued)
            counts = counts * (places > 0)
            discounts = np.where(kept[-1], _discounts(counts), counts)
            totals = np.bincount(contexts, counts, len(lower))
            spare = np.bincount(contexts, discounts, len(lower)) / np.maximum(totals, 1)
            lower = (counts - discounts) / totals[contexts] + spare[contexts] * lower[suffixes]
            probabilities.append(lower)
            backoffs.append(np.where(totals > 0, spare, 1))
        probabilities[0] = probabilities[0] * backoffs[0]
        columns = np.concatenate(probabilities), np.concatenate([*backoffs, np.ones(len(lower))])
        logs = np.log(np.stack(columns, axis=1)).astype(np.float32)
        keys, is_kept = np.concatenate([level.keys for level in levels]), np.concatenate(kept)
        return cls(order, keys[is_kept], logs[np.append(True, is_kept)])

    def score(self, symbols: Array, offsets: Array) -> tuple[Array, Array]:
        """Return each token's natural log probability, and the order of its longest known n-gram.

        Both arrays have one more entry after each sentence, for the sentence's end.
        """
        size = len(symbols) + len(offsets) - 1
        logs, orders = np.empty(size, np.float32), np.empty(size, np.int8)
        symbols = np.ascontiguousarray(symbols, np.uint32)
        _score(self._ngrams, symbols, offsets, np.zeros(self.order, np.float32), logs, orders)
        return logs, orders

    def to_stored(self) -> StoredModel:
        arrays = {"keys": self._keys, "logs": self._ngrams.logs}
        return StoredModel("language model", {"order": self.order}, arrays)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> LanguageModel:
        return cls(stored.settings["order"], stored.arrays["keys"], stored.arrays["logs"])
