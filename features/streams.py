"""This module encodes a stream of dicts, whose keys may come and go, and scales their numbers.

Each key is a namespace, as in `features.objects`. A string is a category, and None or NaN gives no
feature. A number is standardised by the mean and deviation of its key's values so far. A key that
over a tenth of the dicts lack, such as a word, is only divided by its root mean square, as its
absence means 0.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from features.batch import RUN, Batch
from features.errors import InputError
from features.hashing import name_hasher
from features.kernels import Array, jit, kernel
from features.names import Name
from features.objects import Examples, from_records, namespace_seeds
from features.recipe import Recipe
from features.tables.columns import NULL_TYPES

#: The moments of a key's numbers, which are mapped to ``(number - centre) * factor``.
MOMENTS = np.dtype(
    [(name, "f8") for name in ("seen", "average", "spread", "rows_before", "centre", "factor")]
)
#: A feature's *code* has its hash in the low 32 bits, then its namespace's id in 8 bits, and then
#: its key's number. That number is 0 if the feature's value is not to be scaled.
_NAMESPACE_SHIFT, _KEY_SHIFT = 32, 40
MOST_KEYS = 8_000_000
_LARGEST, _FIRST_ROOM = 1e18, 64
#: A key is centred if this share of the dicts since its first have had it. A key that starts late
#: counts as absent from a few more, so that a new word is not centred.
_USUAL, _PROBATION = 0.9, 2


class Unscaled(NamedTuple):
    """`Unscaled` holds the features of some dicts, with their numbers as they were given."""

    codes: Array  # int64
    numbers: Array  # float64
    offsets: Array  # int64, each dict's span


@jit
def _observe(key: np.record, number: float, rows: float) -> None:
    """Add a number to its key's moments (Welford, 1962). ``rows`` counts the dicts before it."""
    if key.seen == 0:
        key.rows_before = rows
    key.seen += 1
    gap = number - key.average
    key.average += gap / key.seen
    key.spread += gap * (number - key.average)
    chances = rows + 1 - key.rows_before + _PROBATION * (key.rows_before > 0)
    key.centre = key.average if key.seen >= _USUAL * chances else 0.0
    square = key.spread / key.seen + (key.average - key.centre) ** 2
    key.factor = 1 / math.sqrt(square) if square > 0 else 0.0


@kernel
def _scale(unscaled: Unscaled, moments: Array, learns: bool, values: Array) -> int:
    """Fill ``values`` with the scaled numbers. A NaN gives 0.

    If it ``learns``, each number first joins its key's moments. The entry 0 of ``moments`` counts
    the dicts. Return 0, or else 1 more than the place of a number that is too large; nothing is
    then changed.
    """
    count = unscaled.offsets[len(unscaled.offsets) - 1]
    for at in range(count):
        if abs(unscaled.numbers[at]) > _LARGEST:
            return at + 1
    for at in range(count):
        number, key = unscaled.numbers[at], moments[unscaled.codes[at] >> _KEY_SHIFT]
        if unscaled.codes[at] >> _KEY_SHIFT and number == number:
            if learns:
                _observe(key, number, moments[0].seen)
            number = min(max((number - key.centre) * key.factor, -_LARGEST), _LARGEST)
        values[at] = number if abs(number) > 1 / _LARGEST else 0
    moments[0].seen += learns
    return 0


@kernel
def _assemble(unscaled: Unscaled, values: Array, out: Batch) -> int:
    """Fill ``out`` with the features whose scaled ``values`` are not 0, and return their number."""
    size = 0
    for row in range(len(unscaled.offsets) - 1):
        for at in range(unscaled.offsets[row], unscaled.offsets[row + 1]):
            out.hashes[size], out.values[size] = unscaled.codes[at], values[at]
            if len(out.run_offsets):
                run = out.runs[size]
                run.end, run.namespace = size + 1, unscaled.codes[at] >> _NAMESPACE_SHIFT & 0xFF
            size += values[at] != 0
        out.row_offsets[row + 1] = size
        if len(out.run_offsets):
            out.run_offsets[row + 1] = size
    return size


class StreamEncoder:
    """A `StreamEncoder` turns dicts into hashed features, and learns how to scale their numbers.

    With ``keeps_apart``, its batches record each feature's namespace even if the recipe has no need
    of that. `encode_one` serves only one thread at a time.

    >>> encoder = StreamEncoder(Recipe())
    >>> for year in (2010, 2020):
    ...     batch = encoder.encode_one({"year": year, "shop": "A"}, learns=True)
    >>> encoder.examples([{"year": 2025, "shop": "B"}]).batch.values.tolist()
    [2.0, 1.0]
    """

    def __init__(self, recipe: Recipe, keeps_apart: bool = False) -> None:
        self._recipe, self._hash = recipe, name_hasher(recipe.hash_all)
        self._has_runs = bool(
            keeps_apart or recipe.interactions or recipe.ngrams or recipe.ignore_linear
        )
        #: This has the code of each key that has had a number, in the order of `moments`.
        self._codes: dict[str, int] = {}
        self._moments = np.zeros(_FIRST_ROOM, MOMENTS)
        self._namespaces: dict[str, tuple[int, int]] = {}
        self._room = 0
        #: The keys of the latest single dict, if each gave one number that is now in the batch.
        self.plain_keys: tuple[Any, ...] | None = None

    @property
    def names(self) -> list[str]:
        """Return the keys that have had a number."""
        return [*self._codes]

    @property
    def moments(self) -> Array:
        """Return the `MOMENTS` of each of `names`."""
        return self._moments[1 : len(self._codes) + 1]

    def _namespace(self, name: str) -> tuple[int, int]:
        """Return a key's hash, and its namespace's part of a code."""
        if (known := self._namespaces.get(name)) is None:
            if name:
                seed = self._hash(name, self._recipe.hash_seed)
            else:
                seed = namespace_seeds([name], self._recipe).item()
            known = seed, self._recipe.namespace_id(name) << _NAMESPACE_SHIFT
            if len(self._namespaces) < 1 << 16:
                self._namespaces[name] = known
        return known

    def _add_key(self, name: str) -> int:
        number = len(self._codes) + 1
        if number > MOST_KEYS:
            raise InputError(f"more than {MOST_KEYS:,} keys have had numbers, which is the limit")
        if number == len(self._moments):
            self._moments, self._room = np.append(self._moments, np.zeros(number, MOMENTS)), 0
        self._codes[name] = code = sum(self._namespace(name)) | number << _KEY_SHIFT
        return code

    def _code(
        self, row: Mapping[Any, Any], adds: bool, codes: list[int], numbers: list[float]
    ) -> bool:
        """Append a dict's features to the lists, and return whether each key gave one number.

        A number under a new key is left out, unless the call ``adds`` keys.
        """
        try:
            items, is_plain = row.items(), True
        except AttributeError:
            raise InputError(f"an example must be a dict, not a {type(row).__name__}") from None
        for key, value in items:
            name, kind = key if type(key) is str else str(key), type(value)
            if kind is float or kind is int or (kind is not str and _is_number(value)):
                if code := self._codes.get(name) or (adds and self._add_key(name)):
                    codes.append(code)
                    numbers.append(value)
                    continue
            elif isinstance(value, str):
                seed, namespace = self._namespace(name)
                try:
                    codes.append(self._hash(value, seed) | namespace)
                except UnicodeError:
                    raise InputError(f"'{name}' has half of a character") from None
                numbers.append(1.0)
            elif kind.__name__ not in NULL_TYPES:
                inner = self._inner_features(name, value).batch
                codes += (inner.hashes.astype(np.int64) | self._namespace(name)[1]).tolist()
                numbers += inner.values.tolist()
            is_plain = False
        return is_plain

    def _inner_features(self, name: str, value: object) -> Examples:
        if not isinstance(value, Iterable) or isinstance(value, bytes):
            kinds = "a number, a string, a list, a dict or None"
            raise InputError(f"'{name}' has the type {type(value).__name__}, and must be {kinds}")
        return from_records([{name: value}], self._recipe)

    def _name_of(self, row: Mapping[Any, Any], position: int) -> Name:
        """Return the name of the feature that `_code` lists at a position for this dict."""
        for key, value in row.items():
            codes: list[int] = []
            self._code({key: value}, False, codes, [])
            if position < len(codes):
                if _is_number(value):
                    return Name("", str(key))
                if isinstance(value, str):
                    return Name(str(key), value)
                return self._inner_features(str(key), value).name_of(position)
            position -= len(codes)
        raise IndexError(position)

    def _batch_for(self, features: int, rows: int) -> Batch:
        arrays = np.zeros(features, np.uint32), np.zeros(features, np.float32)
        batch = Batch.of(*arrays, np.zeros(rows + 1, np.int64))
        if not self._has_runs:
            return batch
        return batch._replace(
            runs=np.zeros(features, RUN), run_offsets=np.zeros(rows + 1, np.int64)
        )

    def examples(self, rows: list[Mapping[Any, Any]]) -> Examples:
        """Return the features of some dicts, and learn nothing from them."""
        codes, numbers, ends = list[int](), list[float](), [0]
        for row in rows:
            self._code(row, False, codes, numbers)
            ends.append(len(codes))
        try:
            unscaled = Unscaled(np.array(codes, np.int64), np.array(numbers, float), np.array(ends))
        except OverflowError:
            raise _too_large("a number") from None
        batch, values = self._batch_for(len(codes), len(rows)), np.zeros(len(codes), np.float32)

        def name_at(place: int) -> Name:
            row = int(unscaled.offsets.searchsorted(place, "right")) - 1
            return self._name_of(rows[row], place - ends[row])

        if failure := _scale(unscaled, self._moments, False, values):
            raise _too_large(f"'{name_at(failure - 1).name}'")
        _assemble(unscaled, values, batch)
        kept = np.flatnonzero(values)
        return Examples(batch.first_groups(len(rows)), lambda at: name_at(kept[at]))

    def _make_room(self, features: int) -> None:
        """Make the arrays of `encode_one`, and bind the kernels to them."""
        self._room = room = max(_FIRST_ROOM, 2 * features)
        self._unscaled = unscaled = Unscaled(
            np.zeros(room, np.int64), np.zeros(room), np.zeros(2, np.int64)
        )
        self._batch, values = self._batch_for(room, 1), np.zeros(room, np.float32)
        self._scalers = self.scalers_into(values)
        self._assemble = _assemble.bind(unscaled, values, self._batch)
        self._views = unscaled.codes.data, unscaled.numbers.data, unscaled.offsets.data

    def scalers_into(self, values: Array) -> list[Callable[[], int]]:
        """Return two calls that scale the latest dict's numbers into ``values``. The second learns.

        They give 0 on success, and are valid for as long as `encode_one` returns the same batch.
        """
        return [
            _scale.bind(self._unscaled, self._moments, learns, values) for learns in (False, True)
        ]

    def encode_one(self, row: Mapping[Any, Any], learns: bool) -> Batch:
        """Return a batch whose one row is this dict. Later calls usually reuse the same batch."""
        codes, numbers, self.plain_keys = list[int](), list[float](), None
        is_plain, size = self._code(row, learns, codes, numbers), len(codes)
        if size >= self._room:
            self._make_room(size)
        try:
            struct.pack_into(f"{size}d", self._views[1], 0, *numbers)
        except (OverflowError, struct.error):
            raise _too_large("a number") from None
        struct.pack_into(f"{size}q", self._views[0], 0, *codes)
        self._views[2][1] = size
        if failure := self._scalers[learns]():
            raise _too_large(f"'{self._name_of(row, failure - 1).name}'")
        if self._assemble() == size and is_plain and not self._has_runs:
            self.plain_keys = (*row,)
        return self._batch

    def number_setter(self) -> Callable[..., None]:
        """Return a function that takes new numbers for the `plain_keys`, as its arguments."""
        packing = struct.Struct(f"{self._views[2][1]}d")
        return functools.partial(packing.pack_into, self._views[1], 0)

    def to_json(self) -> dict[str, Any]:
        return {"keys": self.names, "moments": self._moments[: len(self._codes) + 1].tolist()}

    def restore(self, stored: dict[str, Any]) -> StreamEncoder:
        """Take over the keys and moments that `to_json` gave, and return this encoder."""
        for name in stored["keys"]:
            self._add_key(str(name))
        moments = np.array([*map(tuple, stored["moments"])], MOMENTS)
        if len(moments) != len(self._codes) + 1 or not np.isfinite(moments.view(float)).all():
            raise ValueError("it holds impossible numbers")
        self._moments[: len(moments)] = moments
        return self


def _is_number(value: object) -> bool:
    if isinstance(value, np.timedelta64):  # NumPy counts it among the integers.
        return False
    return isinstance(value, (Real, np.bool_)) or hasattr(value, "as_integer_ratio")


def _too_large(what: str) -> InputError:
    return InputError(f"{what} is infinite or beyond {_LARGEST:g}, which is the limit")
