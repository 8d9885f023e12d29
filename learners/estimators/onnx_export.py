"""This module writes a table's model as an ONNX graph, which runs without Leveret.

The graph hashes nothing. Each column becomes an index into a table of weights, which is looked up
in the model here. So the names of the categories, and any ids, must come from some data.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from features.errors import InputError
from features.hashing import CONSTANT_HASH, INTERACTION_PRIME
from features.kernels import Array
from features.tables.assembly import Assembler
from features.tables.columns import FALSE, LEFT_OUT, TRUE, Column, Kind, numbers_among
from features.tables.parts import BIN, MISSING, WORD
from features.tables.table import Table
from features.tables.terms import ELSEWHERE, Axis, Term
from learners.estimators.pipeline import Pipeline

_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 2}, 8
_KINDS = Kind.NUMBER, Kind.BOOLEAN, Kind.CATEGORY
_MOST_WEIGHTS_IN_A_CROSS = 1 << 24
_DOUBLE, _INT64, _STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.STRING


class _Feature(NamedTuple):
    """A `_Feature` is one of a row's features. Its ``choice`` picks one of the ``hashes``."""

    choice: str  # This and `value` name tensors, each with a row for each example.
    value: str
    hashes: Array


def to_onnx(pipeline: Pipeline, tables: Iterable[Table]) -> onnx.ModelProto:
    """Return the model as ONNX. Only the categories and ids that occur in ``tables`` are known."""
    schema, settings = pipeline.preprocessing.schema, pipeline.model.settings
    if not schema:
        raise InputError("ONNX export needs a model that was fitted on a table")
    assembler = Assembler(schema, settings.recipe)
    require_exportable(assembler.columns)
    if settings.is_nonlinear or not pipeline.model.task.scores_each:
        raise InputError("ONNX export does not cover hidden units, factors or --ect")
    exporter = _Exporter(pipeline, assembler, _distinct_cells(assembler, tables))
    outputs = exporter.outputs()
    graph = helper.make_graph(
        exporter.nodes, "leveret", exporter.inputs, outputs, exporter.constants
    )
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="leveret"
    )


def require_exportable(columns: Iterable[Column]) -> None:
    """Refuse the first column of a kind that the graph cannot read."""
    for column in (
        column for column in columns if column.kind not in (*_KINDS, Kind.EMPTY, *LEFT_OUT)
    ):
        cause = "ONNX export covers numbers, booleans and categories"
        raise InputError(f"{cause}, and the column '{column.name}' is of the kind '{column.kind}'")


def _distinct_cells(assembler: Assembler, tables: Iterable[Table]) -> dict[str, list[Any]]:
    """Return the distinct cells of each column of categories or of ids."""
    ids = {axis.column for axis in assembler.schema.terms.axes if not axis.is_smooth}
    found: dict[str, dict[Any, None]] = {}
    for column in (column for column in assembler.columns if column.kind == Kind.CATEGORY):
        found[column.name] = dict.fromkeys(("", *column.missing, *TRUE, *FALSE))
    for table in tables:
        cells, rows = assembler.cells(table), np.arange(table.row_count)
        for column, place in zip(assembler.columns, assembler.layout.fields["place"].tolist()):
            if column.kind == Kind.CATEGORY:
                found[column.name] |= dict.fromkeys(assembler.strings(cells, place, rows))
            elif column.name in ids:
                numbers = cells.numbers[:, place]
                whole = numbers[(numbers % 1 == 0) & (abs(numbers) < 2**53)].astype(np.int64)
                found.setdefault(column.name, {}).update(dict.fromkeys(whole.tolist()))
    return {name: [*cells] for name, cells in found.items()}


class _Exporter:
    """An `_Exporter` collects a graph's inputs, constants and nodes. It computes in float64."""

    def __init__(
        self, pipeline: Pipeline, assembler: Assembler, cells: dict[str, list[Any]]
    ) -> None:
        self._pipeline, self._assembler, self._cells = pipeline, assembler, cells
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        schema = assembler.schema
        # The graph's own names must differ from all the columns' names.
        self._names = (
            f"{'_' * max(map(len, schema.names))}{number}" for number in itertools.count()
        )
        if schema.container == "matrix":
            self.inputs.append(
                helper.make_tensor_value_info("X", _DOUBLE, [None, len(schema.columns)])
            )
        self._columns = {column.name: self._read(column) for column in assembler.columns}
        self._position = functools.cache(self._find_position)

    def _op(self, kind: str, *inputs: str | float | Array, **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name is a constant."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else next(self._names))
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        self.nodes.append(
            helper.make_node(kind, names, [output := next(self._names)], **attributes)
        )
        return output

    def _read(self, column: Column) -> str:
        """Return a column's numbers, or its categories' indices among its distinct cells."""
        schema, is_category = self._assembler.schema, column.kind == Kind.CATEGORY
        if schema.container == "matrix":
            cells = self._op("Gather", "X", np.array([schema.names.index(column.name)]), axis=1)
            if is_category:
                raise InputError(
                    f"ONNX export of a matrix covers no categories, as in '{column.name}'"
                )
        else:
            cells, kind = column.name, _STRING if is_category else _DOUBLE
            self.inputs.append(helper.make_tensor_value_info(cells, kind, [None, 1]))
        if is_category:
            return self._index(cells, keys_strings=self._cells[column.name])
        for mark in numbers_among(column.missing):
            cells = self._op("Where", self._op("Equal", cells, mark), math.nan, cells)
        return cells

    def _index(self, cells: str, **keys: list[Any]) -> str:
        """Return each cell's index among the keys, or their count for any other cell."""
        (count,) = map(len, keys.values())
        attributes: dict[str, Any] = {"values_int64s": range(count), "default_int64": count, **keys}
        return self._op("LabelEncoder", cells, domain="ai.onnx.ml", **attributes)

    def _encoded(self, axis: Axis) -> Array:
        """Return what the model reads along ``axis`` in each distinct cell of its column."""
        names, cells = self._assembler.schema.names, self._cells[axis.column]
        table = Table(
            names,
            len(cells),
            lambda at: cells if names[at] == axis.column else [None] * len(cells),
            "frame",
        )
        return self._assembler.along([axis], self._assembler.cells(table))[0]

    def _features(self, column: Column, field: np.void) -> Iterator[_Feature]:
        cells = self._columns[column.name]
        if column.kind == Kind.CATEGORY:
            hashes = self._encoded(Axis(column.name, WORD, (), False)).astype(np.uint32)
            is_known = self._op("Less", cells, len(hashes))
            yield _Feature(
                cells, self._op("Cast", is_known, to=_DOUBLE), np.append(hashes, np.uint32(0))
            )
            return
        is_missing = self._op("IsNaN", cells)
        scaled = self._op("Mul", self._op("Sub", cells, field["centre"]), field["factor"])
        hashes = np.array([field["seed"], field["parts"][MISSING]])
        yield _Feature(
            self._op("Cast", is_missing, to=_INT64),
            self._op("Where", is_missing, 1.0, scaled),
            hashes,
        )
        if column.edges:
            is_above = self._op(
                "Cast", self._op("Greater", cells, np.array(column.edges)), to=_INT64
            )
            is_known = self._op("Cast", self._op("Not", is_missing), to=_DOUBLE)
            hashes = field["parts"][BIN] + np.arange(len(column.edges) + 1, dtype=np.uint32)
            yield _Feature(self._op("ReduceSum", is_above, np.array([1])), is_known, hashes)

    def _crossed(self, left: _Feature, right: _Feature) -> _Feature:
        if len(left.hashes) * len(right.hashes) > _MOST_WEIGHTS_IN_A_CROSS:
            raise InputError("an interaction has too many pairs of categories for ONNX export")
        index = self._op("Add", self._op("Mul", left.choice, len(right.hashes)), right.choice)
        hashes = left.hashes[:, None] * np.uint32(INTERACTION_PRIME) ^ right.hashes
        return _Feature(index, self._op("Mul", left.value, right.value), hashes.reshape(-1))

    def _linear_features(self) -> Iterator[_Feature]:
        """Yield the features of the columns, and of the interactions that the user gave."""
        recipe, by_namespace = self._assembler.recipe, dict[str, list[_Feature]]()
        for column, field in zip(self._assembler.columns, self._assembler.layout.fields):
            by_namespace.setdefault(chr(field["namespace"]), []).extend(
                self._features(column, field)
            )
        for namespace, features in by_namespace.items():
            yield from () if namespace in recipe.ignore_linear else features
        for pattern in recipe.expanded_interactions(map(ord, by_namespace)):
            if len({*pattern}) < len(pattern):
                raise InputError("ONNX export does not cover a column that is crossed with itself")
            for factors in itertools.product(*(by_namespace.get(name, ()) for name in pattern)):
                yield functools.reduce(self._crossed, factors)

    def _find_position(self, axis: Axis) -> str:
        cells, knots = self._columns[axis.column], np.array(axis.knots)
        if axis.is_smooth:  # The position counts the intervals below the number, and a fraction.
            shares = self._op("Div", self._op("Sub", cells, knots[:-1]), np.diff(knots))
            position = self._op("ReduceSum", self._op("Clip", shares, 0.0, 1.0), np.array([1]))
            return self._op("Where", self._op("IsNaN", cells), ELSEWHERE, position)
        if axis.part != WORD:
            known = self._cells.setdefault(axis.column, []) or [0]
            self._cells[axis.column], whole = known, self._op("Cast", cells, to=_INT64)
            is_whole = self._op("Equal", self._op("Cast", whole, to=_DOUBLE), cells)
            cells = self._op("Where", is_whole, self._index(whole, keys_int64s=known), len(known))
        return self._op("Gather", np.append(self._encoded(axis), ELSEWHERE), cells)

    def _corners(self, term: Term) -> list[tuple[str | int, str | float]]:
        """Return the nodes of a term around each row, with their shares, as `find_corners` does."""
        corners: list[tuple[str | int, str | float]] = [(0, 1.0)]
        stride = 1
        for side in term:
            axis = self._assembler.schema.terms.axes[side.axis]
            scale = (side.size - 2) / (len(axis.knots) - 1) if axis.is_smooth else 1.0
            place = self._op("Min", self._op("Mul", self._position(axis), scale), side.size - 1.0)
            below = self._op("Floor", self._op("Min", place, side.size - 1.0 - axis.is_smooth))
            offset = self._op("Mul", self._op("Cast", below, to=_INT64), stride)
            ends: list[tuple[str, str | float]] = [(offset, 1.0)]
            if axis.is_smooth:
                share = self._op("Sub", place, below)
                ends = [
                    (offset, self._op("Sub", 1.0, share)),
                    (self._op("Add", offset, stride), share),
                ]
            corners = [
                (self._op("Add", node, step), self._op("Mul", share, factor))
                for (node, share), (step, factor) in itertools.product(corners, ends)
            ]
            stride *= side.size
        return corners

    def _scores(self) -> str:
        """Return the scores by example and class."""
        model, terms = self._pipeline.model, self._assembler.schema.terms

        def weights_of(hashes: Array) -> str:
            return self._op("Cast", model.weights_of(hashes.astype(np.uint32)), to=_DOUBLE)

        def part(weights: str, index: str | int, value: str | float) -> str:
            rows = self._op("Flatten", self._op("Gather", weights, index))
            return self._op("Mul", rows, value)

        parts = [
            part(weights_of(hashes), index, value)
            for index, value, hashes in self._linear_features()
        ]
        parts += [weights_of(np.array([CONSTANT_HASH]))] * model.settings.recipe.constant
        for term, ends in zip(
            terms.grids, itertools.pairwise(terms.first_hash + terms.node_offsets())
        ):
            weights = weights_of(np.arange(*ends))
            parts += [part(weights, node, share) for node, share in self._corners(term)]
        return functools.reduce(functools.partial(self._op, "Add"), parts)

    def outputs(self) -> list[onnx.ValueInfoProto]:
        """Add the nodes that do what `predict` and `predict_proba` do, and return the outputs."""
        pipeline, scores = self._pipeline, self._scores()
        model, classes, preprocessing = pipeline.model, pipeline.class_array, pipeline.preprocessing
        limits = [float(model.state_of(name)) for name in ("lowest", "highest")]
        if not len(classes):
            numbers = self._op("Clip", scores, *limits)
            numbers = self._op("Exp", numbers) if model.settings.link == "poisson" else numbers
            numbers = self._op("Mul", numbers, preprocessing.label_scale)
            numbers = self._op("Add", numbers, preprocessing.label_centre)
            return [self._output("prediction", numbers, _DOUBLE, [None, 1])]
        if pipeline.scheme.label_type != "class":
            scores = self._op("Clip", scores, *limits)
            return [self._output("scores", scores, _DOUBLE, [None, len(classes)])]
        if model.task.has_one_score:
            scores = self._op("Mul", scores, np.array([0.0, 1.0]))
        best = self._op("ArgMax", scores, axis=1, keepdims=0)
        if not (model.task.has_one_score or model.settings.softmax):  # Normalise the sigmoids.
            odds_against = self._op("Exp", self._op("Neg", scores))
            scores = self._op("Neg", self._op("Log", self._op("Add", odds_against, 1.0)))
        is_whole = classes.dtype.kind in "ib"
        names = classes.astype(np.int64) if is_whole else np.array([*map(str, classes)], object)
        return [
            self._output(
                "label", self._op("Gather", names, best), _INT64 if is_whole else _STRING, [None]
            ),
            self._output(
                "probabilities", self._op("Softmax", scores), _DOUBLE, [None, len(classes)]
            ),
        ]

    def _output(
        self, name: str, source: str, kind: int, shape: Sequence[int | None]
    ) -> onnx.ValueInfoProto:
        while name in self._columns:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [source], [name]))
        return helper.make_tensor_value_info(name, kind, shape)
