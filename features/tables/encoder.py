"""A `TableEncoder` is fitted once, and then turns any table into labelled batches."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples, to_examples
from features.recipe import Recipe
from features.tables.assembly import assembler_for
from features.tables.columns import LEFT_OUT, NESTED, USUAL_MISSING, Column, Kind
from features.tables.formats import is_source, open_source
from features.tables.labels import (
    MAX_CLASSES_IN_A_COLUMN,
    CodedLabels,
    LabelCensus,
    Labels,
    LabelTotals,
    LabelType,
    RowCounts,
    classes_in,
    has_cell,
    is_labelled,
    missing_labels,
    numbers_in,
    weights_in,
)
from features.tables.options import TableOptions
from features.tables.schema import Schema, column_from_json, column_to_json
from features.tables.sources import Part, SpreadSample, TableSource, first_parts
from features.tables.table import ColumnNames, Table, as_table
from features.tables.terms import Terms
from features.threads import default_threads, map_ahead, map_on_all_cores

#: A source with more bytes than this is not held in memory, and streams.
IN_MEMORY_BYTES = 100 << 20
#: The schema of a source that streams comes from a sample of about this size.
SAMPLE_BYTES = 24 << 20
_QUANTILE_ROWS = 100
#: Two classes and the marks for no label take fewer distinct cells than this.
_MOST_SPELLINGS = 20
_MOST_CROSSED_WITH_PARTS = 5


class Targets(NamedTuple):
    """`Targets` tells `TableEncoder.fit` about the labels and the weights."""

    #: Each is the name of a column, or a value for each row, or None.
    labels: str | Labels | None = None
    weights: str | Array | None = None
    label_type: LabelType = "auto"
    #: If these are given, any other class is refused.
    classes: Sequence[Any] | None = None
    #: The column that later tables have the labels in, if these come from elsewhere.
    label_name: str | None = None


class LabelledRows(NamedTuple):
    """`LabelledRows` holds a table's labelled rows, and counts of the rows kept and left out."""

    table: Table
    labels: Labels | None  # None for costs and sets of labels, which no one column holds.
    weights: Array | None
    counts: RowCounts


@dataclasses.dataclass
class TrainingTable:
    """A `TrainingTable` holds a fitted encoder, and the table that it was fitted on.

    A table too large for memory is streamed from `source`, and `rows` is then only a sample.
    """

    encoder: TableEncoder
    rows: LabelledRows  # All the rows; or of a source that streams, a sample.
    totals: LabelTotals
    source: TableSource | None = None  # This is given only if it streams.
    size: int = 0  # The source's bytes.

    def __post_init__(self) -> None:
        self._shuffled: TableSource | None = None
        self._part_counts: dict[int, RowCounts] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": None}  # Dask's workers need only the parts.

    def shuffle(self, seed: int) -> None:
        """Make `parts` give the source's rows in a random order from now on."""
        from features.tables.arrow_sources import ShuffledSource

        assert self.source
        self._shuffled = ShuffledSource(self.source, self.size, seed)

    def parts(self) -> Iterator[Callable[[], LabelledRows]]:
        """Yield, for each `Part` of the source, a function that loads its `LabelledRows`.

        Any thread may call these functions.
        """
        assert self.source
        for number, part in enumerate((self._shuffled or self.source).parts()):
            yield functools.partial(self._labelled, number, part)

    def _labelled(self, number: int, part: Part) -> LabelledRows:
        rows = self.encoder.labelled(part.load())
        self._part_counts[number] = rows.counts
        return rows

    def counts(self) -> RowCounts:
        """Return how many rows were learned from, were unlabelled or were skipped.

        For a streamed source, this may read the data again, if `parts` has not already counted it.
        """
        if not self.source:
            return self.rows.counts
        parts = [counts for _, counts in sorted(self._part_counts.items())]
        if self._shuffled or not parts:  # Dask's workers have read them, or the shuffle has.
            tables = map_ahead(lambda part: part.load(), self.source.parts(), default_threads() - 1)
            parts = [self.encoder.labelled(table).counts for table in tables]
        return functools.reduce(RowCounts.plus, parts)


@dataclasses.dataclass(frozen=True)
class TableEncoder:
    """A `TableEncoder` turns a table's rows into hashed features, labels and weights.

    `fit` decides how each column is read, and later tables are read in the same way.

    >>> rows = [{"price": "1.000,50", "sold": "yes"}, {"price": "2.000,50", "sold": "no"}]
    >>> encoder = TableEncoder.fit(as_table(rows), Targets("sold")).encoder
    >>> encoder.schema, encoder.classes
    (price  number    mean 1500.5, deviation 500, decimal comma, ('no', 'yes'))
    >>> encoder.examples(as_table([{"price": "2.500"}]), Recipe()).batch.values.tolist()
    [2500.0]
    """

    schema: Schema
    #: The label's kind is a category for classes, and a number for a regression.
    label: Column | None = None
    weight: Column | None = None
    classes: tuple[Any, ...] = ()

    @property
    def target_names(self) -> tuple[str, ...]:
        """Return the names of the label's and the weight's columns, which give no features."""
        return tuple(column.name for column in (self.label, self.weight) if column)

    @classmethod
    def fit(
        cls,
        data: Table | TableSource,
        targets: Targets,
        before: TableEncoder | None = None,
        is_partial: bool = False,
    ) -> TrainingTable | None:
        """Infer how to read each column, and return the fitted encoder in a `TrainingTable`.

        Return None for dicts whose keys are features, such as words, and not columns.
        ``is_partial`` says that this call is one of several, as in ``partial_fit``; ``before`` is
        the encoder from the previous call. The numbers are not yet scaled: see `scaled`.
        """
        options = data.options
        is_surely_a_table = options.named_columns or str in map(type, targets[:2])
        if isinstance(data, TableSource):
            data = _in_memory_if_it_fits(data, targets)
        if isinstance(data, TableSource):
            training = _survey_of_stream(data, before, targets)
        else:
            schema = before.schema if before else Schema.blank(data, is_partial)
            if not (is_surely_a_table or schema.suits(data)):
                return None
            training = _survey(data, before or cls(schema), targets)
        encoder, (table, *_, counts) = training.encoder, training.rows
        if not counts.read:
            raise InputError("there are no examples, as the table has no rows", table.source)
        if not table.row_count:
            if not before:
                raise InputError(f"no row has a label: {counts}", table.source)
            return training
        encoder = encoder._with_columns_of(table, is_partial)
        if options.skip_bad_lines and isinstance(data, Table):  # Only now do the bad cells show.
            training = _survey(data, encoder, targets)
            encoder = training.encoder
        elif options.skip_bad_lines:
            training.rows = encoder.labelled(table)
        is_namespaces = all(column.kind == Kind.FEATURES for column in encoder.schema.columns)
        if table.dicts and is_namespaces and not is_surely_a_table:
            return None
        schema = encoder.schema.with_moments_of(training.rows.table, training.rows.weights)
        training.encoder = dataclasses.replace(encoder, schema=schema)
        return training

    def _with_columns_of(self, table: Table, is_partial: bool) -> TableEncoder:
        has_few_rows = is_partial and not self.schema.columns and table.row_count < _QUANTILE_ROWS
        if has_few_rows and any(isinstance(bins, int) for bins in table.options.bins.values()):
            cause = f"quantiles need {_QUANTILE_ROWS} rows in the first partial_fit"
            raise InputError(f"{cause}: give bins their edges, as in {{'age': [18, 65]}}")
        schema = self.schema.with_columns_of(table, self.target_names, is_partial)
        if all(column.kind in LEFT_OUT for column in schema.columns):
            raise InputError("the table has no column to learn from", table.source)
        return dataclasses.replace(self, schema=schema)

    def scaled(self, is_exact: bool, centres: bool, is_wary: bool) -> TableEncoder:
        """Return a copy that centres and scales numbers. `Scaling.settled` explains the flags."""
        scaling = self.schema.scaling.settled(is_exact, centres, is_wary)
        return dataclasses.replace(self, schema=dataclasses.replace(self.schema, scaling=scaling))

    def with_terms(self, terms: Terms) -> TableEncoder:
        """Return a copy that also gives each row the features of these terms."""
        return dataclasses.replace(self, schema=dataclasses.replace(self.schema, terms=terms))

    def with_targets(self, label: str | None, weight: str | None = None) -> TableEncoder:
        """Return a copy that reads the labels and the weights from the columns with these names.

        A name that is None leaves that column as it was.
        """

        def renamed(column: Column | None, name: str | None, kind: Kind) -> Column | None:
            return (column or Column(name, kind))._replace(name=name) if name else column

        label_kind = Kind.CATEGORY if self.classes else Kind.NUMBER
        columns = renamed(self.label, label, label_kind), renamed(self.weight, weight, Kind.NUMBER)
        return TableEncoder(self.schema, *columns, self.classes)

    def open(
        self, data: Any, options: TableOptions, label: str | None = None
    ) -> Table | TableSource:
        """Return data as a `Table`, or as a `TableSource` if it is a file or a lazy frame.

        Refuse data that is not a table, and a source that lacks one of this encoder's columns.
        """
        if isinstance(data, (Table, TableSource)):
            return data
        if is_source(data):
            wanted = self.schema.names + ([self.weight.name] if self.weight else [])
            source = open_source(data, options, wanted, label or (self.label and self.label.name))
            if self.schema.container != "matrix":
                advice = source.advice_on_missing_column()
                self.schema.check_names(ColumnNames(source.names), source.name, advice)
            return source
        is_sparse = hasattr(data, "toarray") and self.schema.container == "matrix"
        if (table := as_table(data.toarray() if is_sparse else data)) is None:
            raise self.schema.unlike()
        table.options = options
        return table

    def labelled(self, table: Table, targets: Targets | None = None) -> LabelledRows:
        """Return the rows that have a label and are not skipped, with their labels and weights.

        The labels and the weights are read from this encoder's columns, unless ``targets`` gives
        them as arrays.
        """
        labels, weights, _, allowed, _ = targets or Targets()
        _require_one_each(table, labels.positions if isinstance(labels, CodedLabels) else labels)
        _require_one_each(table, weights, "weights")
        if (
            table.options.skip_bad_lines
            and self.schema.columns
            and self.schema.container != "matrix"
        ):
            self.schema.mark_bad_cells(table)
        if targets is None or isinstance(labels, str):
            assert self.label
            has_numbers = self.label.kind == Kind.NUMBER
            labels = (
                numbers_in(table, self.label) if has_numbers else self.classes_in(table, allowed)
            )
        has_label = np.ones(table.row_count, bool) if labels is None else is_labelled(labels)
        if not isinstance(weights, np.ndarray):
            column = self.weight if self.weight and table.find(self.weight.name) else None
            weights = weights_in(table, column, has_label) if column else None
        is_kept, counts = has_label & ~table.is_skipped, RowCounts.of(table, has_label, weights)
        if is_kept.all():
            return LabelledRows(table, labels, weights, counts)
        if labels is None:  # The caller holds labels for all rows, so none can be taken away.
            return LabelledRows(
                table, None, is_kept * (1.0 if weights is None else weights), counts
            )
        rows = np.flatnonzero(is_kept)
        weights = None if weights is None else weights[rows]
        return LabelledRows(table.take(rows), labels.take(rows), weights, counts)

    def classes_in(self, table: Table, allowed: Sequence[Any] | None) -> CodedLabels:
        """Return each row's class. If ``allowed`` is given, refuse a class that is not in it."""
        assert self.label
        distinct, positions = labels = classes_in(table, self.label, self.classes)
        if allowed is not None and (unknown := {*distinct} - {*allowed}):

            def cause_of(row: int) -> str:
                return f"{distinct[positions[row]]!r} is not one of the classes {[*allowed]}"

            is_unknown = np.array([*(label in unknown for label in distinct), False])
            table.reject(is_unknown[positions], cause_of, self.label.name)
        return labels

    def examples(
        self, table: Table, recipe: Recipe, keeps_apart: bool = False, by_column: bool = False
    ) -> Examples:
        """Return the features of each row of a table. See `Assembler` for the two switches."""
        if not table.row_count:
            return to_examples([], recipe)
        self.schema.check(table, self.target_names)
        return assembler_for(self.schema, recipe, keeps_apart).examples(table, by_column)

    @property
    def namespaces(self) -> set[str]:
        """Return the names of the columns that give features, which interactions can use."""
        return {column.name for column in self.schema.columns if column.kind not in LEFT_OUT}

    @property
    def hashes_all(self) -> bool:
        """Return whether names made of digits must be hashed as strings, as by ``--hash all``.

        By default VW hashes such a name to its number, which would make 007 and 7 one category. So
        this is True unless the table is like a matrix: all numeric, with numbers for column names.
        """
        columns = self.schema.columns
        return not all(column.name.isdigit() and column.kind == Kind.NUMBER for column in columns)

    def spelled_out(self, interactions: Iterable[str | Sequence[str]]) -> list[str | Sequence[str]]:
        """Return the interactions with their column names spelled as in the schema.

        An interaction of three to five columns also brings its lower-order interactions, if one
        column is a number or a date. For example, (a, b, c) adds (a, b), (a, c) and (b, c). These
        are needed because numbers are centred: ``a * b * c`` is
        ``(a - mean) * b * c + mean * b * c``.
        """
        schema, listed = self.schema, list[str | Sequence[str]]()
        numbers = {schema.names[at] for at in schema.positions(Kind.NUMBER, Kind.DATE)}
        for interaction in interactions:
            if isinstance(interaction, str):
                listed.append(interaction)
                continue
            listed.append(names := tuple(schema.spelling_of(str(name)) for name in interaction))
            if numbers & {*names} and len(names) <= _MOST_CROSSED_WITH_PARTS:
                for size in range(2, len(names)):
                    listed += itertools.combinations(names, size)
        return list(dict.fromkeys(listed))

    def with_ngrams(self, recipe: Recipe, ngrams: int | None, skips: int) -> Recipe:
        """Return the recipe with ``ngrams`` and ``skips`` set for the columns of text or of lists.

        If ``ngrams`` is None, text columns get bigrams, and the others get no n-grams.
        """
        longest = {Kind.TEXT: 2} if ngrams is None else dict.fromkeys((Kind.TEXT, *NESTED), ngrams)
        columns = [column for column in self.schema.columns if column.kind not in LEFT_OUT]
        letters = [recipe.namespace_id(column.name) for column in columns]
        sharing = collections.Counter(letters)
        for column, letter in zip(columns, letters):
            if longest.get(column.kind, 1) != 1:
                if sharing[letter] > 1 or chr(letter) in " 0123456789":
                    recipe = recipe._replace(whole_names=(*recipe.whole_names, column.name))
                recipe.check()
                namespace = chr(recipe.namespace_id(column.name))
                recipe = recipe._replace(
                    ngrams=(*recipe.ngrams, f"{namespace}{longest[column.kind]}"),
                    skips=recipe.skips + (f"{namespace}{skips}",) * bool(skips),
                )
        return recipe

    def to_json(self) -> dict[str, Any]:
        """Return the encoder as a dict for JSON, without the classes, which the model stores."""
        roles = {"label": self.label, "weight": self.weight}
        return self.schema.to_json() | {
            role: column and column_to_json(column) for role, column in roles.items()
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], classes: Sequence[Any]) -> TableEncoder:
        if any(isinstance(column, list) for column in stored["columns"][:1]):
            stored = _migrated(stored, bool(classes))
        label, weight = (
            stored[role] and column_from_json(stored[role]) for role in ("label", "weight")
        )
        return cls(Schema.from_json(stored), label, weight, tuple(classes))


def _require_one_each(table: Table, values: Array | str | None, what: str = "labels") -> None:
    if isinstance(values, np.ndarray) and len(values) != table.row_count:
        raise InputError(f"there are {table.row_count} examples, but {len(values)} {what}")


def _migrated(stored: Mapping[str, Any], has_classes: bool) -> dict[str, Any]:
    """Convert the JSON of an encoder that release 0.4.0 saved to the current format.

    The converted encoder reads each cell as that release did.
    """
    columns = [
        {
            "name": name,
            "kind": kind,
            "is_required": is_required,
            "edges": edges,
            "missing": USUAL_MISSING if kind == Kind.CATEGORY else (),
            "decimal_mark": None,
            "date_order": {"%d-%m": "dmy", "%m-%d": "mdy"}.get(date_format[:5]),
        }
        for name, kind, is_required, edges, date_format in stored["columns"]
    ]
    kinds = {"label": Kind.CATEGORY if has_classes else Kind.NUMBER, "weight": Kind.NUMBER}
    targets = {
        role: stored[role] and {"name": stored[role], "kind": kind, "decimal_mark": None}
        for role, kind in kinds.items()
    }
    return {**stored, **targets, "columns": columns}


def _loaded(parts: list[Part]) -> Table:
    return Table.joined([*map_on_all_cores(lambda part: part.load(), parts)])


def _in_memory_if_it_fits(source: TableSource, targets: Targets) -> Table | TableSource:
    for name in (name for name in targets[:2] if isinstance(name, str)):
        source.require(name)
    # Whoever holds the labels or the weights in memory has room for the table too.
    may_stream = isinstance(targets.labels, str) and not isinstance(targets.weights, np.ndarray)
    if may_stream and source.least_size > IN_MEMORY_BYTES:
        return source
    head, is_whole = first_parts(source.parts(), IN_MEMORY_BYTES if may_stream else math.inf)
    return _loaded(head) if is_whole else source


def _survey(table: Table, encoder: TableEncoder, targets: Targets) -> TrainingTable:
    """Read every row's label and weight, and return them with their totals in a `TrainingTable`.

    The result's encoder is a copy of ``encoder``, with the label and weight columns and classes
    set.
    """
    encoder = _with_target_columns(encoder, table, table, targets)
    rows, totals = encoder.labelled(table, targets), LabelTotals()
    if rows.labels is not None:
        totals.add(rows.labels, rows.weights)
    if isinstance(rows.labels, CodedLabels) and targets.classes is None:
        encoder = dataclasses.replace(encoder, classes=tuple(rows.labels.distinct))
    return TrainingTable(encoder, rows, totals)


def _survey_of_stream(
    source: TableSource, before: TableEncoder | None, targets: Targets
) -> TrainingTable:
    """Scan a source too large for memory, and return a `TrainingTable` of sampled rows.

    A sample could miss a rare class, so class labels are read from the whole source. Likewise, a
    column that starts out blank is read until its first value appears.
    """
    from features.tables.inference import has_values

    label = source.require(str(targets.labels))
    first = next((table for table in source.tables() if has_values(table, label)), None)
    if first is None:
        raise InputError("no row has a label", source.name)
    encoder = _with_weight_column(before or TableEncoder(Schema.blank(first)), first, targets)
    weight = encoder.weight if encoder.weight and source.find(encoder.weight.name) else None
    target_names = [label, *([source.require(weight.name)] if weight else [])]
    blank = [name for name in source.names if name == label or not has_values(first, name)]
    census, may_have_classes = LabelCensus(label), targets.label_type != "number"

    def load_if_needed(part: Part) -> tuple[Part, Table | None]:
        is_needed = blank or may_have_classes
        return part, part.load([*dict.fromkeys(target_names + blank)]) if is_needed else None

    sample, size = SpreadSample(SAMPLE_BYTES), 0
    for part, table in map_ahead(load_if_needed, source.parts(), default_threads() - 1, True):
        were_blank, known, size = blank, len(census), size + part.size
        if table and may_have_classes:
            census.add(table, weight and weights_in(table, weight, np.zeros(table.row_count, bool)))
            if len(census) > known and _is_regression(census.as_table(first), targets):
                may_have_classes, targets = False, targets._replace(label_type="number")
            if may_have_classes:
                _require_few_classes(len(census) - _MOST_SPELLINGS, label, source.name)
        if table and blank:
            labelled = table.take(np.flatnonzero(has_cell(table, label)))
            blank = [name for name in blank if not has_values(labelled, name)]
        sample.add(part, must_keep=blank != were_blank)
    table = _loaded(sample.parts())
    labels = census.as_table(first) if may_have_classes else table
    encoder = _with_target_columns(encoder, table, labels, targets)
    rows, totals = encoder.labelled(table), LabelTotals()
    assert encoder.label and rows.labels is not None
    if isinstance(rows.labels, CodedLabels):
        totals = census.totals(encoder.classes_in(labels, targets.classes))
    else:
        totals.add(rows.labels, rows.weights)
    return TrainingTable(encoder, rows, totals, source, size)


def _is_regression(labels: Table, targets: Targets) -> bool:
    """Return whether the distinct labels seen so far show that the task is a regression.

    The caller can then stop collecting classes.
    """
    from features.tables.cells import strings_of
    from features.tables.inference import guess_kind
    from features.tables.spellings import read_numbers

    if targets.label_type != "auto" or guess_kind(labels, name := labels.names[0]) != Kind.NUMBER:
        return False
    numbers = read_numbers(strings_of(labels, Column(name, Kind.CATEGORY)), ".")
    return labels.row_count > _MOST_SPELLINGS or len(np.unique(numbers[~np.isnan(numbers)])) > 2


def _require_few_classes(count: int, name: str, source: str | None) -> None:
    if count > MAX_CLASSES_IN_A_COLUMN:
        limit = f"{MAX_CLASSES_IN_A_COLUMN:,} classes, which is the limit"
        raise InputError(f"the column '{name}' has more than {limit}", source)


def _with_weight_column(encoder: TableEncoder, table: Table, targets: Targets) -> TableEncoder:
    if not isinstance(targets.weights, str):
        return encoder
    weight = _target_column(table, targets.weights, Kind.NUMBER, encoder.weight)
    return dataclasses.replace(encoder, weight=weight)


def _with_target_columns(
    encoder: TableEncoder, table: Table, labels: Table, targets: Targets
) -> TableEncoder:
    """Return a copy of the encoder with its label column, weight column and classes filled in.

    If ``table`` is only a sample, ``labels`` is a table of the distinct labels in all the data.
    """
    encoder = _with_weight_column(encoder, table, targets)
    label, name = encoder.label, targets.labels
    classes = tuple(encoder.classes if targets.classes is None else targets.classes)
    if isinstance(name, str):
        has_classes = _holds_classes(table, labels, name, targets.label_type)
        label = _target_column(table, name, Kind.CATEGORY if has_classes else Kind.NUMBER, label)
        if has_classes:
            marks = missing_labels(labels, label, classes, table)
            label = label._replace(missing=tuple(dict.fromkeys(marks)))
        if has_classes and targets.classes is None:
            classes = tuple(classes_in(labels, label, classes).distinct)
            _require_few_classes(len(classes), name, table.source)
    elif targets.label_name and not label and not table.find(targets.label_name):
        kind = Kind.CATEGORY if isinstance(name, CodedLabels) else Kind.NUMBER
        label = Column(targets.label_name, kind)
    return dataclasses.replace(encoder, label=label, classes=classes)


def _holds_classes(table: Table, labels: Table, name: str, label_type: LabelType) -> bool:
    """Return whether the labels are classes, and not the targets of a regression.

    If ``label_type`` is "auto", they are classes if they are not numbers, or take just two values.
    """
    from features.tables.inference import guess_kind

    if label_type != "auto":
        return label_type == "class"
    if guess_kind(labels, labels.require(name)) not in (Kind.NUMBER, Kind.EMPTY):
        return True
    numbers = numbers_in(labels, _target_column(table, name, Kind.NUMBER, None))
    numbers = numbers[~np.isnan(numbers)]
    if not (len(numbers) and np.isin(numbers, (numbers.min(), numbers.max())).all()):
        return False
    column = Column(name, Kind.CATEGORY)
    column = column._replace(missing=missing_labels(labels, column, (), table))
    return len(classes_in(labels, column).distinct) == 2


def _target_column(table: Table, name: str, kind: Kind, before: Column | None) -> Column:
    """Return the `Column` that says how to read the labels or the weights in the column ``name``.

    ``before``, from an earlier fit, is reused if it has the same name and kind.
    """
    from features.tables.inference import settle_conventions

    spelling = table.require(name)
    is_known = before and before.kind == kind and table.find(before.name) == spelling
    column = (
        before if before and is_known else Column(name, kind, missing=table.options.missing or ())
    )
    others = [other for other in table.names if other != spelling]
    return settle_conventions(table, [column], others)[0]
