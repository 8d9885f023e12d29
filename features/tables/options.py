"""What a user can say about a table, where the table itself cannot say it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from features.errors import InputError

DEFAULT_BINS = 10
DECIMAL_MARKS, DATE_ORDERS = (".", ","), ("dmy", "mdy")


class TableOptions(NamedTuple):
    """The options for tables, under the names of their flags. `of` makes them from looser values.

    The first group shapes the schema. The second says how one file, or one frame, is written.
    """

    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    bins: Mapping[str, int | Sequence[float]] = {}  # For each column, a count or the edges.
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None  # None leaves the marks to be worked out.

    encoding: str | None = None
    csv_separator: str | None = None
    csv_header: tuple[str, ...] = ()
    csv_no_file_header: bool = False
    decimal_mark: str | None = None
    date_order: str | None = None
    skip_bad_lines: bool = False

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> TableOptions:
        """Return checked options. Keys that are not options are passed over.

        >>> TableOptions.of({"ignore": "id", "bins": ["age"], "passes": 3})[2:4]
        ({'age': 10}, ('id',))
        """
        given = {name: values[name] for name in cls._fields if values.get(name) is not None}
        for name in given.keys() & {"categorical", "text", "ignore", "missing", "csv_header"}:
            given[name] = _strings(given[name])
        if not isinstance(bins := given.get("bins", {}), Mapping):
            bins = dict.fromkeys(_strings(bins), DEFAULT_BINS)
        given["bins"] = {str(name): count for name, count in bins.items()}
        if "csv_separator" in given:
            given["csv_separator"] = str(given["csv_separator"]).replace("\\t", "\t")
        options = cls(**given)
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
        """The columns that these options name."""
        return (*self.categorical, *self.text, *self.bins, *self.ignore)


#: These options describe one input, so the command does not save them in a model.
INPUT_OPTIONS = TableOptions._fields[TableOptions._fields.index("encoding") :]


def _strings(given: Any) -> tuple[str, ...]:
    """Return one name, or several, as a tuple of strings."""
    return (str(given),) if isinstance(given, (str, int, float)) else tuple(map(str, given))
