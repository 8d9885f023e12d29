"""The flags for tables."""

from __future__ import annotations

from argparse import Namespace

from learners.vw.flags.flag import Flag

GROUPS: dict[str, list[Flag]] = {
    "tables (.csv, .tsv, .parquet)": [
        Flag("--label", "the column to predict; the task follows from it", "COLUMN"),
        Flag("--weight", "the column of importances", "COLUMN"),
        Flag("--categorical", "columns of categories, even if they look like numbers", "A,B"),
        Flag("--text", "columns to split into words and bigrams", "A,B"),
        Flag("--bins", "columns of numbers to cut into quantile bins as well", "A,B:N"),
        Flag("--csv", "without --label: read VW's CSV, with _label and namespace|name columns"),
        Flag("--csv_separator", "what separates its cells (,)", "CHARACTER"),
        Flag("--csv_header", "use this header in place of the file's", "LINE"),
        Flag("--csv_no_file_header", "the file starts with data"),
        Flag("--csv_ns_value", "multiply the values of namespaces", "A:X,B:Y"),
    ],
}


def is_for_table(flags: Namespace) -> bool:
    """Whether a schema reads the data, as it does all tables but VW's own kind of CSV."""
    if flags.label or flags.weight or flags.categorical or flags.text or flags.bins:
        return True
    if flags.csv or not flags.data:
        return False
    from features.tables.suffixes import names_a_table

    return names_a_table(flags.data)
