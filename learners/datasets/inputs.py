"""This module checks what a caller passes as X, y and weights, and turns it into a batch."""

from __future__ import annotations

import contextlib
import os
import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.files import Source, rereadable
from features.kernels import Array
from features.objects import (
    Examples,
    as_pandas,
    as_sequence,
    finite_floats,
    frame_records,
    from_lines,
    is_frame,
    is_vw_text,
    namespace_names,
    to_examples,
)
from features.recipe import Recipe
from features.spans import offsets_of
from features.tables.encoder import TableEncoder, TrainingTable
from features.tables.formats import is_source
from features.tables.labels import RowCounts
from features.tables.sources import TableSource
from features.tables.suffixes import names_a_table
from features.tables.table import Table, wrong_width
from learners.datasets.preprocessing import Preprocessing
from learners.linear.data import grammar_for
from learners.linear.settings import Settings

_SHARED_LINE = re.compile(rb"(?im)^(\xef\xbb\xbf)?[ \t]*shared[ \t]")
_BYTES_SEARCHED = 1 << 20
#: These are a matrix's width, the names of a frame that has no schema, or None for other data.
Columns = int | list[str] | None
_ONLY_THE_PATH = "a file has its own labels and importances: pass only its path"


class LabelledData(NamedTuple):
    """`LabelledData` holds the arguments of `fit`, and what preprocessing has added to them."""

    inputs: Inputs
    targets: Any  # This is None where VW text carries its own labels.
    sample_weight: Any = None
    classes: Any = None
    preprocessing: Preprocessing = Preprocessing()
    class_factors: Mapping[Any, float] = {}  # The weights already include these factors.
    count_rows: Callable[[], RowCounts] | None = None  # It is called after a table is learned.
    must_shuffle: bool = False  # A file that is sorted by label is shuffled even in `partial_fit`.
    #: If a table is too large for memory, `inputs` is a sample, and this loads all of it in parts.
    parts: Callable[[], Iterable[Callable[[], LabelledData]]] | None = None


class Inputs:
    """`Inputs` wraps the X that a caller passed: a path, VW lines, a table or other objects.

    With ``is_grouped``, each example is a group of candidates. A table is kept as it was given;
    once it has a `TableEncoder`, it is wrapped in `TableInputs` instead.
    """

    #: Only `TableInputs` have an encoder.
    encoder: TableEncoder | None = None

    def __init__(
        self, X: Any, shared: Any = None, is_grouped: bool = False, is_partial: bool = False
    ) -> None:
        if isinstance(X, str) and "|" in X and not os.path.exists(X):
            raise InputError("a string is taken for a path: put lines of VW text in a list")
        self._source: Source | None = None
        self.is_path, self.is_source = isinstance(X, (str, os.PathLike)), is_source(X)
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and not is_grouped
        is_opened = isinstance(X, (Table, TableSource, TrainingTable))
        self.X = X if self.is_source or is_matrix or is_opened else as_sequence(X)
        self.is_text = self.is_path or is_vw_text(self.X) or (is_grouped and _holds_lines(self.X))
        self.has_shared, self.is_partial = shared is not None, is_partial
        self.is_grouped, self._sizes = is_grouped, None
        #: The labels of VW text, once it has been searched for them.
        self.labels: list[int] | None = None
        if self.is_text and shared is not None:
            raise InputError("VW text has its own shared lines, so `shared` must be None")
        if is_grouped and not self.is_text:
            self.X, self._sizes = _flatten_groups(self.X, shared)

    def is_vw_text_for(self, targets: object, encoder: TableEncoder | None) -> bool:
        """Return whether X is to be read as VW text, and not as a table or as objects.

        A file is a table if ``targets`` (the caller's y) names a column, or if it has a suffix like
        .csv and does not look like VW text. If the model has an ``encoder``, any suffix will do.
        """
        if not self.is_path or self.is_grouped:
            return self.is_text
        return not (isinstance(targets, str) or names_a_table(self.X, encoder is not None))

    def require_no_table_file(self) -> None:
        is_table = names_a_table(self.X) if self.is_path else self.is_source
        if (is_table and not self.is_grouped) or isinstance(self.X, (Table, TableSource)):
            raise InputError("the model was not fitted on a table, so it cannot read this one")

    def source(self, is_last_read: bool = False) -> Source:
        """Return the file that X names. Unless this is its last read, a pipe is copied first."""
        if self._source is None:
            if is_last_read:
                return Source(os.fspath(self.X))
            stack = contextlib.ExitStack()
            weakref.finalize(self, stack.close)
            self._source = stack.enter_context(rereadable(self.X))
        return self._source

    def shares_features(self) -> bool:
        """Return whether the groups have shared features. Only the start of a file is searched."""
        if not (self.is_grouped and self.is_text):
            return self.has_shared
        if self.is_path:
            with self.source().open() as file:
                return bool(_SHARED_LINE.search(file.read(_BYTES_SEARCHED)))
        lines = self.X if is_vw_text(self.X) else (group[0] for group in self.X if group)
        return any(
            _SHARED_LINE.search(line.encode() if isinstance(line, str) else line) for line in lines
        )

    def as_dicts(self) -> list[Any]:
        """Return the rows of a frame, or a list of dicts, as dicts. Refuse any other X."""
        if is_frame(self.X):
            frame = as_pandas(self.X)
            return frame.astype(object).where(frame.notna(), None).to_dict("records")
        if not isinstance(self.X, list) or self.is_text:
            raise InputError("learn_one started this model, so it takes a list of dicts or a frame")
        return self.X

    def namespace_names(self) -> set[str] | None:
        return None if self.is_text else namespace_names(self.X)

    def hashes_all(self) -> bool:
        """Return whether feature names made of digits must be hashed, as by ``--hash all``.

        By default VW reads such a name as a number, and adds it to its namespace's hash. With
        numbered columns, the category "1" in column 0 would then collide with the category "0" in
        column 1.
        """
        first = self.X[0] if isinstance(self.X, list) and self.X else {}
        items = first.items() if isinstance(first, Mapping) else ()
        return any(str(key).isdigit() and not isinstance(value, Real) for key, value in items)

    def examples(
        self, settings: Settings, is_training: bool, columns: Columns = None
    ) -> Examples | None:
        """Return X as hashed `Examples`, or None if X is a path.

        ``columns``, if given, are those that the model was fitted on, and X must have the same.
        """
        if self.is_path:
            return None
        if self.is_text:
            examples = from_lines(self.X, settings.recipe, grammar_for(settings, is_training))
            count = examples.batch.group_count
            if not (is_training or self.is_grouped) and (
                count > len(self.X) or any(self.X[count:])
            ):
                raise InputError("each string must be one line and not empty, to get one answer")
            return examples
        if settings.recipe.cross_shared and not self.has_shared and len(self.X):
            raise InputError("the model was fitted with shared features: pass them as `shared`")
        examples = self.objects(settings.recipe)
        if columns is not None and examples.batch.row_count:
            _require_columns(examples.columns, columns)
        return examples

    def objects(self, recipe: Recipe) -> Examples:
        examples = to_examples(as_sequence(self.X), recipe)
        if self._sizes is None:
            return examples
        offsets = offsets_of(self._sizes)
        examples.batch.labels["is_shared"][offsets[:-1]] = self.has_shared
        return examples._replace(batch=examples.batch._replace(group_offsets=offsets))


class TableInputs(Inputs):
    """`TableInputs` holds the rows of a table, and the encoder that reads them."""

    encoder: TableEncoder

    def __init__(self, encoder: TableEncoder, table: Table, is_partial: bool = False) -> None:
        super().__init__(table, is_partial=is_partial)
        self.encoder = encoder

    def namespace_names(self) -> set[str]:
        return self.encoder.namespaces

    def hashes_all(self) -> bool:
        return self.encoder.hashes_all

    def examples(self, settings: Settings, is_training: bool, columns: Columns = None) -> Examples:
        return self.encoder.examples(self.X, settings.recipe, settings.is_nonlinear)


def _holds_lines(groups: object) -> bool:
    first = groups[0] if isinstance(groups, list) and groups else None
    return isinstance(first, (list, tuple)) and is_vw_text(list(first)) and "|" in str(first[0])


def _as_record(candidate: Any, namespace: str) -> Mapping[Any, Any]:
    """Return a candidate, or a group's shared features, as a dict of namespaces.

    Rows that were given in different forms can then go in one list.
    """
    if isinstance(candidate, Mapping):
        return candidate
    if hasattr(candidate, "tocsr"):
        row = candidate.tocoo()
        return {namespace: dict(zip(row.col.tolist(), row.data.tolist()))}
    is_numbers = not isinstance(candidate, str) and np.asarray(candidate, object).ndim == 1
    if is_numbers and len(candidate) and not isinstance(candidate[0], str):
        return {namespace: dict(enumerate(candidate))}
    return {namespace: candidate}


def _rows_of(examples: Any) -> Any:
    return frame_records(as_pandas(examples)) if is_frame(examples) else examples


def _flatten_groups(groups: Any, shared: Any) -> tuple[Any, list[int]]:
    """Join the rows of all groups into one sequence. Return it, and the size of each group.

    If there are ``shared`` features, each group starts with an extra row that holds them.
    """
    groups = [_rows_of(as_sequence(group)) for group in groups]
    sizes = [group.shape[0] if hasattr(group, "shape") else len(group) for group in groups]
    if 0 in sizes:
        raise InputError(f"group {sizes.index(0)} has no candidates")
    if shared is None and groups and all(isinstance(group, np.ndarray) for group in groups):
        if len({group.shape[1:] for group in groups}) > 1:
            raise InputError("the groups' candidates do not all have the same number of features")
        return np.concatenate(groups), sizes
    if shared is None:
        return [_as_record(row, "") for group in groups for row in group], sizes
    contexts = list(_rows_of(as_sequence(shared)))
    if len(contexts) != len(groups):
        raise InputError(f"there are {len(groups)} groups, but {len(contexts)} shared contexts")
    rows = []
    for context, group in zip(contexts, groups):
        rows += [_as_record(context, "shared"), *(_as_record(row, "") for row in group)]
    return rows, [size + 1 for size in sizes]


def _require_columns(actual: Columns, expected: Columns) -> None:
    def described(columns: Columns) -> str:
        if isinstance(columns, list):
            return f"a data frame with the columns {', '.join(sorted(columns))}"
        return f"a matrix with {columns} features"

    # Dicts can stand for a frame's rows, but not for a matrix's.
    if actual is None and isinstance(expected, list):
        return
    if isinstance(actual, int) and isinstance(expected, int) and actual != expected:
        raise wrong_width(actual, expected)
    if actual is None or described(actual) != described(expected):
        description = "not a matrix" if actual is None else described(actual)
        raise InputError(f"X is {description}, but the model was fitted on {described(expected)}")


def require_count(examples: int, labels: int, what: str = "labels") -> None:
    if examples != labels:
        raise InputError(f"there are {examples} examples, but {labels} {what}")


def one_per_example(numbers: object, count: int, what: str) -> Array:
    floats = finite_floats(numbers, what)
    if floats.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count} examples, but {what} have shape {floats.shape}")
    return floats.reshape(-1)


def importances_of(sample_weight: object, count: int) -> Array:
    weights = one_per_example(sample_weight, count, "the sample weights")
    if (weights < 0).any():
        raise InputError("the sample weights must not be negative")
    return weights


def weigh(examples: Examples | None, sample_weight: object) -> None:
    """Multiply each example's VW importance by its ``sample_weight``, in place."""
    if sample_weight is None:
        return
    if examples is None:
        raise InputError(_ONLY_THE_PATH)
    batch = examples.batch
    weights = importances_of(sample_weight, batch.group_count)
    batch.labels["importance"] *= np.repeat(weights, np.diff(batch.group_offsets))


def set_candidate_costs(examples: Examples, costs: Any) -> None:
    batch = examples.batch
    is_candidate = ~batch.labels["is_shared"]
    sizes = np.diff(batch.group_offsets) - ~is_candidate[batch.group_offsets[:-1]]
    costs = list(costs)
    if len(costs) != len(sizes):
        raise InputError(f"there are {len(sizes)} groups, but {len(costs)} lists of costs")
    for group, (size, listed) in enumerate(zip(sizes.tolist(), costs)):
        if not hasattr(listed, "__len__") or len(listed) != size:
            raise InputError(f"group {group} has {size} candidates, and needs as many costs")
    if costs:
        flat = [cost for listed in costs for cost in listed]
        batch.labels["target"][is_candidate] = one_per_example(flat, len(flat), "the costs")


def require_targets(inputs: Inputs, targets: object) -> None:
    if targets is None and not inputs.is_vw_text_for(None, None):
        if inputs.is_source:
            raise InputError("for a table in a file, y is the name of the column of labels")
        cause = "fit requires y to be passed, but the target y is None"
        raise InputError(f"{cause}: only VW text carries its own labels")
    if targets is not None and inputs.is_path and inputs.is_vw_text_for(targets, None):
        raise InputError(_ONLY_THE_PATH)
