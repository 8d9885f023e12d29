"""The parameters of the estimators that take tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(kw_only=True, eq=False, repr=False)
class TableParameters:
    """These become the `TableOptions` of an estimator's `TableEncoder`."""

    _manual: ClassVar[str] = """
    For a table, y and ``sample_weight`` may be names of its columns. See `schema_` for the guesses
    that these override:

    categorical, text: columns of categories, and columns to split into words.
    bins: numbers to cut into quantile bins too, as in ``["age"]``, ``{"age": 5}`` or, with the
        edges, ``{"age": [18, 65]}``.
    ignore: columns to leave out.
    missing: the cells that mean "no value", as in ``["unknown", -999]``.
    decimal_mark, date_order: "." or "," for 2.500, and "dmy" or "mdy" for 02/03/2024.
    encoding, csv_separator: those of a CSV, such as "cp1252" and ";".
    csv_header, csv_no_file_header: names for a CSV's columns, and whether it starts with data.
    skip_bad_lines: whether training skips a table's bad rows, and does not refuse them.
    """

    categorical: Sequence[Any] = ()
    text: Sequence[Any] = ()
    bins: Sequence[Any] | Mapping[Any, Any] = ()
    ignore: Sequence[Any] = ()
    missing: Sequence[Any] | None = None
    decimal_mark: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    csv_separator: str | None = None
    csv_header: Sequence[str] = ()
    csv_no_file_header: bool = False
    skip_bad_lines: bool = False
