"""The flags for tables."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable

from learners.vw.flags.flag import Flag, one_of

GROUPS: dict[str, list[Flag]] = {
    "tables (.csv, .tsv, .parquet)": [
        Flag("--label", "the column to predict; the task follows from it", "COLUMN"),
        Flag("--weight", "the column of importances", "COLUMN"),
        Flag("--categorical", "columns of categories, even if they look like numbers", "A,B"),
        Flag("--text", "columns to split into words and bigrams", "A,B"),
        Flag("--bins", "columns of numbers to cut into quantile bins as well", "A,B:N"),
        Flag("--missing", "the cells that mean 'no value'; '' for only blank ones", "A,B"),
        Flag(
            "--decimal_mark",
            "how to read 2.500, if the file does not show",
            ".|,",
            one_of(".", ","),
        ),
        Flag("--date_order", "how to read 02/03/2024, likewise", "dmy|mdy", one_of("dmy", "mdy")),
        Flag("--encoding", "that of a CSV, such as cp1252 or utf-16 (utf-8)", "NAME"),
        Flag("--csv_separator", "what separates its cells, if the guess is wrong", "CHARACTER"),
        Flag("--csv_header", "use these names in place of the file's header", "A,B"),
        Flag("--csv_no_file_header", "the file starts with data; columns are numbered from 1"),
        Flag("--csv", "without --label: read VW's CSV, with _label and namespace|name columns"),
        Flag("--csv_ns_value", "multiply the values of namespaces", "A:X,B:Y"),
    ],
}


def is_for_table(flags: Namespace, holds_table_model: Callable[[str | None], bool]) -> bool:
    """Return whether a schema reads the data, as it does all tables but VW's own kind of CSV."""
    names = (
        "label",
        "weight",
        "categorical",
        "text",
        "bins",
        "missing",
        "decimal_mark",
        "date_order",
    )
    if any(getattr(flags, name) is not None for name in names):
        return True
    if flags.csv:  # A model with a schema reads any CSV by it.
        return holds_table_model(flags.initial_regressor)
    if flags.encoding or flags.csv_header or flags.csv_no_file_header:
        return True
    if not flags.data:
        return False
    from features.tables.suffixes import names_a_table

    if names_a_table(flags.data):
        return True
    may_be_table = flags.initial_regressor and names_a_table(flags.data, is_expected=True)
    return bool(may_be_table) and holds_table_model(flags.initial_regressor)
