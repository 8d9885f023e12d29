"""This module defines `TableOptions`, the user's settings for how a table is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from features.errors import InputError

DEFAULT_BINS = 10
#: This value of ``bins`` or ``interactions`` lets training choose the curves or the pairs.
AUTO = "auto"
DECIMAL_MARKS, DATE_ORDERS = (".", ","), ("dmy", "mdy")


class TableOptions(NamedTuple):
    """`TableOptions` holds the options for tables, under the names of their flags.

    ``categorical``, ``text``, ``bins``, ``ignore`` and ``missing`` say how columns become features.
    The other fields say how to parse one file or frame. `of` accepts shorthands, such as one name
    in place of a tuple.
    """

    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    bins: Mapping[str, int | Sequence[float]] = {}  # For each column, a count or the edges.
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None  # The marks for a missing cell; None to infer them.

    encoding: str | None = None
    csv_separator: str | None = None
    csv_header: tuple[str, ...] = ()
    csv_no_file_header: bool = False
    decimal_mark: str | None = None
    date_order: str | None = None
    skip_bad_lines: bool = False

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> TableOptions:
        """Return checked options. Keys that are not options are ignored.

        >>> TableOptions.of({"ignore": "id", "bins": ["age"], "passes": 3})[2:4]
        ({'age': 10}, ('id',))
        """
        fields = {name: values[name] for name in cls._fields if values.get(name) is not None}
        for name in fields.keys() & {"categorical", "text", "ignore", "missing", "csv_header"}:
            fields[name] = _strings(fields[name])
        if not isinstance(bins := fields.get("bins", {}), Mapping):
            is_auto = isinstance(bins, str) and bins == AUTO
            bins = dict.fromkeys(() if is_auto else _strings(bins), DEFAULT_BINS)
        fields["bins"] = {str(name): count for name, count in bins.items()}
        if "csv_separator" in fields:
            fields["csv_separator"] = str(fields["csv_separator"]).replace("\\t", "\t")
        options = cls(**fields)
        options._check()
        return options

    def _check(self) -> None:
        for name, choices in (("decimal_mark", DECIMAL_MARKS), ("date_order", DATE_ORDERS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} is '{choices[0]}' or '{choices[1]}', and not {value!r}")
        separator = self.csv_separator or ","
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError("--csv_separator is one ASCII character, other than a quote")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            cause = f"the encoding {self.encoding!r} is unknown"
            raise InputError(f"{cause}: give one such as cp1252, cp1250 or utf-16") from None

    @property
    def named_columns(self) -> tuple[str, ...]:
        """Return the columns that these options name."""
        return (*self.categorical, *self.text, *self.bins, *self.ignore)


#: These options describe one input, so the command does not save them in a model.
INPUT_OPTIONS = TableOptions._fields[TableOptions._fields.index("encoding") :]


def _strings(names: str | float | Iterable[object]) -> tuple[str, ...]:
    """Return one name, or several, as a tuple of strings."""
    return (str(names),) if isinstance(names, (str, int, float)) else tuple(map(str, names))
