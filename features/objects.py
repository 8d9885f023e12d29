"""This module turns matrices, data frames, dicts, token lists and lines of VW text into batches.

Objects are hashed as the same VW text would be. Column 7 of a dense or sparse matrix is the feature
that VW text calls ``7``. A dict's keys, and a frame's columns, are namespaces:

- ``{"user": "ann"}`` is ``|user ann``;
- ``{"item": {"price": 2.5}}`` is ``|item price:2.5``;
- ``{"age": 30}`` is ``|age :30``.

`FeatureHasher` offers the hashing by itself, for use with other learners.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from features.batch import RUN, Batch
from features.errors import InputError
from features.expansion import Expander
from features.hashing import default_namespace_hash, hash_names
from features.kernels import Array, kernel
from features.names import Name
from features.recipe import Recipe
from features.spans import offsets_of
from features.vw.parser import make_grammar, parse_text
from features.vw.syntax import Grammar

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class NotNumbers(InputError, TypeError):
    """This error reports non-numeric input. It is also a `TypeError`, as scikit-learn expects."""


class Examples(NamedTuple):
    """`Examples` holds a batch that is not yet expanded, and the names of its features."""

    batch: Batch
    name_of: Callable[[int], Name]  # The name of each of the batch's features.
    #: What later inputs must match: a matrix's width, a frame's columns, or nothing.
    columns: int | list[str] | None = None


def real_numbers(numbers: Any, what: str) -> Array:
    """Return numbers as a float64 array. A C-contiguous float64 or float32 array is kept as is."""
    try:
        numbers = np.asarray(numbers)
        if np.iscomplexobj(numbers):
            raise ValueError("Complex data not supported")
        return np.asarray(numbers, None if numbers.dtype == np.float32 else np.float64, order="C")
    except TypeError as error:
        raise NotNumbers(f"{what} must be real numbers: {error}") from None
    except ValueError as error:
        raise InputError(f"{what} must be real numbers in a regular shape: {error}") from None


def finite_floats(numbers: object, what: str) -> Array:
    """Return numbers as float32, copied only if need be. Refuse NaN and infinity."""
    with np.errstate(over="ignore"):
        floats = np.asarray(real_numbers(numbers, what), np.float32)
    if floats.size and not -np.inf < floats.min() <= floats.max() < np.inf:
        raise InputError(f"{what} contain NaN, infinity or a number too large for 32 bits")
    return floats


_ROWS_SAMPLED = 256
#: A column is dense if more than this share of the rows have it.
_DENSE = 0.51
#: A column is centred if its mean is more than this many deviations from 0.
_OFF_CENTRE = 0.75


def is_numbers(data: list[Any]) -> bool:
    """Return whether a list holds rows of numbers, and not dicts or tokens."""
    first: Any = next((row for row in data if not hasattr(row, "__len__") or len(row)), {})
    if isinstance(first, Mapping):
        return False
    return not hasattr(first, "__len__") or not isinstance(next(iter(first)), (str, tuple))


class SparseRows(NamedTuple):
    """`SparseRows` are the arrays of a matrix in CSR format, in SciPy's order."""

    values: Array
    columns: Array
    offsets: Array


class Centres(NamedTuple):
    """`Centres` holds the means to subtract from those columns of a sparse matrix that need it.

    A column such as a year is far from zero and varies little. Unless it is centred, it acts like a
    second intercept, and the online learner barely learns from it.
    """

    columns: list[int]
    means: list[float]

    @classmethod
    def of(cls, data: Any, weights: Array | None) -> Centres | None:
        """Find the columns of a sparse matrix that need centring, and their means.

        Return None if no column needs it, or if ``data`` is not a sparse matrix.
        """
        if not hasattr(data, "tocsr") or data.ndim != 2:
            return None
        weights = np.ones(data.shape[0]) if weights is None else weights[: data.shape[0]]
        rows = np.flatnonzero(weights)
        rows = rows[:: 1 + len(rows) // _ROWS_SAMPLED]
        sample, shares = _checked(data)[rows], weights[rows] / weights[rows].sum()
        columns, owners = np.unique(sample.indices, return_inverse=True)
        columns = columns[np.bincount(owners, shares.repeat(np.diff(sample.indptr))) > _DENSE]
        dense = real_numbers(sample[:, columns].toarray(), "the features").astype(np.float64)
        finite_floats(dense, "the features")  # Its float32 would hide the spread of a timestamp.
        means = shares @ dense
        deviations = np.sqrt(shares @ (dense - means) ** 2)
        varies = (dense != dense[:1]).any(axis=0)
        is_off = varies & (abs(means) > _OFF_CENTRE * deviations)
        # A round mean does as well, and stays the same however the rows' weights are given.
        steps = 2 ** np.floor(np.log2(deviations[is_off] / 16))
        means = np.round(means[is_off] / steps) * steps
        return cls(columns[is_off].tolist(), means.tolist()) if is_off.any() else None

    def subtracted_from(self, data: Any) -> Any:
        """Return a copy of a matrix with these columns centred. Anything else is left as it is."""
        if not hasattr(data, "tocsr"):
            is_rows = isinstance(data, list) and is_numbers(data)
            data = real_numbers(data, "the features") if is_rows else data
        shape: Any = getattr(data, "shape", ())
        if len(shape) != 2 or shape[1] <= max(self.columns):
            return data
        if not hasattr(data, "tocsr"):
            return real_numbers(data, "the features") - np.bincount(
                self.columns, self.means, shape[1]
            )
        matrix = _checked(data)
        rows = SparseRows(real_numbers(matrix.data, "the features"), matrix.indices, matrix.indptr)
        return type(matrix)(self.subtracted_from_rows(rows), shape)

    def subtracted_from_rows(self, rows: SparseRows) -> SparseRows:
        """Return float32 rows in which the centred columns come last.

        SciPy's own subtraction would take about as long as three passes of learning.

        >>> rows = SparseRows(np.array([2021.0, 5]), np.array([0, 7]), np.array([0, 2]))
        >>> [array.tolist() for array in Centres([0], [2020.0]).subtracted_from_rows(rows)]
        [[5.0, 1.0], [7, 0], [0, 2]]
        """
        values = np.ascontiguousarray(rows.values, np.float64)
        rows = SparseRows(values, _unsigned(rows.columns), rows.offsets.astype(np.int64))
        columns, size = _unsigned(np.array(self.columns)), 1
        while len(np.unique(columns & size - 1)) < len(np.unique(columns)):
            size *= 2
        places = np.zeros(size, np.uint32)
        places[columns & size - 1] = np.arange(len(columns))
        room = rows.offsets[-1] + len(rows.offsets) * len(self.columns)
        out = SparseRows(
            np.empty(room, np.float32), np.empty(room, np.uint32), np.zeros_like(rows.offsets)
        )
        scratch = (
            np.empty(np.diff(rows.offsets).max(initial=0), np.int64),
            np.empty(len(self.means)),
        )
        _centre_rows(rows, columns, np.array(self.means), places, out, *scratch)
        size = out.offsets[-1]
        return SparseRows(out.values[:size], out.columns[:size], out.offsets)


def _unsigned(columns: Array) -> Array:
    """Return column numbers as uint32, without a copy if they have 32 bits."""
    columns = np.ascontiguousarray(columns)
    return columns.view(np.uint32) if columns.itemsize == 4 else columns.astype(np.uint32)


@kernel
def _centre_rows(
    rows: SparseRows,
    columns: Array,
    means: Array,
    places: Array,
    out: SparseRows,
    found: Array,
    sums: Array,
) -> None:
    """Copy ``rows`` to ``out``, less the ``means`` of some ``columns``.

    ``places`` is a hash table without collisions: a column's low bits give its position in
    ``columns``, if it has one. ``found`` and ``sums`` are scratch space.
    """
    size, mask = 0, len(places) - 1
    for row in range(len(rows.offsets) - 1):
        count = 0
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            # Both lists get the entry and one keeps it, as a branch would be mispredicted.
            out.columns[size], out.values[size], found[count] = (
                rows.columns[at],
                rows.values[at],
                at,
            )
            is_centred = columns[places[rows.columns[at] & mask]] == rows.columns[at]
            size, count = size + (not is_centred), count + is_centred
        for place in range(len(columns)):
            sums[place] = -means[place]
        for at in found[:count]:
            sums[places[rows.columns[at] & mask]] += rows.values[at]
        for place in range(len(columns)):
            out.columns[size], out.values[size] = columns[place], sums[place]
            size += out.values[size] != 0
        out.offsets[row + 1] = size


@kernel
def _copy_nonzero(matrix: Array, columns: Array, values: Array, row_offsets: Array) -> None:
    size = 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            columns[size], values[size] = column, matrix[row, column]
            size += values[size] != 0
        row_offsets[row + 1] = size


def from_dense(data: Any, recipe: Recipe) -> Examples:
    is_plain = isinstance(data, np.ndarray) and data.dtype == np.float64 and data.flags.c_contiguous
    matrix = data if is_plain else finite_floats(data, "the features")
    if matrix.ndim != 2:
        raise InputError(f"expected a matrix of examples by features, not shape {matrix.shape}")
    room = np.count_nonzero(matrix) + 1
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    row_offsets = np.zeros(len(matrix) + 1, np.int64)
    _copy_nonzero(matrix, columns, values, row_offsets)
    size = row_offsets[-1]
    values = finite_floats(values[:size], "the features")
    return _numbered(columns[:size], values, row_offsets, matrix.shape[1], recipe)


def _checked(data: Any) -> Any:
    """Return a sparse matrix in CSR format, and refuse corrupt row offsets, which SciPy allows."""
    matrix = data.tocsr()
    offsets, size = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    if offsets[0] != 0 or offsets[-1] > size or (np.diff(offsets) < 0).any():
        raise InputError("the sparse matrix is corrupt: its row offsets are out of order")
    return matrix


def from_sparse(data: Any, recipe: Recipe) -> Examples:
    if data.ndim != 2:
        raise InputError(f"expected a matrix of examples by features, not shape {data.shape}")
    matrix = _checked(data)
    values = finite_floats(matrix.data, "the features")
    if len(values) != len(matrix.indices) or not values.all():
        matrix = matrix.astype(np.float32)  # A copy: the caller's matrix stays as it is.
        matrix.eliminate_zeros()
        values = matrix.data
    columns = matrix.indices.view(np.uint32) if matrix.indices.itemsize == 4 else matrix.indices
    return _numbered(columns, values, matrix.indptr, matrix.shape[1], recipe)


def column_hashes(columns: Array, width: int, recipe: Recipe) -> Array:
    """Return the hashes of these column numbers, in a matrix of ``width`` columns."""
    if not (recipe.hash_all or recipe.hash_seed):
        return columns
    seed = default_namespace_hash(recipe.hash_seed)
    return hash_names(map(str, range(width)), seed, recipe.hash_all)[columns]


def _numbered(
    columns: Array, values: Array, offsets: Array, width: int, recipe: Recipe
) -> Examples:
    hashes = column_hashes(columns, width, recipe)
    return Examples(Batch.of(hashes, values, offsets), lambda at: Name("", str(columns[at])), width)


_NAMELESS = ""
CATEGORY_MARK = " (category)"


class _Collector:
    """A `_Collector` gathers the features of dicts and token lists into flat lists.

    It also records where each namespace of each example ends in those lists.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: list[Any] = []
        self.strings: dict[int, str] = {}  # The string values, by feature.
        self.run_ends: list[int] = []
        self.run_namespaces: list[int] = []
        self.namespaces: dict[object, int] = {}

    def add_run(self, namespace: object, content: Any) -> None:
        if isinstance(content, (str, Real, np.bool_)):
            self._add_pairs([(content, 1) if isinstance(content, str) else (_NAMELESS, content)])
        elif isinstance(content, Mapping):
            self._add_pairs(content.items())
        elif content is not None:
            # A set has no order, and the order of features affects rounding.
            tokens = sorted(content, key=str) if isinstance(content, (set, frozenset)) else content
            if set(map(type, tokens)) <= {str}:
                self.names += tokens
                self.values += [1] * len(tokens)
            else:
                self._add_pairs(_as_pairs(tokens))
        self.run_ends.append(len(self.names))
        self.run_namespaces.append(self.namespaces.setdefault(namespace, len(self.namespaces)))

    def _add_pairs(self, pairs: Iterable[Any]) -> None:
        for name, value in pairs:
            if isinstance(value, str):
                self.strings[len(self.names)], value = value, 1
            self.names.append(str(name))
            self.values.append(value)


def _as_pairs(tokens: Any) -> Iterable[Any]:
    """Return a list of tokens as (name, value) pairs.

    Words and Python ints become names: ``["a", "b"]`` gives ``("a", 1), ("b", 1)``. Floats, and the
    numbers in a NumPy array, are named by position: ``[0.5, 2.0]`` gives ``(0, 0.5), (1, 2.0)``.
    """
    numbers = sum(isinstance(token, Real) for token in tokens)
    if 0 < numbers < len(tokens):
        raise ValueError("it mixes words and numbers; give numbers a name, as in {'age': 30}")
    if numbers and (
        isinstance(tokens, np.ndarray) or not all(isinstance(token, int) for token in tokens)
    ):
        return enumerate(tokens)
    return (token if isinstance(token, (tuple, list)) else (token, 1) for token in tokens)


def namespace_seeds(namespaces: list[str], recipe: Recipe) -> Array:
    seeds = hash_names(namespaces, recipe.hash_seed, recipe.hash_all)
    seeds[[not name for name in namespaces]] = default_namespace_hash(recipe.hash_seed)
    return seeds


def from_records(records: list[Any], recipe: Recipe) -> Examples:
    collector, run_offsets = _Collector(), [0]
    for number, record in enumerate(records):
        try:
            if isinstance(record, (str, Real)) or record is None:
                raise TypeError(f"it is a {type(record).__name__}, and the first is not")
            for item in record.items() if isinstance(record, Mapping) else [("", record)]:
                collector.add_run(*item)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"example {number} is not a dict or a list of features: {error}"
            ) from None
        run_offsets.append(len(collector.run_ends))
    namespaces = [str(name) for name in collector.namespaces]
    run_namespaces = np.array(collector.run_namespaces, int)
    ends = np.array(collector.run_ends, int)
    owners = np.repeat(run_namespaces, np.diff(ends, prepend=0))
    hashes = hash_names(
        collector.names, namespace_seeds(namespaces, recipe)[owners], recipe.hash_all
    )
    chained = list(collector.strings)
    hashes[chained] = hash_names(collector.strings.values(), hashes[chained], recipe.hash_all)

    def name_of(feature: int) -> Name:
        namespace, name = namespaces[owners[feature]], collector.names[feature]
        return (
            Name(namespace, name, collector.strings.get(feature, ""))
            if name
            else Name("", namespace)
        )

    identities = np.array([recipe.namespace_id(name) for name in namespaces], np.uint8)
    values = finite_floats(collector.values, "the feature values")
    if values.ndim != 1:
        raise InputError("a feature's value must be one number or one string")
    runs = ends, identities[run_namespaces], np.array(run_offsets)
    return _assemble(hashes, values, *runs, name_of)


def as_pandas(frame: Any) -> Any:
    return frame.to_pandas() if hasattr(frame, "to_pandas") else frame


def _is_category(column: Any) -> bool:
    """Return whether a column is categorical. An all-null column counts, and gives no features."""
    return column.dtype.name == "category" or column.dtype.kind == "O" or column.isna().all()


def frame_records(frame: Any) -> list[dict[Any, Any]]:
    """Convert a frame to one dict per row, such that the dicts give the frame's features."""
    records = frame.to_dict("records")
    for name, column in frame.infer_objects().items():
        for record, is_missing in zip(records, column.isna() if _is_category(column) else ()):
            is_tokens = isinstance(record[name], (list, dict))
            record[name] = None if is_missing else record[name] if is_tokens else str(record[name])
    return records


def from_frame(frame: Any, recipe: Recipe) -> Examples:
    """Convert a pandas frame to `Examples`, in which each column is a namespace.

    A number becomes a feature's value. Any other cell is a category, and a null category gives no
    feature.
    """
    columns = [str(name) for name in frame.columns]
    if len(set(columns)) < len(columns):
        raise InputError("two columns have the same name")
    shape, seeds = (len(frame), len(columns)), namespace_seeds(columns, recipe)
    hashes, values = np.empty(shape, np.uint32), np.empty(shape, np.float32)
    categories: dict[int, tuple[Array, list[str]]] = {}
    for place, (name, column) in enumerate(frame.items()):
        column = column.infer_objects()
        if not _is_category(column):
            if column.dtype.kind in "mM":
                raise InputError(f"column '{name}' holds times: turn them into numbers or text")
            numbers = column.astype(float) if column.hasnans else column
            hashes[:, place] = seeds[place]
            values[:, place] = finite_floats(numbers, f"the values of column '{name}'")
        else:
            try:
                codes, distinct = column.factorize()
            except TypeError:
                cause = f"column '{name}' holds lists or dicts: pass frame.to_dict('records')"
                raise InputError(cause) from None
            categories[place] = codes, [*map(str, distinct), ""]
            hashes[:, place] = hash_names(categories[place][1], seeds[place], recipe.hash_all)[
                codes
            ]
            values[:, place] = codes >= 0

    def name_of(feature: int) -> Name:
        row, place = divmod(feature, len(columns))
        if place not in categories:
            return Name("", columns[place])
        codes, names = categories[place]
        return Name(columns[place], names[codes[row]])

    identities = np.tile(
        np.array([recipe.namespace_id(name) for name in columns], np.uint8), len(frame)
    )
    runs = np.arange(1, hashes.size + 1), identities, np.arange(len(frame) + 1) * len(columns)
    return _assemble(hashes.reshape(-1), values.reshape(-1), *runs, name_of)._replace(
        columns=[name + CATEGORY_MARK * (at in categories) for at, name in enumerate(columns)]
    )


def _assemble(
    hashes: Array,
    values: Array,
    run_ends: Array,
    identities: Array,
    run_offsets: Array,
    name_of: Callable[[int], Name],
) -> Examples:
    """Build `Examples` from flat arrays, without the features whose value is zero.

    A run is a stretch of features in one namespace. ``run_ends`` has each run's end, ``identities``
    has its namespace id, and ``run_offsets`` has the index of each example's first run.
    """
    kept = np.flatnonzero(values)
    ends = offsets_of(values != 0)[np.concatenate([[0], run_ends])]
    runs = np.zeros(len(run_ends), RUN)
    runs["end"], runs["namespace"] = ends[1:], identities
    batch = Batch.of(hashes[kept], values[kept], ends[run_offsets])
    return Examples(
        batch._replace(runs=runs, run_offsets=run_offsets), lambda at: name_of(kept[at])
    )


MAX_TEXT_BYTES = 1 << 30
SOURCE = "<lines>"


def from_lines(lines: list[Any], recipe: Recipe, grammar: Grammar) -> Examples:
    """Parse strings as the lines of a VW file, and return them as `Examples`.

    For multiline (LDF) examples, each item may be a list of lines, which makes one group.
    """
    is_grouped = grammar.spans_lines
    if not isinstance(lines[0], (str, bytes)):
        lines = [line for group in lines for line in (*group, "")]
    try:
        encoded = [
            (line if isinstance(line, bytes) else line.encode()).rstrip(b"\r\n") for line in lines
        ]
    except AttributeError:
        raise InputError("if one example is a line of VW text, all must be") from None
    if is_grouped and any(b"\n" in line for line in encoded):  # Then each string is a group.
        encoded = [line + b"\n" for line in encoded]
    text = b"\n".join([*encoded, b""])
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"more than {MAX_TEXT_BYTES >> 30} GB of lines: give the file's path")
    if b"|" not in text:
        raise InputError(
            "strings are read as VW text, which needs a |; give words as lists of tokens"
        )
    parser, batch = parse_text(grammar, text, SOURCE)

    @functools.cache
    def names() -> Callable[[int], Name]:
        from features.vw.names import text_names

        return text_names(recipe, parser, batch)

    return Examples(batch, lambda feature: names()(feature))


def is_frame(data: object) -> bool:
    """Return whether the data is a frame of pandas, polars or Arrow."""
    return hasattr(type(data), "columns") and hasattr(data, "shape")


def as_sequence(data: Any) -> Any:
    """Return the same examples in a form that can be iterated over twice."""
    if is_frame(data):
        return data
    if isinstance(data, (Mapping, str, bytes)) or not hasattr(data, "__iter__"):
        if hasattr(data, "tocsr") or hasattr(data, "__array__"):
            return data if hasattr(data, "tocsr") else np.asarray(data)
        raise InputError(f"expected a list of examples, not one {type(data).__name__}")
    if hasattr(data, "tocsr"):
        return data
    if hasattr(data, "__array__") and (array := np.asarray(data)).dtype.kind not in "OUS":
        return array
    return data.tolist() if hasattr(data, "tolist") else list(data)


def is_vw_text(data: object) -> bool:
    return isinstance(data, list) and len(data) > 0 and isinstance(data[0], (str, bytes))


def namespace_names(data: object) -> set[str] | None:
    """Return the names of the examples' namespaces: a frame's columns, or the dicts' keys.

    Return None for VW text, which would have to be parsed first.
    """
    if is_vw_text(data):
        return None
    if is_frame(data):
        return set(map(str, as_pandas(data).columns))
    records = (
        (record for record in data if isinstance(record, Mapping)) if isinstance(data, list) else ()
    )
    return set(map(str, set().union(*records)))


def to_examples(data: Any, recipe: Recipe) -> Examples:
    """Return a sequence of examples, other than VW text, as one batch that is not yet expanded."""
    if is_frame(data):
        return from_frame(as_pandas(data), recipe)
    if hasattr(data, "tocsr"):
        return from_sparse(data, recipe)
    if isinstance(data, list) and not is_numbers(data):
        return from_records(data, recipe)
    return from_dense(data, recipe)


@dataclass
class FeatureHasher:
    """A `FeatureHasher` hashes features to the same indices as VW does. It needs no fitting.

    There are ``2**bits`` columns. ``interactions`` lists namespaces to cross, by whole name or by
    VW's first letters. ``ngrams`` is the length of the longest n-gram, and ``skips`` is the most
    words that an n-gram may skip. ``constant`` adds VW's constant feature.

    >>> FeatureHasher().transform([{"a": ["x"]}]).hashes.tolist()
    [55432]
    >>> hasher = FeatureHasher(bits=10, interactions=[("user", "item")])
    >>> matrix = hasher.to_scipy([{"user": "ann", "item": {"price": 2.5}}])
    >>> matrix.shape, sorted(matrix.data.tolist())
    ((1, 1024), [1.0, 2.5, 2.5])
    """

    bits: int = 18
    interactions: Sequence[str | Sequence[str]] = ()
    ngrams: int = 1
    skips: int = 0
    constant: bool = False

    def transform(self, examples: Any) -> Batch:
        """Return the examples as one batch, whose hashes are column numbers below ``2**bits``."""
        if not (isinstance(self.bits, int) and 1 <= self.bits <= 32):
            raise InputError(f"bits must be a whole number from 1 to 32, not {self.bits!r}")
        examples = as_sequence(examples)
        names = namespace_names(examples)
        recipe = Recipe.of(self.interactions, self.ngrams, self.skips, self.constant, names)
        if is_vw_text(examples):
            batch = from_lines(examples, recipe, make_grammar(recipe, is_training=False)).batch
        else:
            batch = to_examples(examples, recipe).batch
        pieces = [piece.copy() for piece in Expander(recipe).pieces(batch)] or [batch]
        sizes = np.concatenate([[0], *(np.diff(piece.row_offsets) for piece in pieces)])
        columns = np.concatenate([piece.hashes for piece in pieces]) & ((1 << self.bits) - 1)
        values = np.concatenate([piece.values for piece in pieces])
        return Batch.of(columns, values, np.cumsum(sizes))._replace(labels=batch.labels)

    def to_scipy(self, examples: Any) -> csr_matrix:
        """Return a SciPy CSR matrix of examples by columns. Features that collide are added up."""
        from scipy.sparse import csr_matrix

        batch = self.transform(examples)
        shape = (batch.row_count, 1 << self.bits)
        matrix = csr_matrix((batch.values, batch.hashes, batch.row_offsets), shape)
        matrix.sum_duplicates()
        return matrix
